"""Reading bytes back, from the store or from the outside file that an item refers to."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, BinaryIO

from media_assets.errors import CollectedError, StoreError, TransientError
from media_assets.store.blobs import blocks
from media_assets.store.blobs.writer import PACKED_BELOW
from media_assets.store.media.item import Blob
from media_assets.store.objects.log import Log
from media_assets.store.objects.references import read_reference, reference_stamp
from media_assets.store.objects.storage import STREAM_BLOCK, Storage

if TYPE_CHECKING:
    from media_assets.store.rows.segments import Segments

_READ_AHEAD = 4 << 20
_NEARBY = 256 << 10
_PACKS_KEPT, _SEALS_KEPT = 8, 256
_MOVES_KEPT = 200_000
# An outside file must be read whole to be checked, so one that fits here is not read a second time.
_HELD_BELOW = 32 << 20
_TROUBLE = OSError, StoreError, CollectedError


class BlobReader:
    """Whatever goes wrong is a `TransientError`, and is noted in `faults` in case the caller swallows it."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.faults: dict[str, Exception] = {}
        self._windows: dict[str, tuple[int, bytes]] = {}
        self._moved: dict[str, tuple[str, int]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.storage,)

    def read(self, blob: Blob, label: str) -> bytes:
        try:  # not `_fetching`, which would cost a third as much as a small item does
            data = read_reference(blob.url, 0, blob.size + 1) if blob.url else self._range(blob, 0, blob.size)
            self._require(hashlib.sha256(data).hexdigest() == blob.sha256, blob)
        except _TROUBLE as error:
            raise self._fault(label, error) from error
        return data

    def open(self, blob: Blob, label: str) -> BinaryIO:
        if blob.size < (_HELD_BELOW if blob.url else PACKED_BELOW):
            return io.BytesIO(self.read(blob, label))
        with self._fetching(label):
            seal = self._seal(blob)
            self._require(blocks.is_sealed_as(seal, blob.sha256), blob)

        def fetch(start: int, stop: int) -> bytes:
            with self._fetching(label):
                data = self._range(blob, start, stop)
                self._require(len(data) == stop - start and blocks.is_intact(data, start, seal), blob)
                return data

        return io.BufferedReader(blocks.BlockStream(fetch, blob.size))

    def check(self, blob: Blob) -> None:
        """Read all of it, in little memory."""
        if blob.size < PACKED_BELOW:
            self.read(blob, blob.sha256)
            return
        with self.open(blob, blob.sha256) as stream, self._fetching(blob.sha256):
            self._require(hashlib.file_digest(stream, "sha256").hexdigest() == blob.sha256, blob)  # type: ignore[call-overload]

    def _seal(self, blob: Blob) -> bytes:
        if not blob.url:
            return self._range(blob, blob.size, blob.size + blocks.seal_size(blob.size))
        return _outside_seal(blob.url, blob.size, reference_stamp(blob.url))

    def _range(self, blob: Blob, start: int, stop: int) -> bytes:
        if blob.url:
            return read_reference(blob.url, start, stop)
        if start == stop:
            return b""
        read = self._packed if blob.size < PACKED_BELOW else self.storage.read
        for location, offset in self._places(blob):
            try:
                return read(location, offset + start, offset + stop)
            except FileNotFoundError:
                continue
        raise StoreError(f"{self.storage.url(location)} is missing. Restore that file from a backup.")

    def _places(self, blob: Blob) -> Iterator[tuple[str, int]]:
        """Each is asked for once the one before has proved to be gone.

        A listing's place is a hint: garbage collection moves blobs, and the index knows where to. A move that was
        remembered is a hint too, since the blob may have been collected and written anew.
        """
        tried = []
        for place in self._moved.get(blob.sha256), (blob.location, blob.offset or 0) if blob.location else None:
            if place and place not in tried:
                tried.append(place)
                yield place
                self._moved.pop(blob.sha256, None)
        from media_assets.store.rows.forks import wherever_polars_works  # Polars, which most workers never need
        from media_assets.store.rows.indexes import neighbours

        while True:
            moved = wherever_polars_works(neighbours, self._segments, blob.sha256, blob.size < PACKED_BELOW)
            self._moved = (self._moved if len(self._moved) < _MOVES_KEPT else {}) | moved
            if blob.sha256 not in moved:
                raise StoreError("garbage collection has removed its bytes. Open the set again, at a kept version.")
            yield moved[blob.sha256]
            if moved[blob.sha256] in tried:
                return
            tried.append(moved[blob.sha256])

    @cached_property
    def _segments(self) -> "Segments":
        from media_assets.store.rows.segments import Segments

        return Segments(self.storage, Log(self.storage))

    def _packed(self, location: str, start: int, stop: int) -> bytes:
        """Items are mostly read in the order they were packed, so a second read nearby fetches its neighbours too."""
        at, window = self._windows.get(location, (0, b""))
        if not at <= start < stop <= at + len(window):
            nearby = window and at <= start <= at + len(window) + _NEARBY
            at, window = start, self.storage.read(location, start, start + _READ_AHEAD if nearby else stop)
            others = [entry for entry in self._windows.items() if entry[0] != location]
            self._windows = dict([*others, (location, (at, window))][-_PACKS_KEPT:])
        return window[start - at : stop - at]

    def _require(self, intact: bool, blob: Blob) -> None:
        if intact:
            return
        if blob.url:
            raise StoreError(f"{blob.url} has changed since it was scanned. Build its source again.")
        self._windows = {}  # or a repaired file would still read as damaged
        location = self._moved.get(blob.sha256, (blob.location,))[0]
        raise StoreError(f"its bytes in {location} are damaged. Restore that file of the store from a backup.")

    @contextmanager
    def _fetching(self, label: str) -> Iterator[None]:
        try:
            yield
        except _TROUBLE as error:
            raise self._fault(label, error) from error

    def _fault(self, label: str, error: Exception) -> Exception:
        fault = self.faults[label] = TransientError(f"{label!r} cannot be read for now: {error}")
        return fault


@lru_cache(maxsize=_SEALS_KEPT)
def _outside_seal(url: str, size: int, stamp: object) -> bytes:
    """It takes a read of the whole file. A stale one is safe, since each block is checked against it."""
    sealer = blocks.Sealer()
    for start in range(0, size, STREAM_BLOCK):
        sealer.update(read_reference(url, start, start + STREAM_BLOCK))
    return sealer.seal()
