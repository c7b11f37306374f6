"""The shared indexes as maintenance sees them: read whole, and written anew."""

from collections.abc import Collection, Iterable, Iterator

import polars as pl

from media_assets.errors import CollectedError, StoreError
from media_assets.store.documents import Segment, State
from media_assets.store.head import Repository
from media_assets.store.maintenance.spill import Spill
from media_assets.store.media import items
from media_assets.store.rows.indexes import search
from media_assets.store.rows.keys import Keys
from media_assets.store.rows.results import HAS_ID, PLACE, RESULTS, own_rows
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import FULL_ROWS, KEY, RESULT, collect

LOOKUPS = "lookups"
"""An entry's trace of what its call looked up. Among a purge's hashes, it says that all such entries go."""
CALL = (KEY, "seen", "metadata", "mime", "path")
"""Of entries that agree in these, the newest supersedes the others."""
# An entry's key is `version:hash` or `version+decoders:hash`.
# Its rows are those with its number in the file at `location`.
ENTRY: Schema = {**dict.fromkeys((*CALL, LOOKUPS), pl.String()), **PLACE, "at": pl.Int64()}
SUBJECT = pl.col(KEY).str.split(":").list.last()
VERSION = pl.col(KEY).str.strip_suffix(":" + SUBJECT).str.split("+").list.first()
BY_FILE = pl.coalesce("location", KEY)
"""Keeps the entries of a file together, and spreads those that have none."""
_NOT_ALL = 0.99


def read_index(repository: Repository, state: State, name: str) -> Iterator[pl.DataFrame]:
    files = repository.segments
    return (files.read(segment.location) for segment in files.unbundled(state.indexes.get(name, ())))


def index_files(repository: Repository, segments: Iterable[Segment]) -> set[str]:
    """With those in bundles."""
    return {file.location for each in segments for file in (each, *repository.segments.unbundled([each]))}


def write_sorted(repository: Repository, rows: Spill) -> tuple[Segment, ...]:
    parts = (part for some in rows.sorted() for part in some.iter_slices(FULL_ROWS))
    return tuple(map(repository.segments.put_sorted, parts))


def result_files(entries: pl.DataFrame, without: Collection[str] = ()) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each file that `entries` use, with its own."""
    for (location,), group in entries.drop_nulls("location").group_by("location"):
        if location not in without:
            yield location, group


def read_results(repository: Repository, location: str, entries: pl.DataFrame) -> tuple[pl.DataFrame, float] | None:
    """Their rows, and what share of the file those are. Nothing, if a build has moved them and deleted the file."""
    files = repository.segments
    try:
        stored = files.read(location)
    except (StoreError, CollectedError):
        now = search(files, files.log.latest(), RESULTS, Keys(entries[KEY]), ENTRY).filter(HAS_ID)
        if entries[RESULT].is_in(now.filter(pl.col("location") != location)[RESULT].implode()).all():
            return None
        raise
    rows = collect(own_rows(stored.lazy(), entries))
    return rows, 1 if rows.shape == stored.shape else min(rows.height / stored.height, _NOT_ALL)


def blobs_in(results: pl.DataFrame) -> pl.DataFrame:
    return results.select(*items.BLOB) if items.has_blobs(results.schema) else pl.DataFrame(schema=items.BLOB)
