"""Reading samples' bytes from open files: a local store's own, or the cache of one on S3."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import Any

import numpy as np

from media_assets.errors import MediaAssetsError, StoreError
from media_assets.store.datasets.places import Places, locate
from media_assets.store.datasets.samples import Numbers, Samples
from media_assets.store.head import Repository
from media_assets.store.media.item import Blob
from media_assets.store.objects.cache import DiskCache
from media_assets.store.objects.references import read_reference
from media_assets.store.objects.storage import IN_FLIGHT
from media_assets.store.rows.forks import wherever_polars_works

_OPEN_FILES = 64
_IN_FLIGHT_BYTES = 128 << 20
_S3 = "s3://"


class _File:
    """Closed once nothing refers to it, so never under a thread that reads it. It begins at `start` of its object."""

    descriptor = -1

    def __init__(self, path: str | os.PathLike[str], start: int) -> None:
        self.descriptor, self.start = os.open(path, os.O_RDONLY | os.O_NONBLOCK), start

    def __del__(self, close: Any = os.close) -> None:
        if self.descriptor >= 0:
            close(self.descriptor)


class SampleReader:
    def __init__(self, repository: Repository, samples: Samples, places: Places) -> None:
        self._repository, self.samples, self.places = repository, samples, places
        self._cache, self._open = DiskCache(repository.storage.root), lru_cache(_OPEN_FILES)(self._opened)

    @cached_property
    def is_remote(self) -> bool:
        return self._repository.storage.root.startswith(_S3) or _S3.encode() in self.samples.urls.data

    @cached_property
    def fits_in_cache(self) -> bool:
        return bool((self.places.stops - self.places.starts).sum() <= self._cache.limit // 2)

    @cached_property
    def in_flight(self) -> int:
        """How many extents to read ahead at once. Each is held in memory, so small ones get more threads."""
        largest = int((self.places.stops - self.places.starts).max(initial=1))
        return min(max(_IN_FLIGHT_BYTES // largest, 2), IN_FLIGHT)

    def followed(self) -> "SampleReader":
        """This reader, or after a collection one that knows where the bytes have gone."""
        if self._repository.log.latest().collections == self.places.collections:
            return self
        places = wherever_polars_works(locate, self._repository, self.samples)
        return SampleReader(self._repository, self.samples, places)

    def extents(self, numbers: Numbers) -> list[int]:
        """Those that are worth reading ahead for these samples, in the order in which they are needed."""
        if not self.is_remote:  # an outside file on disk is read in one go anyway
            numbers = numbers[self.samples.urls.bounds[numbers] == self.samples.urls.bounds[numbers + 1]]
        return list(dict.fromkeys(self.places.extents[numbers].tolist()))

    def read_ahead(self, extent: int) -> None:
        """Whatever goes wrong here is met again, and reported, by the sample that it concerns."""
        name, url, start, stop = self._extent(extent)
        with suppress(OSError, MediaAssetsError):
            if url.startswith(_S3):
                self._cache.fill(f"{url} {start} {stop}", stop - start, lambda: self._download(name, start, stop))
            elif name.startswith("packs/") and sys.platform == "linux":
                with open(url, "rb") as file, open(os.devnull, "wb") as nowhere:
                    # This gets it from a slow disk in order, and copies nothing if it is in memory already.
                    os.sendfile(nowhere.fileno(), file.fileno(), start, stop - start)

    def read(self, numbers: Numbers) -> Iterator[dict[str, Any] | None]:
        """None for each sample that no file at hand holds intact."""
        samples, places, opened = self.samples, self.places, self._open
        for path, expected, size, extent, offset, columns in zip(
            samples.paths.take(numbers),
            samples.hashes.take(numbers),
            samples.sizes[numbers].tolist(),
            places.extents[numbers].tolist(),
            places.offsets[numbers].tolist(),
            samples.columns(numbers),
            strict=True,
        ):
            try:
                file = opened(extent)
                data = os.pread(file.descriptor, size, offset - file.start)
            except OSError:
                yield None
            else:
                is_intact = sha256(data).hexdigest() == expected.decode()
                yield {"path": path.decode(), "data": data, **columns} if is_intact else None

    def fetch(self, number: int) -> dict[str, Any]:
        """One sample, from the store itself. If it cannot be read, the error has its path."""
        samples, numbers = self.samples, np.array([number])
        path, expected, url = (each.take(numbers)[0].decode() for each in (samples.paths, samples.hashes, samples.urls))
        location = self._extent(self.places.extents[number])[0]
        blob = Blob(expected, int(samples.sizes[number]), location, int(self.places.offsets[number]), url or None)
        return {"path": path, "data": self._repository.blobs.read(blob, path), **next(iter(samples.columns(numbers)))}

    def _download(self, name: str, start: int, stop: int) -> bytes:
        try:
            return (read_reference if name.startswith(_S3) else self._repository.storage.read)(name, start, stop)
        except OSError as error:  # which is no fault of the cache
            raise StoreError(str(error)) from error

    def _extent(self, extent: int) -> tuple[str, str, int, int]:
        name = self.places.objects.take(np.array([extent]))[0].decode()
        url = name if name.startswith(("/", _S3)) else self._repository.storage.url(name)
        return name, url, int(self.places.starts[extent]), int(self.places.stops[extent])

    def _opened(self, extent: int) -> _File:
        _, url, start, stop = self._extent(extent)
        return _File(self._cache.file(f"{url} {start} {stop}"), start) if url.startswith(_S3) else _File(url, 0)
