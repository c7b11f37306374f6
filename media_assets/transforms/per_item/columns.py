"""The columns that rows of some shapes make, and rows as a frame in which no value has changed."""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from typing import Any

import polars as pl

from media_assets.errors import InvalidInputError
from media_assets.store.rows import schema
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY
from media_assets.transforms.per_item.layouts import kind_of, rows_in_order
from media_assets.transforms.per_item.worker.shapes import EXACT_IN_A_FLOAT

_PLAIN: Schema = {
    "null": pl.Null(),
    "bool": pl.Boolean(),
    "str": pl.String(),
    "bytes": pl.Binary(),
    "date": pl.Date(),
    "time": pl.Time(),
    "duration": pl.Duration("us"),
    "datetime": pl.Datetime("us"),
    "instant": pl.Datetime("us", "UTC"),
    "long": pl.Int64(),
    "ulong": pl.UInt64(),
    "int128": pl.Int128(),
    "float32": pl.Float32(),
    "float64": pl.Float64(),
    **{f"{sign}int{bits}": getattr(pl, f"{sign.upper()}Int{bits}")() for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


def inferred(owner: str, shapes: Iterable[str], without: Collection[str] = ()) -> Schema:
    return _fields(owner, (field for _, row in rows_in_order(shapes) for field in row[1:] if field[0] not in without))


def frame(owner: str, rows: Sequence[Any], shapes: Iterable[str], declared: Schema) -> pl.DataFrame:
    """Rows of one shape may be tuples. Raises `InvalidInputError` if any value would not be stored as it is."""
    columns = [pl.repeat(None, len(rows), dtype=pl.String, eager=True).alias(KEY)]
    for at, (name, dtype) in enumerate(inferred(owner, shapes).items()):
        want = declared.get(name, dtype)
        try:
            values = _series(name, [row[at] if type(row) is tuple else row.get(name) for row in rows], dtype)
            columns.append(values.cast(want))
            if want != dtype and not _is_kept(values, columns[-1]):
                raise ValueError(f"{values.head(1).to_list()[0]!r:.100} would change")
        except (pl.exceptions.PolarsError, ValueError, TypeError, OverflowError) as error:
            where = " in schema=" if name in declared else ""
            raise InvalidInputError(f"{owner}: column {name!r} does not fit the {want}{where}: {error}") from error
    return pl.DataFrame(columns)


def _is_kept(before: pl.Series, after: pl.Series) -> bool:
    """To round to a declared kind of fraction, to print and to parse are what `schema=` asks for."""
    if isinstance(before.dtype, pl.Struct) and isinstance(after.dtype, pl.Struct):
        shared = set(before.struct.fields) & set(after.struct.fields)
        return all(_is_kept(before.struct[name], after.struct[name]) for name in shared)
    if before.dtype.is_nested() and after.dtype.is_nested():
        return _is_kept(before.explode(empty_as_null=False), after.explode(empty_as_null=False))
    if before.dtype.is_float() and after.dtype.is_float():
        return before.is_finite().equals(after.is_finite())
    if before.dtype.is_integer() and after.dtype.is_float():
        return before.equals(after.cast(before.dtype, strict=False)) or bool((after.abs() < EXACT_IN_A_FLOAT).all())
    if {before.dtype, after.dtype} & {pl.String(), pl.Null()} or after.dtype.is_decimal() or after.dtype.is_nested():
        return True
    return before.equals(after.cast(before.dtype, strict=False))


def _fields(owner: str, fields: Iterable[Any], prefix: str = "") -> Schema:
    by_name: dict[str, list[Any]] = {}
    for name, shape in fields:
        by_name.setdefault(name, []).append(shape)
    return {name: _dtype(owner, shapes, prefix + name) for name, shapes in by_name.items()}


def _dtype(owner: str, shapes: list[Any], column: str) -> pl.DataType:
    """The one type that holds values of all these shapes."""
    parts: dict[Any, list[Any]] = {}
    for shape in shapes:
        parts.setdefault(kind_of(shape), []).extend(() if isinstance(shape, str) else shape[1:])
    if parts.keys() & {"long", "ulong", "int128"} and parts.keys() & {"float32", "float64"}:
        raise InvalidInputError(
            f"{owner}: column {column!r} holds floats, and whole numbers that a float would change. "
            "Give it one type, with None for a missing number."
        )

    def of_kind(kind: Any) -> pl.DataType:
        if kind == "struct":
            return pl.Struct(_fields(owner, parts[kind], f"{column}."))
        if kind == "list":
            return pl.List(_dtype(owner, parts[kind] or ["null"], column))
        return _PLAIN[kind] if isinstance(kind, str) else pl.Array(_PLAIN[kind[1]], kind[2:])

    types: list[Schema] = [{column: of_kind(kind)} for kind in parts]
    return reduce(lambda one, other: schema.merge(one, other, owner, widen=True), types)[column]


def _series(name: str, values: list[Any], dtype: pl.DataType) -> pl.Series:
    if not isinstance(dtype, pl.Array):
        return pl.Series(name, values, dtype, strict=False)
    import numpy as np

    if any(map(np.ma.is_masked, values)):
        return pl.Series(name, [None if each is None else each.tolist() for each in values], dtype)
    present = pl.Series([value is not None for value in values])
    arrays = pl.Series(name, np.stack([np.asarray(value) for value in values if value is not None])).cast(dtype)
    return arrays.gather(pl.select(pl.when(present).then(present.cum_sum() - 1)).to_series())
