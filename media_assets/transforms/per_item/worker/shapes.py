"""The types of the values in a row, worked out in a worker without Polars.

A table's columns follow from the shapes of its live rows alone, so they are the same after any history as from scratch.
"""

import dataclasses
import json
import sys
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from enum import Enum
from functools import lru_cache
from typing import Any

from media_assets.errors import InvalidInputError

Shape = str | tuple[Any, ...]

EXACT_IN_A_FLOAT = 2**53

_PLAIN: dict[type, str] = {
    type(None): "null",
    bool: "bool",
    int: "int64",
    float: "float64",
    str: "str",
    bytes: "bytes",
    date: "date",
    time: "time",
    timedelta: "duration",
}


def as_mapping(value: object) -> Mapping[Any, Any] | None:
    """A dict, dataclass, named tuple or Pydantic model, as its fields."""
    if type(value) is dict or isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    export = getattr(value, "_asdict", None) or getattr(value, "model_dump", None)
    return export() if export else None


def outline(row: object) -> list[object] | None:
    """The names and types in a dict of plain values. Rows that agree in them have one shape and need no checks."""
    if type(row) is not dict:
        return None
    found = [*row]
    for value in row.values():
        kind = type(value)
        if not (
            value.bit_length() <= 53
            if kind is int
            else value.isascii()
            if kind is str
            else kind in _PLAIN and kind is not time
        ):
            return None
        found.append(kind)
    return found


def shaped_row(row: Mapping[Any, Any], column: str | None = None) -> tuple[dict[str, Any], Shape]:
    values, fields = {}, []
    for name, value in row.items():
        if not isinstance(name, str):
            raise InvalidInputError(f"The result has the key {name!r}. Name columns and fields with text.")
        values[name], shape = _shaped(value, column or name, top=column is None)
        fields.append((name, shape))
    return values, ("struct", *fields)


@lru_cache(maxsize=1024)
def as_text(shapes: tuple[Shape, ...]) -> str:
    return json.dumps(shapes, separators=(",", ":"))


def _shaped(value: Any, column: str, *, top: bool = False) -> tuple[Any, Shape]:
    kind = type(value)
    if kind is int and abs(value) > EXACT_IN_A_FLOAT:
        if not -(2**127) <= value < 2**127:
            raise InvalidInputError(f"Column {column!r} holds a number too large to store. Return it as text.")
        return value, "long" if -(2**63) <= value < 2**63 else "int128"
    if kind is time and value.tzinfo:
        raise InvalidInputError(f"Column {column!r} holds a time of day with a zone. Return a datetime, or text.")
    if kind.__name__ in ("NaTType", "NAType", "MaskedConstant"):
        return None, "null"
    if kind is str and not value.isascii():
        value.encode()  # a lone surrogate is this item's failure, not the whole table's
    if shape := _PLAIN.get(kind):
        return value, shape
    if isinstance(value, datetime):
        return value, "datetime" if value.tzinfo is None else "instant"
    if isinstance(value, timedelta):
        return timedelta(value.days, value.seconds, value.microseconds), "duration"
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.ndarray | numpy.generic):
        if value.dtype.kind in "biuf" and top and value.size and value.dtype.name not in ("float16", "float128"):
            if not value.ndim:
                number = value.tolist()
                is_long = type(number) is int and abs(number) > EXACT_IN_A_FLOAT
                return number, value.dtype.name.replace("int64", "long") if is_long else value.dtype.name
            return value.copy(), ("array", value.dtype.name, *value.shape)  # the function may fill its array again
        if value.dtype.kind in "mM" and numpy.datetime_data(value.dtype)[0] in ("ns", "ps", "fs", "as"):
            value = value.astype(f"{value.dtype.kind}8[us]")  # or they would come out as bare numbers
        if value.dtype.name == "float16":
            return _shaped(value.astype("float32"), column, top=top)
        return _shaped(value.tolist(), column)
    if (fields := as_mapping(value)) is not None:
        return shaped_row(fields, column) if fields else (None, "null")  # Parquet has no empty struct
    if isinstance(value, list | tuple):
        pairs = [_shaped(element, column) for element in value]
        return [element for element, _ in pairs], ("list", *dict.fromkeys(shape for _, shape in pairs))
    if isinstance(value, Enum):
        return _shaped(value.value, column)
    for plain in (str, int, float, bytes):
        if isinstance(value, plain):
            return _shaped(plain(value), column)  # type: ignore[arg-type]
    raise InvalidInputError(
        f"Column {column!r} holds a {kind.__name__}, which a table cannot store. "
        "Use text, bytes, numbers, booleans, dates, lists, dicts or NumPy arrays."
    )
