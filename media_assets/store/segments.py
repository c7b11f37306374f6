"""Parquet files sorted by key, merged in tiers so that they stay few and a lookup reads little."""

import io
import threading
from collections.abc import Callable, Sequence

import cachetools
import polars as pl

from media_assets.errors import StoreError
from media_assets.store import schema
from media_assets.store.documents import Segment
from media_assets.store.schema import Schema
from media_assets.store.storage import Storage, new_location

KEY, SEQ, CLEARS, DELETED = "__key", "__seq", "__clears", "__deleted"

_ROW_GROUP = 4096
_READ_WHOLE_BYTES = 2 << 20
_CACHE_BYTES = 64 << 20
# Segments stop merging here, which bounds the time and memory that one commit can cost.
_FULL_ROWS, _FULL_BYTES = 500_000, 64 << 20


def collect(rows: pl.LazyFrame) -> pl.DataFrame:
    """Most queries here are small, and the streaming engine takes twice as long to start."""
    return rows.collect(engine="in-memory")


class Keys:
    """A set of keys to look up."""

    def __init__(self, keys: pl.Series) -> None:
        self._first, self._last = keys.min(), keys.max()
        self.filter = pl.col(KEY).is_in(keys.implode())

    def may_be_in(self, segment: Segment) -> bool:
        if self._first is None or segment.first_key is None or segment.last_key is None:
            return False
        return str(self._first) <= segment.last_key and segment.first_key <= str(self._last)


def describe(rows: pl.DataFrame, location: str = "", size: int = 0) -> Segment:
    first, last = rows[KEY].min(), rows[KEY].max()
    keys = (None if first is None else str(first), None if last is None else str(last))
    if SEQ not in rows.columns:
        return Segment(location, rows.height, size, *keys)
    start, stop = (int(str(bound)) for bound in (rows[SEQ].min(), rows[SEQ].max()))
    return Segment(location, rows.height, size, *keys, start, stop + 1, rows[CLEARS].any())


class Segments:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._cache = cachetools.LRUCache[str, pl.DataFrame](_CACHE_BYTES, lambda rows: rows.estimated_size())
        self._lock = threading.Lock()

    def put(self, rows: pl.DataFrame) -> tuple[str, int]:
        """The location and size of a new file."""
        buffer, location = io.BytesIO(), new_location("segments", ".parquet")
        rows.write_parquet(buffer, compression="lz4", row_group_size=_ROW_GROUP)
        self._storage.write(location, buffer.getvalue())
        self._remember(location, rows)
        return location, buffer.tell()

    def scan(self, location: str, size: int, want: Schema | None) -> pl.LazyFrame:
        with self._lock:
            whole = self._cache.get(location)
        if whole is None and size > _READ_WHOLE_BYTES:
            url, options = self._storage.url(location), self._storage.scan_options()
            rows = pl.scan_parquet(url, glob=False, hive_partitioning=False, **options)
            return schema.conform(rows, rows.collect_schema(), want) if want else rows
        if whole is None:
            whole = self._remember(location, self._read(location))
        return schema.conform(whole.lazy(), whole.schema, want) if want else whole.lazy()

    def extend(
        self, segments: Sequence[Segment], rows: pl.DataFrame, tidy: Callable[[pl.LazyFrame], pl.LazyFrame]
    ) -> tuple[Segment, ...]:
        """`segments` plus `rows`, which absorb the newest segments that are not much larger."""
        kept, parts, height, want = list(segments), [rows.lazy()], rows.height, rows.schema
        while kept and kept[-1].rows < min(2 * height, _FULL_ROWS) and kept[-1].size < _FULL_BYTES:
            absorbed = kept.pop()
            parts.insert(0, self.scan(absorbed.location, absorbed.size, want))
            height += absorbed.rows
        merged = collect(tidy(pl.concat(parts)))
        return (*kept, describe(merged, *self.put(merged)))

    def _read(self, location: str) -> pl.DataFrame:
        try:
            return pl.read_parquet(self._storage.read(location))
        except (FileNotFoundError, pl.exceptions.PolarsError) as error:
            raise StoreError(
                f"{self._storage.url(location)} is missing or damaged: {error}. Restore that file from a backup."
            ) from error

    def _remember(self, location: str, rows: pl.DataFrame) -> pl.DataFrame:
        if rows.estimated_size() < _CACHE_BYTES // 4:
            with self._lock:
                self._cache[location] = rows
        return rows
