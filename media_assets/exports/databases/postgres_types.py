"""Polars' columns as PostgreSQL's."""

from collections.abc import Iterator
from typing import Any

import msgspec
import polars as pl

from media_assets.exports.databases.table import is_vector

# As `format_type` spells them, so that an existing column can be compared.
_PLAIN: dict[Any, str] = {
    **dict.fromkeys((pl.Int8, pl.Int16, pl.UInt8), "smallint"),
    **dict.fromkeys((pl.Int32, pl.UInt16), "integer"),
    **dict.fromkeys((pl.Int64, pl.UInt32), "bigint"),
    **dict.fromkeys((pl.UInt64, pl.Int128, pl.UInt128, pl.Decimal), "numeric"),
    **dict.fromkeys((pl.Float16, pl.Float32), "real"),
    **dict.fromkeys((pl.String, pl.Categorical, pl.Enum, pl.Null), "text"),
    pl.Float64: "double precision",
    pl.Boolean: "boolean",
    pl.Binary: "bytea",
    pl.Date: "date",
    pl.Time: "time without time zone",
    pl.Duration: "interval",
}


def column_type(dtype: Any) -> str:
    if is_vector(dtype):
        return f"vector({dtype.size})"
    if isinstance(dtype, pl.Datetime):
        return f"timestamp {'with' if dtype.time_zone else 'without'} time zone"
    if isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
        return f"{column_type(dtype.inner)}[]"
    return _PLAIN.get(dtype.base_type(), "jsonb")


def values(rows: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    """Each row, as `COPY` takes it."""
    return zip(*(_column(each.alias("")) for each in rows), strict=True)


def _column(column: pl.Series) -> list[Any]:
    if is_vector(column.dtype):
        numbers = column.arr.to_list().list.eval(pl.element().cast(pl.String).fill_null("null"))
        return ("[" + numbers.list.join(",") + "]").to_list()
    if column_type(column.dtype) == "jsonb":
        return [None if value is None else msgspec.json.encode(value).decode() for value in column.to_list()]
    return column.to_list()
