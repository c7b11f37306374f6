"""The shared indexes as maintenance sees them: whole, and rewritten as a whole."""

from collections.abc import Iterator

import polars as pl

from media_assets.store.documents import Segment, State
from media_assets.store.head import Repository
from media_assets.store.media import items
from media_assets.store.rows.indexes import BLOB_PLACES, BLOBS
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import FULL_ROWS, KEY, describe

RESULTS, NUMBER = "results", "__result"
LOOKUPS = "lookups"
"""An entry's trace of what its call looked up. Among a purge's hashes, it says that all such entries go."""
CALL = (KEY, "seen", "metadata", "mime", "path")
"""Of entries that agree in these, the newest supersedes the others."""
# An entry's key is `version:hash` or `version+decoders:hash`.
# Its rows are those with its number in the file at `location`.
_ENTRY: Schema = {
    **dict.fromkeys((*CALL, LOOKUPS, "location"), pl.String()),
    "size": pl.Int64(),
    NUMBER: pl.UInt32(),
    "at": pl.Int64(),
}


def read_index(repository: Repository, state: State, name: str) -> pl.DataFrame:
    parts = [repository.segments.read(segment.location) for segment in state.indexes.get(name, ())]
    empty = pl.DataFrame(schema=BLOB_PLACES if name == BLOBS else _ENTRY)
    return pl.concat([*parts, empty], how="diagonal_relaxed").unique()


def write_index(repository: Repository, rows: pl.DataFrame) -> tuple[Segment, ...]:
    return tuple(describe(part, *repository.segments.put(part)) for part in rows.sort(KEY).iter_slices(FULL_ROWS))


def result_files(entries: pl.DataFrame) -> Iterator[tuple[str, pl.Expr]]:
    """Each file that `entries` use, with a filter for their rows in it."""
    for location, numbers in entries.drop_nulls("location").group_by("location").agg(NUMBER).iter_rows():
        yield location, pl.col(NUMBER).is_in(numbers)


def blobs_in(results: pl.DataFrame) -> pl.DataFrame:
    return results.select(*items.BLOB) if items.has_blobs(results.schema) else pl.DataFrame(schema=items.BLOB)
