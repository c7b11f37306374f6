"""Parquet files sorted by key, merged in tiers so that they stay few and a lookup reads little."""

import io
import threading
import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise, takewhile
from typing import Any, Generic, NamedTuple, TypeVar

import cachetools
import msgspec
import polars as pl
from msgspec.structs import replace

from media_assets.errors import StoreError
from media_assets.store.documents import Bundle, Segment, Sieve, parse
from media_assets.store.objects.log import Log
from media_assets.store.objects.storage import IN_FLIGHT, LocalStorage, Storage
from media_assets.store.rows import schema
from media_assets.store.rows.forks import require_polars
from media_assets.store.rows.keys import FEW_KEYS, Keys, is_sparse, passing_finely, sieves_of
from media_assets.store.rows.keys import KEY as KEY
from media_assets.store.rows.schema import Schema

SEQ, CLEARS, DELETED, RESULT = "__seq", "__clears", "__deleted", "__result"

_BUNDLE = ".json"
_ROW_GROUP, _ROW_GROUP_BYTES = 4096, 8 << 20
# Smaller files are read whole, checked and kept. Of larger ones, Polars reads the parts that a query needs.
_READ_WHOLE_BYTES, _SEARCH_WHOLE_BYTES = 8 << 20, 2 << 20
_CACHE_BYTES = 128 << 20
# Small frames cost many times their estimated size, and a process that commits all day leaves thousands behind.
_LEAST_FRAME_BYTES = 256 << 10
# A file that was compressed more than this is as costly to read as a larger one.
_USUAL_COMPRESSION = 8
# A bulk load would rewrite each row several times if large segments merged in pairs, as small ones do.
LARGE_ROWS, _LARGE_AT_ONCE = 32_000, 8
# Segments stop merging here, which bounds the time and memory that one commit can cost.
FULL_ROWS, _FULL_BYTES = 500_000, 64 << 20

_Value = TypeVar("_Value")


def collect(rows: pl.LazyFrame) -> pl.DataFrame:
    """Most queries here are small, and the streaming engine takes twice as long to start."""
    try:
        return rows.collect(engine="in-memory")
    except OSError as error:  # from a large segment, which Polars reads itself
        raise StoreError(f"Could not read a listing: {error}. Check that the store can be reached.") from error


def texts(values: Iterable[str]) -> pl.Series:
    """For `is_in`."""
    return pl.Series(list(values), dtype=pl.String).implode()


def describe(rows: pl.DataFrame, location: str = "", size: int = 0) -> Segment:
    first, last = rows[KEY].min(), rows[KEY].max()
    keys = (None if first is None else str(first), None if last is None else str(last))
    weight = int(rows.estimated_size())
    if SEQ not in rows.columns:
        return Segment(location, rows.height, size, *keys, weight=weight)
    start, stop = (int(str(bound)) for bound in (rows[SEQ].min(), rows[SEQ].max()))
    return replace(
        Segment(location, rows.height, size, *keys, start, stop + 1, rows[CLEARS].any(), weight=weight),
        key_count=int(rows[KEY].ne_missing(rows[KEY].shift()).sum()),
        has_results=RESULT in rows.columns and rows[RESULT].null_count() < rows.height,
    )


def weight_of(segment: Segment) -> int:
    """Format 1 did not note it."""
    return segment.weight or segment.size


def weight_of_a_key(segment: Segment) -> float:
    return weight_of(segment) / (segment.key_count or segment.rows or 1)


def is_full(rows: int, weight: float) -> bool:
    return rows >= FULL_ROWS // 2 or weight >= _FULL_BYTES


def _unabsorbed(segments: Sequence[Segment], height: int, weight: float) -> list[Segment]:
    kept = list(segments)
    open_ended = takewhile(lambda segment: not is_full(segment.rows, weight_of(segment)), reversed(kept))
    mergeable = [segment.rows for segment in open_ended]
    crowded = sum(rows >= LARGE_ROWS for rows in mergeable) >= _LARGE_AT_ONCE - 1
    for rows in mergeable:
        weight += weight_of(kept[-1])
        if height >= FULL_ROWS or weight > 2 * _FULL_BYTES or not (crowded or rows < min(2 * height, LARGE_ROWS)):
            break
        height += kept.pop().rows
    return kept


class _Cache(Generic[_Value]):
    def __init__(self, size_of: Callable[[_Value], float]) -> None:
        self._size_of, self._lock = size_of, threading.Lock()
        self._values = cachetools.LRUCache[str, _Value](_CACHE_BYTES, size_of)

    def get(self, location: str) -> _Value | None:
        with self._lock:
            return self._values.get(location)

    def keep(self, location: str, value: _Value) -> _Value:
        if self._size_of(value) < _CACHE_BYTES // 4:
            with self._lock:
                self._values[location] = value
        return value

    def clear(self) -> None:
        with self._lock:
            self._values.clear()


# One for the process, since a single lookup in a large store can fill it, and no two files ever share a location.
_sieves = _Cache[bytes](len)


class _Found(NamedTuple):
    keys: frozenset[str]
    rows: pl.DataFrame


class Segments:
    def __init__(self, storage: Storage, log: Log) -> None:
        self._storage, self.log = storage, log
        self._whole = _Cache[pl.DataFrame](lambda rows: max(rows.estimated_size(), _LEAST_FRAME_BYTES))
        self._bundles = _Cache[Bundle](lambda bundle: 1000 * len(bundle.segments))
        # An increment asks for the same few keys several times.
        self._found = _Cache[_Found](lambda found: found.rows.estimated_size() + 100 * len(found.keys))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._storage, Log(self._storage))

    def release_memory(self) -> None:
        """For a process that is going to wait. Local files are quick to read again, and a bucket's are not."""
        if isinstance(self._storage, LocalStorage):
            self._whole.clear()

    def put(self, rows: pl.DataFrame) -> tuple[str, int]:
        """The location and size of a new file."""
        return self._put(rows, _parquet(rows))

    def scan(self, location: str, size: int, want: Schema | None) -> pl.LazyFrame:
        if size > _READ_WHOLE_BYTES and self._whole.get(location) is None:
            rows, found = self._scan_in_place(location)
            return schema.conform(rows, found, want) if want else rows
        return _conformed(self._checked(location), want)

    def narrowed(self, segments: Sequence[Segment], keys: Keys | None, want: Schema) -> list[pl.LazyFrame]:
        """The segments' rows, less some of those that have none of the keys."""
        are_several = sum(self._whole.get(segment.location) is None for segment in segments) > 1
        with ThreadPoolExecutor(IN_FLIGHT) as threads:
            parts = (threads.map if are_several else map)(lambda each: self._narrowed(each, keys, want), segments)
            return [part for part in parts if part is not None]

    def extend(
        self, segments: Sequence[Segment], rows: pl.DataFrame, tidy: Callable[[pl.LazyFrame], pl.LazyFrame]
    ) -> tuple[Segment, ...]:
        """`segments` plus `rows`, which absorb the newest segments that are not much larger."""
        kept = _unabsorbed(segments, rows.height, rows.estimated_size())
        absorbed = [_conformed(self._checked(segment.location), rows.schema) for segment in segments[len(kept) :]]
        merged = collect(tidy(pl.concat([*absorbed, rows.lazy()])))
        data, is_index = _parquet(merged), SEQ not in rows.columns
        # Full segments pile up. Where their bounds do not tell them apart, each lookup would read them all.
        is_final = is_full(merged.height, merged.estimated_size())
        if is_final and (is_index or any(map(Keys(merged[KEY]).may_be_in, kept))):
            return (*kept, self._put_sieved(merged, data))
        return (*kept, describe(merged, *self._put(merged, data)))

    def put_sorted(self, rows: pl.DataFrame) -> Segment:
        """A segment of an index."""
        data = _parquet(rows)
        if len(data) > _SEARCH_WHOLE_BYTES:
            return self._put_sieved(rows, data)
        return describe(rows, *self._put(rows, data))

    def read(self, location: str) -> pl.DataFrame:
        """A whole file, checked."""
        require_polars()
        return pl.read_parquet(self._read_checked(location))

    def exists(self, location: str) -> bool:
        return self._storage.exists(location)

    def bundle(self, segments: Sequence[Segment]) -> Segment:
        """One that stands for all of these, in an index."""
        location = self._storage.write_checked("segments", _BUNDLE, msgspec.json.encode(Bundle(tuple(segments))))
        return Segment(location, sum(each.rows for each in segments), sum(each.size for each in segments), None, None)

    def unbundled(self, segments: Iterable[Segment]) -> list[Segment]:
        """Each once: writers that race may bundle the same ones."""
        return list(dict.fromkeys(member for each in segments for member in self._members(each)))

    def _members(self, segment: Segment) -> Sequence[Segment]:
        if not (location := segment.location).endswith(_BUNDLE):
            return [segment]
        if (bundle := self._bundles.get(location)) is None:
            bundle = parse(self._read_checked(location), Bundle, self._storage.url(location))
        return self._bundles.keep(location, bundle).segments

    def _read_checked(self, location: str) -> bytes:
        try:
            return self._storage.read_checked(location)
        except FileNotFoundError as error:
            raise self.log.missing(location) from error

    def _scan_in_place(self, location: str) -> tuple[pl.LazyFrame, Schema]:
        url = self._storage.url(location)
        rows = pl.scan_parquet(url, glob=False, hive_partitioning=False, **self._storage.scan_options())
        try:
            return rows, rows.collect_schema()
        except (OSError, pl.exceptions.PolarsError) as error:
            if not self._storage.exists(location):
                raise self.log.missing(location) from error
            raise StoreError(f"Could not read {url}: {error}. Run `media-assets verify`.") from error

    def _put(self, rows: pl.DataFrame, data: bytes) -> tuple[str, int]:
        location = self._storage.write_checked("segments", ".parquet", data)
        if len(data) <= _READ_WHOLE_BYTES or rows.height >= _ROW_GROUP * 2:  # heavy rows would crowd out the rest
            self._whole.keep(location, rows)
        return location, len(data)

    def _put_sieved(self, rows: pl.DataFrame, parquet: bytes) -> Segment:
        data, (place, fine_place) = _with_sieves(parquet, sieves_of(rows[KEY]))
        return replace(describe(rows, *self._put(rows, data)), sieve=place, fine_sieve=fine_place)

    def _checked(self, location: str) -> pl.DataFrame:
        whole = self._whole.get(location)
        return self._whole.keep(location, self.read(location)) if whole is None else whole

    def _narrowed(self, segment: Segment, keys: Keys | None, want: Schema) -> pl.LazyFrame | None:
        location, size = segment.location, max(segment.size, segment.weight // _USUAL_COMPRESSION)
        if keys is None or size <= _SEARCH_WHOLE_BYTES or self._whole.get(location) is not None:
            return self.scan(location, size, want)
        sought: Sequence[str] | None = keys.within(segment) if keys.are_few else None
        if segment.sieve and (sought is None or 8 * len(sought) > len(keys)):  # else its bounds have done the work
            sought = keys.passing(sieve := self._sieve(location, segment.sieve))
            # Of many keys a few pass each sieve by chance, and looking for those would be most of a bulk load's cost.
            if segment.fine_sieve and not keys.are_few and 0 < len(sought) <= FEW_KEYS:
                sought = passing_finely(sought, sieve, self._sieve(location, segment.fine_sieve))
        sought = keys.scattered_in(segment) if sought is None else sought
        if sought is None or len(sought) > FEW_KEYS:
            narrow = Keys(pl.Series(sought)).filter if sought and is_sparse(len(sought), segment) else keys.span
            return self.scan(location, size, want).filter(narrow)
        if not sought:
            return None
        if len(sought) * weight_of_a_key(segment) > _ROW_GROUP_BYTES:  # the query may need few of the columns
            return self.scan(location, size, want).filter(pl.col(KEY).is_in(texts(sought)))
        found = self._found.get(location)
        if found is None or not found.keys.issuperset(sought):
            rows = collect(self._scan_in_place(location)[0].filter(pl.col(KEY).is_in(texts(sought))))
            found = self._found.keep(location, _Found(frozenset(sought), _copied(rows)))
        return _conformed(found.rows, want)

    def _sieve(self, location: str, place: Sieve) -> bytes:
        if (sieve := _sieves.get(name := f"{location}@{place.start}")) is not None:
            return sieve
        try:
            sieve = self._storage.read(location, place.start, place.stop)
        except FileNotFoundError as error:
            raise self.log.missing(location) from error
        if zlib.crc32(sieve) != place.crc32:
            raise StoreError(f"{self._storage.url(location)} is damaged. Restore that file from a backup.")
        return _sieves.keep(name, sieve)


def _conformed(rows: pl.DataFrame, want: Schema | None) -> pl.LazyFrame:
    return schema.conform(rows.lazy(), rows.schema, want) if want else rows.lazy()


def _copied(rows: pl.DataFrame) -> pl.DataFrame:
    """Filtered rows hold buffers the size of their row groups, which their estimated size leaves out."""
    without_shared_buffers = pl.CompatLevel.oldest()
    return pl.read_ipc_stream(rows.rechunk().write_ipc_stream(None, compat_level=without_shared_buffers).getvalue())


def _parquet(rows: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    fitting = int(_ROW_GROUP_BYTES * rows.height / (rows.estimated_size() + 1)) + 1
    rows.write_parquet(buffer, compression="lz4", row_group_size=min(_ROW_GROUP, fitting))
    return buffer.getvalue()


def _with_sieves(parquet: bytes, sieves: Sequence[bytes]) -> tuple[bytes, list[Sieve]]:
    """Just before the footer, where Parquet keeps its own filters, and its readers do not look."""
    footer = len(parquet) - 8 - int.from_bytes(parquet[-8:-4], "little")
    spans = pairwise(accumulate(map(len, sieves), initial=footer))
    places = [Sieve(*span, zlib.crc32(sieve)) for span, sieve in zip(spans, sieves, strict=True)]
    return b"".join([memoryview(parquet)[:footer], *sieves, parquet[footer:]]), places
