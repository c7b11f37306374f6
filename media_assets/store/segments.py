"""Parquet files sorted by key, merged in tiers so that they stay few and a lookup reads little."""

import io
import threading
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile

import cachetools
import polars as pl

from media_assets.errors import StoreError
from media_assets.store import schema
from media_assets.store.documents import Segment
from media_assets.store.log import Log
from media_assets.store.schema import Schema
from media_assets.store.storage import Storage

KEY, SEQ, CLEARS, DELETED = "__key", "__seq", "__clears", "__deleted"

_ROW_GROUP = 4096
_READ_WHOLE_BYTES = 2 << 20
_CACHE_BYTES = 64 << 20
_MANY_KEYS = 2000
# A bulk load would rewrite each row several times if large segments merged in pairs, as small ones do.
_LARGE_ROWS, _LARGE_AT_ONCE = 32_000, 8
# Segments stop merging here, which bounds the time and memory that one commit can cost.
FULL_ROWS, _FULL_BYTES = 500_000, 64 << 20


def collect(rows: pl.LazyFrame) -> pl.DataFrame:
    """Most queries here are small, and the streaming engine takes twice as long to start."""
    try:
        return rows.collect(engine="in-memory")
    except OSError as error:  # from a large segment, which Polars reads itself
        raise StoreError(f"Could not read a listing: {error}. Check that the store can be reached.") from error


def texts(values: Iterable[str]) -> pl.Series:
    """For `is_in`."""
    return pl.Series(list(values), dtype=pl.String).implode()


class Keys:
    """A set of keys to look up."""

    def __init__(self, keys: pl.Series) -> None:
        self._first, self._last = keys.min(), keys.max()
        self.filter = pl.col(KEY).is_in(keys.implode())
        if keys.len() > _MANY_KEYS and self._first is not None:
            # Polars would test each key against each row group's bounds, which costs more than reading the group.
            within = pl.col(KEY).is_between(pl.lit(self._first), pl.lit(self._last))
            self.filter = within & self.filter.fill_null(False)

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


def _unabsorbed(segments: Sequence[Segment], height: int) -> list[Segment]:
    kept = list(segments)
    open_ended = takewhile(lambda segment: segment.rows < FULL_ROWS // 2 and segment.size < _FULL_BYTES, reversed(kept))
    mergeable = [segment.rows for segment in open_ended]
    crowded = sum(rows >= _LARGE_ROWS for rows in mergeable) >= _LARGE_AT_ONCE - 1
    for rows in mergeable:
        if height >= FULL_ROWS or not (crowded or rows < min(2 * height, _LARGE_ROWS)):
            break
        height += kept.pop().rows
    return kept


class Segments:
    def __init__(self, storage: Storage, log: Log) -> None:
        self._storage, self._log = storage, log
        self._cache = cachetools.LRUCache[str, pl.DataFrame](_CACHE_BYTES, lambda rows: rows.estimated_size())
        self._lock = threading.Lock()

    def put(self, rows: pl.DataFrame) -> tuple[str, int]:
        """The location and size of a new file."""
        buffer = io.BytesIO()
        rows.write_parquet(buffer, compression="lz4", row_group_size=_ROW_GROUP)
        location = self._storage.write_checked("segments", ".parquet", buffer.getvalue())
        self._remember(location, rows)
        return location, buffer.tell()

    def scan(self, location: str, size: int, want: Schema | None) -> pl.LazyFrame:
        with self._lock:
            whole = self._cache.get(location)
        if whole is None and size > _READ_WHOLE_BYTES:
            rows, found = self._scan_in_place(location)
            return schema.conform(rows, found, want) if want else rows
        if whole is None:
            whole = self._remember(location, self.read(location))
        return schema.conform(whole.lazy(), whole.schema, want) if want else whole.lazy()

    def extend(
        self, segments: Sequence[Segment], rows: pl.DataFrame, tidy: Callable[[pl.LazyFrame], pl.LazyFrame]
    ) -> tuple[Segment, ...]:
        """`segments` plus `rows`, which absorb the newest segments that are not much larger."""
        kept = _unabsorbed(segments, rows.height)
        absorbed = [self.scan(segment.location, segment.size, rows.schema) for segment in segments[len(kept) :]]
        merged = collect(tidy(pl.concat([*absorbed, rows.lazy()])))
        return (*kept, describe(merged, *self.put(merged)))

    def read(self, location: str) -> pl.DataFrame:
        """A whole file, checked."""
        try:
            return pl.read_parquet(self._storage.read_checked(location))
        except FileNotFoundError as error:
            raise self._log.missing(location) from error

    def _scan_in_place(self, location: str) -> tuple[pl.LazyFrame, Schema]:
        url = self._storage.url(location)
        rows = pl.scan_parquet(url, glob=False, hive_partitioning=False, **self._storage.scan_options())
        try:
            return rows, rows.collect_schema()
        except (OSError, pl.exceptions.PolarsError) as error:
            if not self._storage.exists(location):
                raise self._log.missing(location) from error
            raise StoreError(f"Could not read {url}: {error}. Run `media-assets verify`.") from error

    def _remember(self, location: str, rows: pl.DataFrame) -> pl.DataFrame:
        if rows.estimated_size() < _CACHE_BYTES // 4:
            with self._lock:
                self._cache[location] = rows
        return rows
