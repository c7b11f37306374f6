"""CSV that is safe to open in a spreadsheet."""

import polars as pl

_FORMULA = r"(^|[;,\t\r\n])([\s\"]*[=+\-@])"


def defused(rows: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe goes before any text that a spreadsheet would run, whichever delimiter it splits at."""
    names = pl.Series(rows.columns, dtype=pl.String).str.replace_all(_FORMULA, "${1}'${2}")
    texts = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
    rows = rows.with_columns(texts.cast(pl.String).str.replace_all(_FORMULA, "${1}'${2}"))
    return rows.rename(dict(zip(rows.columns, names, strict=True)))
