"""The columns that rows of some shapes make, and rows as a frame in which no value has changed."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import polars as pl

from media_assets.errors import InvalidInputError
from media_assets.store.rows import schema
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY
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


def inferred(owner: str, shapes: Iterable[str], without: Iterable[str] = ()) -> Schema:
    rows = {json.dumps(row): row[1:] for shape in set(shapes) if shape for row in json.loads(shape)}
    merged: Schema = {}
    kinds: dict[tuple[str, ...], set[str]] = {}
    for _, fields in sorted(rows.items(), key=lambda row: (-len(row[1]), [name for name, _ in row[1]], row[0])):
        kept = {name: shape for name, shape in fields if name not in without}
        merged = schema.merge(
            merged, {name: _dtype(owner, each, name) for name, each in kept.items()}, owner, widen=True
        )
        for place, kind in _leaves(["struct", *kept.items()], ()):
            kinds.setdefault(place, set()).add(kind)
    for place, found in kinds.items():
        if found & {"long", "ulong", "int128"} and found & {"float32", "float64"}:
            raise InvalidInputError(
                f"{owner}: column {'.'.join(place)!r} holds floats, and whole numbers that a float would change. "
                "Give it one type, with None for a missing number."
            )
    return merged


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


def _leaves(shape: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(shape, str):
        yield place, shape
    elif shape[0] == "struct":
        yield from (leaf for name, part in shape[1:] for leaf in _leaves(part, (*place, name)))
    elif shape[0] == "list":
        yield from (leaf for part in shape[1:] for leaf in _leaves(part, place))


def _dtype(owner: str, shape: Any, column: str) -> pl.DataType:
    if isinstance(shape, str):
        return _PLAIN[shape]
    kind, *parts = shape
    if kind == "array":
        return pl.Array(_PLAIN[parts[0]], tuple(parts[1:]))
    if kind == "struct":
        return pl.Struct({name: _dtype(owner, part, column) for name, part in parts})
    elements: list[Schema] = [{column: pl.Null()}, *({column: _dtype(owner, part, column)} for part in parts)]
    return pl.List(reduce(lambda a, b: schema.merge(a, b, owner, widen=True), elements)[column])


def _series(name: str, values: list[Any], dtype: pl.DataType) -> pl.Series:
    if not isinstance(dtype, pl.Array):
        return pl.Series(name, values, dtype, strict=False)
    import numpy as np

    if any(map(np.ma.is_masked, values)):
        return pl.Series(name, [None if each is None else each.tolist() for each in values], dtype)
    present = pl.Series([value is not None for value in values])
    arrays = pl.Series(name, np.stack([np.asarray(value) for value in values if value is not None])).cast(dtype)
    return arrays.gather(pl.select(pl.when(present).then(present.cum_sum() - 1)).to_series())
