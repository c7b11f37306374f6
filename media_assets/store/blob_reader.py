"""Reading bytes back, from the store or from the outside file that an item refers to."""

import hashlib
import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from media_assets.errors import StoreError, TransientError
from media_assets.store.blobs import PACKED_BELOW
from media_assets.store.item import Blob
from media_assets.store.storage import Storage

_READ_AHEAD = 4 << 20
_NEARBY = 256 << 10
_PACKS_KEPT = 8


class BlobReader:
    """Whatever goes wrong is a `TransientError`, and is noted in `faults` in case the caller swallows it."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.faults: dict[str, TransientError] = {}
        self._windows: dict[str, tuple[int, bytes]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.storage,)

    def read(self, blob: Blob, label: str) -> bytes:
        with self._fetching(label):
            if blob.url is not None:
                with open(blob.url, "rb") as file:
                    data = file.read(blob.size + 1)
            else:
                data = self._stored(blob, 0, blob.size)
            _verify(hashlib.sha256(data).hexdigest(), blob)
            return data

    def open(self, blob: Blob, label: str) -> BinaryIO:
        if blob.size < PACKED_BELOW:
            return io.BytesIO(self.read(blob, label))
        with self._fetching(label):
            outside = None if blob.url is None else _OutsideFile(blob.url, blob)

        def read_range(start: int, stop: int) -> bytes:
            with self._fetching(label):
                return outside.read(start, stop) if outside else self._stored(blob, start, stop)

        return io.BufferedReader(_RangeStream(read_range, blob.size, outside), PACKED_BELOW)

    def _stored(self, blob: Blob, start: int, stop: int) -> bytes:
        try:
            return self._range(blob, start, stop)
        except FileNotFoundError:
            from media_assets.store.head import Repository  # Polars, which most workers never need

            return self._range(Repository(self.storage).relocate(blob), start, stop)

    def _range(self, blob: Blob, start: int, stop: int) -> bytes:
        if start == stop:
            return b""
        location, first, last = str(blob.location), (blob.offset or 0) + start, (blob.offset or 0) + stop
        if blob.size >= PACKED_BELOW:
            data = self.storage.read(location, first, last)
        else:
            data = self._packed(location, first, last)
        if len(data) != stop - start:
            raise StoreError(f"{self.storage.url(location)} is cut short. Restore that file from a backup.")
        return data

    def _packed(self, location: str, start: int, stop: int) -> bytes:
        """Items are mostly read in the order they were packed, so a second read nearby fetches its neighbours too."""
        at, window = self._windows.pop(location, (0, b""))
        if not at <= start < stop <= at + len(window):
            nearby = window and at <= start <= at + len(window) + _NEARBY
            at, window = start, self.storage.read(location, start, start + _READ_AHEAD if nearby else stop)
        self._windows = dict([*self._windows.items(), (location, (at, window))][-_PACKS_KEPT:])
        return window[start - at : stop - at]

    @contextmanager
    def _fetching(self, label: str) -> Iterator[None]:
        try:
            yield
        except (OSError, StoreError) as error:
            fault = self.faults[label] = TransientError(f"{label!r} cannot be read for now: {error}")
            raise fault from error


def _verify(sha256: str, blob: Blob) -> None:
    if sha256 != blob.sha256:
        raise StoreError(
            f"{blob.url} has changed since it was scanned. Build its source again."
            if blob.url
            else f"its bytes in {blob.location} are damaged. Restore that file of the store from a backup."
        )


class _OutsideFile:
    """A large referenced file: hashed once when opened, then watched for writes."""

    def __init__(self, url: str, blob: Blob) -> None:
        self._file, self._blob = io.FileIO(url), blob
        try:
            self._stamp = self._now()
            _verify(hashlib.file_digest(self._file, "sha256").hexdigest(), blob)
        except BaseException:
            self.close()
            raise

    def read(self, start: int, stop: int) -> bytes:
        data = os.pread(self._file.fileno(), stop - start, start)
        if self._now() != self._stamp:
            _verify("", self._blob)
        return data

    def close(self) -> None:
        self._file.close()

    def _now(self) -> tuple[int, int, int]:
        stat = os.fstat(self._file.fileno())
        return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


class _RangeStream(io.RawIOBase):
    def __init__(self, read_range: Callable[[int, int], bytes], size: int, outside: _OutsideFile | None) -> None:
        self._read_range, self._size, self._outside, self._at = read_range, size, outside, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        target = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._at, os.SEEK_END: self._size}[whence]
        if target < 0:
            raise OSError("cannot seek before the start of an item")
        self._at = target
        return target

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._take(1 << 30), b""))

    def close(self) -> None:
        if self._outside:
            self._outside.close()
        super().close()

    def _take(self, most: int) -> bytes:
        data = self._read_range(min(self._at, self._size), min(self._at + most, self._size))
        self._at += len(data)
        return data
