"""Column types: storing them, combining them, and reading old rows under new ones."""

import base64
import io
from collections.abc import Mapping
from functools import lru_cache

import polars as pl

from media_assets.errors import InvalidInputError

Schema = Mapping[str, pl.DataType]


def encode(schema: Schema) -> str:
    return base64.b64encode(pl.DataFrame(schema=schema).write_ipc_stream(None).getvalue()).decode()


@lru_cache(maxsize=256)
def decode(text: str) -> Schema:
    return pl.read_ipc_stream(io.BytesIO(base64.b64decode(text))).schema


def merge(old: Schema, new: Schema, owner: str, *, widen: bool = False) -> Schema:
    """The columns of both. With `widen`, whole and fractional numbers make a fractional column."""
    merged = dict(old)
    for column, dtype in new.items():
        common = common_type(merged.get(column, pl.Null()), dtype, widen=widen)
        if common is None:
            raise InvalidInputError(
                f"{owner}: column {column!r} is {merged[column]} in some rows and {dtype} in others. Give it one type."
            )
        merged[column] = common
    return merged


def common_type(old: pl.DataType, new: pl.DataType, *, widen: bool) -> pl.DataType | None:
    if old == new or new == pl.Null:
        return old
    if old == pl.Null:
        return new
    if isinstance(old, pl.List) and isinstance(new, pl.List):
        inner = common_type(_inner(old), _inner(new), widen=widen)
        return None if inner is None else pl.List(inner)
    if isinstance(old, pl.Struct) and isinstance(new, pl.Struct):
        try:
            return pl.Struct(merge(_fields(old), _fields(new), "", widen=widen))
        except InvalidInputError:
            return None
    if widen and old.is_numeric() and new.is_numeric():
        return pl.concat([pl.DataFrame(schema={"n": old}), pl.DataFrame(schema={"n": new})], how="vertical_relaxed")[
            "n"
        ].dtype
    return None


def conform(rows: pl.LazyFrame, have: Schema, want: Schema) -> pl.LazyFrame:
    """`rows` with exactly the wanted columns. A type changes beyond recognition only when no live row uses it."""
    if list(have.items()) == list(want.items()):
        return rows
    positions = {column: index for index, column in enumerate(have)}
    return rows.select(
        (_conform(pl.nth(positions[name]), have[name], dtype) if name in have else _nulls(pl.nth(0), dtype)).alias(name)
        for name, dtype in want.items()
    )


def _conform(values: pl.Expr, have: pl.DataType, want: pl.DataType) -> pl.Expr:
    if have == want:
        return values
    if isinstance(have, pl.List) and isinstance(want, pl.List):
        return values.list.eval(_conform(pl.element(), _inner(have), _inner(want)))
    if isinstance(have, pl.Struct) and isinstance(want, pl.Struct):
        known = _fields(have)
        fields = [
            (_conform(values.struct[name], known[name], dtype) if name in known else _nulls(values, dtype)).alias(name)
            for name, dtype in _fields(want).items()
        ]
        return pl.when(values.is_not_null()).then(pl.struct(fields))
    if have.is_numeric() and want.is_numeric():
        return values.cast(want, strict=False)
    return _nulls(values, want)


def _nulls(beside: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return pl.when(beside.is_null()).then(pl.lit(None, dtype))


def _inner(dtype: pl.List) -> pl.DataType:
    return pl.Schema({"": dtype.inner})[""]


def _fields(dtype: pl.Struct) -> Schema:
    return pl.Schema(dtype.to_schema())
