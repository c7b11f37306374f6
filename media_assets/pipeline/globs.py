"""Filtering rows by globs, which mean what they do in a source's `include`."""

import polars as pl

from media_assets.sources.folder.selection import Globs, Selection


def matching(rows: pl.DataFrame, path: pl.Expr, glob: Globs) -> pl.DataFrame:
    matches = Selection(glob, None, skip_clutter=False).selects
    paths = rows.select(path).to_series()
    return rows.filter(pl.Series([each is not None and matches(each) for each in paths], dtype=pl.Boolean))
