"""Reading local files without being fooled by one that is changing. Workers import it."""

import hashlib
import os
import resource
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from media_assets.compute.job import Job
from media_assets.failures import UNREADABLE, Failure
from media_assets.sources.fetch.origin import STILL_CHANGING, Fetched, Keeping
from media_assets.store.blobs.writer import PACKED_BELOW, BlobWriter
from media_assets.store.media.item import Blob
from media_assets.store.media.mime import HEAD_BYTES, sniff
from media_assets.store.objects.storage import Storage

SETTLE_S = 0.25
_FINE_TICK_S, _COARSE_TICK_S = 0.02, 2.0
_AHEAD_FILES = 64
_CACHED_COPY_BYTES = 4 << 30  # a larger copy is a fifth slower if it fills the page cache, and crowds out its source

_Task = tuple[str, str, int, str | None]
"""A file's full path, its stamp, its size, and its hash if the store may hold it."""


def stamp_of(status: os.stat_result) -> int:
    # A program can put the size and mtime back, but not the ctime. Numbers hash alike in every process.
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))


def readable_at(newest_ctime_ns: int, settle: float) -> float:
    """After a tick of the file system's clock, any write changes the stamp. A longer wait catches slow writers."""
    tick = _COARSE_TICK_S if newest_ctime_ns % 10**9 == 0 else _FINE_TICK_S
    age = max(0.0, time.time() - newest_ctime_ns / 1e9)
    return time.monotonic() + max(_FINE_TICK_S, max(tick, settle) - age)


def unreadable(error: OSError) -> Failure:
    return Failure(f"It cannot be read: {error.strerror}. Check it and its permissions, or leave it out.", UNREADABLE)


def _blocks_read() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock


def _ask_for(file: str) -> None:
    with suppress(OSError):  # reading it will say why
        descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
        try:
            os.posix_fadvise(descriptor, 0, PACKED_BELOW, os.POSIX_FADV_WILLNEED)
        finally:
            os.close(descriptor)


class ReadFiles(Job):
    def __init__(self, storage: Storage, keeping: Keeping, total_bytes: int) -> None:
        self._storage, (self._copy, self._sha1) = storage, keeping
        self._cached = total_bytes < _CACHED_COPY_BYTES

    def start(self) -> None:
        self._writer = BlobWriter(self._storage, cached=self._cached)

    def flush(self) -> None:
        self._writer.flush()

    def ahead(self, tasks: Sequence[_Task]) -> Iterator[_Task]:
        """While files come from the disk and not its cache, ask for many at once: with one at a time it idles."""
        blocks = _blocks_read()
        for start in range(0, len(tasks), _AHEAD_FILES):
            group = tasks[start : start + _AHEAD_FILES]
            before, blocks = blocks, _blocks_read()
            if blocks > before and sys.platform == "linux":
                for file, *_ in group:
                    _ask_for(file)
            yield from group

    def run(self, task: _Task) -> Fetched | Failure:
        file, stamp, size, held = task
        try:
            descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
            try:
                read = self._small if size < PACKED_BELOW else self._large
                found = read(descriptor, int(stamp), size, held)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            return STILL_CHANGING
        except OSError as error:
            return unreadable(error)
        if found is None:
            return STILL_CHANGING
        head, sha1, (sha256, size, location, offset, _) = found
        return stamp, sniff(head[:HEAD_BYTES], file), sha1, sha256, size, location, offset, None if self._copy else file

    def _small(self, descriptor: int, stamp: int, size: int, held: str | None) -> tuple[bytes, str | None, Blob] | None:
        data = os.read(descriptor, size + 1)
        while len(data) < size and (more := os.read(descriptor, size)):
            data += more
        if stamp_of(os.fstat(descriptor)) != stamp:
            return None
        sha256 = hashlib.sha256(data).hexdigest()
        blob = self._writer.add(data, sha256) if self._copy and sha256 != held else Blob(sha256, len(data))
        return data, hashlib.sha1(data).hexdigest() if self._sha1 else None, blob

    def _large(self, descriptor: int, stamp: int, size: int, held: str | None) -> tuple[bytes, str | None, Blob] | None:
        if stamp_of(os.fstat(descriptor)) != stamp:
            return None
        with open(descriptor, "rb", closefd=False) as file:
            head, blob = os.pread(descriptor, HEAD_BYTES, 0), None
            sha1 = hashlib.file_digest(file, "sha1").hexdigest() if self._sha1 else None
            if held or not self._copy:
                file.seek(0)
                blob = Blob(hashlib.file_digest(file, "sha256").hexdigest(), size)
            if blob is None or (self._copy and blob.sha256 != held):
                file.seek(0)
                blob, _ = self._writer.add_stream(file, size)
        return (head, sha1, blob) if stamp_of(os.fstat(descriptor)) == stamp else None
