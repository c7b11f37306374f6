"""Polars' SQL over sets."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from media_assets.errors import InvalidInputError
from media_assets.store.head import Head
from media_assets.store.sets import MediaSet, Table, open_set

_READS = re.compile(r"(\s|--[^\n]*|/\*.*?\*/|\()*+(select|with|from|values|explain)\b", re.IGNORECASE | re.DOTALL)


def query(head: Head, text: str) -> pl.DataFrame:
    if not _READS.match(text):
        raise InvalidInputError(f"{text!r:.100} is no query, and SQL cannot change a store. Start it with SELECT.")
    names = sorted(head.readable())
    frames = {name: rows_of(open_set(head, name)) for name in names if re.search(rf"\b{re.escape(name)}(?!\w)", text)}
    columns = "; ".join(f"{name} has {', '.join(rows.collect_schema())}" for name, rows in frames.items())
    with _explained(columns or f"The sets are {', '.join(names)}; put a name with a / or - in double quotes"):
        return pl.SQLContext(frames).execute(text, eager=True)


def filtered(opened: MediaSet | Table, condition: str, limit: int | None = None) -> pl.DataFrame:
    """The first rows that pass a SQL condition."""
    rows = rows_of(opened)
    with _explained(f"{opened.name} has {', '.join(rows.collect_schema())}"):
        return rows.filter(pl.sql_expr(condition)).slice(0, limit).collect()


def rows_of(opened: MediaSet | Table) -> pl.LazyFrame:
    return opened.dataframe(metadata=True).lazy() if isinstance(opened, MediaSet) else opened.scan(sort=True)


@contextmanager
def _explained(known: str) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0].partition("; valid columns")[0].rstrip(".")
        raise InvalidInputError(f"The query cannot be run: {cause}. {known}.") from error
