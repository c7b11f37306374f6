"""The indexes that all branches share."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import polars as pl

from media_assets.errors import ConflictError, StoreError
from media_assets.store.documents import Segment, State
from media_assets.store.rows.keys import Keys, is_ascending
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY, Segments, collect

BLOBS = "blobs"
BLOB_PLACES: Schema = {KEY: pl.String(), "location": pl.String(), "offset": pl.Int64()}
# A log entry names up to this many segments of an index. Bundling leaves out the newest, which are soon merged.
_MOST_NAMED, _LEFT_OUT = 6, 3


class Extension(NamedTuple):
    """An index never conflicts: if two writers merge the same segments, some rows are there twice for a while."""

    removed: set[Segment]
    added: tuple[Segment, ...]

    def apply(self, segments: tuple[Segment, ...]) -> tuple[Segment, ...]:
        return tuple(dict.fromkeys((*(each for each in segments if each not in self.removed), *self.added)))


def extend(files: Segments, state: State, index: str, rows: pl.DataFrame) -> Extension:
    before = state.indexes.get(index, ())[state.sweep.settled.get(index, 0) if state.sweep else 0 :]
    merged = files.extend(files.unbundled(before), rows, _tidy)
    left = set(merged)
    intact = list(takewhile(lambda each: left.issuperset(files.unbundled([each])), before))
    rest = merged[len(files.unbundled(intact)) :]
    if len(intact) + len(rest) > _MOST_NAMED:
        intact, rest = [], bundled(files, merged)
    return Extension(set(before[len(intact) :]), rest)


def bundled(files: Segments, segments: tuple[Segment, ...]) -> tuple[Segment, ...]:
    """As a log entry names them."""
    if len(segments) <= _MOST_NAMED:
        return segments
    return (files.bundle(segments[:-_LEFT_OUT]), *segments[-_LEFT_OUT:])


def _tidy(rows: pl.LazyFrame) -> pl.LazyFrame:
    ordered = collect(rows.sort(KEY, pl.nth(1)))  # Polars sorts long keys faster when given a second column
    return (ordered if is_ascending(ordered[KEY]) else ordered.unique(maintain_order=True)).lazy()


def search(
    files: Segments, state: State, index: str, where: pl.Expr | Keys, columns: Schema, limit: int | None = None
) -> pl.DataFrame:
    try:
        return rows_in(files, state.indexes.get(index, ()), where, columns, limit)
    except (StoreError, ConflictError):
        now = files.log.latest()  # an index has no history: garbage collection keeps only its newest form
        if now.indexes.get(index) == state.indexes.get(index):
            raise
        return search(files, now, index, where, columns, limit)


def rows_in(
    files: Segments, segments: Sequence[Segment], where: pl.Expr | Keys, columns: Schema, limit: int | None = None
) -> pl.DataFrame:
    keys = where if isinstance(where, Keys) else None
    parts = files.narrowed([s for s in files.unbundled(segments) if keys is None or keys.may_be_in(s)], keys, columns)
    found = pl.DataFrame(schema=columns)
    # Given all the parts, Polars would read them all at once, however few rows are wanted.
    for rows in [pl.concat(parts)] if parts and limit is None else parts:
        matching = where.among(rows) if isinstance(where, Keys) else rows.filter(where)
        if (found := found.vstack(collect(matching.slice(0, limit))).slice(0, limit)).height == limit:
            break
    return found


def neighbours(files: Segments, sha256: str, packed: bool) -> dict[str, tuple[str, int]]:
    """Where a blob is now, and with it the rest of its pack, which is likely to be read next."""
    state = files.log.latest()
    found = search(files, state, BLOBS, Keys(pl.Series([sha256])), BLOB_PLACES).tail(1)
    if packed and found.height:
        found = search(files, state, BLOBS, pl.col("location") == found["location"][0], BLOB_PLACES)
    return {key: (location, offset) for key, location, offset in found.rows()}
