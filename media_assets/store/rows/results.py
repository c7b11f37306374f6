"""Where the rows of cached results are: in a file of results or, so that heavy ones are stored once, in a table.

A result has a number within its file. A heavy one has an id instead, which its rows keep in every segment that they
go to. When it moves, a later entry of the index says so, and the file that it left may be deleted at once.
"""

import json
import secrets
from collections.abc import Iterable, Iterator

import polars as pl

from media_assets.store.documents import Segment
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import RESULT, SEQ, Segments, collect

RESULTS = "results"
PLACE: Schema = {"location": pl.String(), "size": pl.Int64(), RESULT: pl.UInt64()}
_FIRST_ID = 1 << 32
HAS_ID = (pl.col(RESULT) >= _FIRST_ID).fill_null(False)


def numbered(*, is_heavy: bool) -> pl.Expr:
    """For the results of one new file."""
    first = _FIRST_ID + secrets.randbits(63) if is_heavy else 0
    return (pl.int_range(pl.len(), dtype=pl.UInt64) + pl.lit(first, pl.UInt64)).alias(RESULT)


def own_rows(stored: pl.LazyFrame, entries: pl.DataFrame) -> pl.LazyFrame:
    """Of one file, the rows of these entries' results, each once and with its number."""
    columns = stored.collect_schema()
    rows = stored.filter(pl.col(RESULT).is_in(entries[RESULT].cast(columns[RESULT]).implode()))
    if SEQ not in columns:
        return rows.with_columns(pl.col(RESULT).cast(pl.UInt64))  # in format 1 it is narrower
    # A table has columns of its own, and a result once for each input that gave it.
    returned = {name for shape in entries["shape"].unique() for row in json.loads(shape) for name, _ in row[1:]}
    counts = entries.unique(RESULT)
    count = pl.col(RESULT).replace_strict(counts[RESULT], counts["count"], default=0)
    names = [name for name in columns if name in returned]
    return rows.select(pl.selectors.by_name(RESULT, *names)).filter(pl.int_range(pl.len()).over(RESULT) < count)


def places_in(files: Segments, segments: Iterable[Segment]) -> Iterator[pl.DataFrame]:
    """Of the heavy results that some segments of tables hold."""
    for segment in (each for each in segments if each.has_results):
        ids = files.scan(segment.location, segment.size, None).select(RESULT).drop_nulls().unique()
        yield collect(ids.with_columns(location=pl.lit(segment.location), size=pl.lit(segment.size, pl.Int64)))
