"""Values of any type as the text that is shown and searched."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from media_assets.explorer.cards import Values

_PART = 125_000


def in_parts(function: Callable[[pl.Series], pl.Series], values: pl.Series) -> pl.Series:
    """Polars works through one column of text on one core."""
    with ThreadPoolExecutor() as threads:
        return pl.concat(threads.map(function, (values.slice(at, _PART) for at in range(0, values.len() or 1, _PART))))


def as_text(values: pl.Series) -> pl.Series:
    if values.dtype == pl.String:
        return values
    return values.to_frame().select(_text(pl.first(), values.dtype)).to_series().alias(values.name)


def values_of(rows: pl.DataFrame) -> list[Values]:
    return pl.DataFrame(map(as_text, rows)).to_dicts() if rows.width else [{} for _ in range(rows.height)]


def _text(value: pl.Expr, dtype: object) -> pl.Expr:
    match dtype:
        case pl.Array():
            return _text(value.arr.to_list(), pl.List(dtype.inner))
        case pl.List():
            return "[" + value.list.eval(_nested(pl.element(), dtype.inner)).list.join(", ") + "]"
        case pl.Struct() if dtype.fields:
            fields = (f"{each.name}: " + _nested(value.struct[n], each.dtype) for n, each in enumerate(dtype.fields))
            return pl.when(value.is_not_null()).then("{" + pl.concat_str(fields, separator=", ") + "}")
        case pl.Struct():
            return value.is_not_null().replace_strict({True: "{}", False: None}, return_dtype=pl.String)
        case pl.Datetime():
            return value.dt.to_string("%F %T%.f%:z" if dtype.time_zone else "%F %T%.f")
        case pl.Duration():
            return value.dt.to_string("polars")
        case pl.Binary():
            return value.bin.encode("hex")
    return value.cast(pl.String)


def _nested(value: pl.Expr, dtype: object) -> pl.Expr:
    return ('"' + value + '"' if dtype == pl.String else _text(value, dtype)).fill_null("null")
