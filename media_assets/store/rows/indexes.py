"""Reading the indexes that all branches share."""

import polars as pl

from media_assets.errors import ConflictError, StoreError
from media_assets.store.documents import State
from media_assets.store.rows.keys import Keys
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY, Segments, collect

BLOBS = "blobs"
BLOB_PLACES: Schema = {KEY: pl.String(), "location": pl.String(), "offset": pl.Int64()}


def search(
    files: Segments, state: State, index: str, where: pl.Expr | Keys, columns: Schema, limit: int | None = None
) -> pl.DataFrame:
    keys = where if isinstance(where, Keys) else None
    segments = [each for each in state.indexes.get(index, ()) if keys is None or keys.may_be_in(each)]
    try:
        parts = files.narrowed(segments, keys, columns)
        if not parts:
            return pl.DataFrame(schema=columns)
        rows = pl.concat(parts)
        return collect((where.among(rows) if isinstance(where, Keys) else rows.filter(where)).slice(0, limit))
    except (StoreError, ConflictError):
        now = files.log.latest()  # an index has no history: garbage collection keeps only its newest form
        if now.indexes.get(index) == state.indexes.get(index):
            raise
        return search(files, now, index, where, columns, limit)


def neighbours(files: Segments, sha256: str, packed: bool) -> dict[str, tuple[str, int]]:
    """Where a blob is now, and with it the rest of its pack, which is likely to be read next."""
    state = files.log.latest()
    found = search(files, state, BLOBS, Keys(pl.Series([sha256])), BLOB_PLACES).tail(1)
    if packed and found.height:
        found = search(files, state, BLOBS, pl.col("location") == found["location"][0], BLOB_PLACES)
    return {key: (location, offset) for key, location, offset in found.rows()}
