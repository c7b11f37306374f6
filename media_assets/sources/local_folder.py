"""Listing a local folder, and reading its files without being fooled by one that is changing."""

import errno
import hashlib
import heapq
import os
import stat
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from media_assets.compute.job import Job
from media_assets.errors import SourceError
from media_assets.store.blobs import PACKED_BELOW, BlobWriter
from media_assets.store.item import Blob
from media_assets.store.mime import HEAD_BYTES, sniff
from media_assets.store.names import path_fault
from media_assets.store.storage import Storage

if TYPE_CHECKING:
    from media_assets.sources.selection import Selection

UNREADABLE, CHANGING = "unreadable", "changing"
_FINE_TICK_S, _COARSE_TICK_S = 0.02, 2.0


class Problem(NamedTuple):
    error: str
    cause: str


@dataclass
class Scan:
    """A stamp changes whenever its file does. What is at or under a path in `problems` is unknown, not deleted."""

    paths: list[str] = field(default_factory=list)
    stamps: list[str] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    problems: dict[str, Problem] = field(default_factory=dict)
    readable_at: float = 0.0
    """The monotonic time from which the files may be read."""


def _stamp(status: os.stat_result) -> str:
    # A program can put the size and mtime back, but not the ctime.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def scan_folder(owner: str, root: str, selection: "Selection", store: str, settle: float) -> Scan:
    scan, newest = Scan(), 0
    visited = {_identity(os.stat(store))} if os.path.isdir(store) else set()
    # Real folders come before links, and each is listed once, so loops end and the result does not depend on order.
    folders = [(False, "")]
    while folders:
        _, prefix = heapq.heappop(folders)
        try:
            if (identity := _identity(os.stat(f"{root}/{prefix}"))) in visited:
                continue
            visited.add(identity)
            with os.scandir(f"{root}/{prefix}") as listing:
                entries = list(listing)
        except OSError as error:
            if not prefix:
                raise SourceError(
                    f"{owner}: the folder {root} cannot be read: {error.strerror}. Nothing was changed. "
                    "Check the path, the mount and the permissions."
                ) from error
            scan.problems[_printable(prefix)] = _unreadable(error)
            continue
        for entry in entries:
            path = prefix + entry.name
            if selection.skips(path, entry.name):
                continue
            try:
                status = entry.stat()
            except OSError as error:
                if not (isinstance(error, FileNotFoundError) or error.errno == errno.ELOOP):
                    scan.problems[_printable(path)] = _unreadable(error)
                continue
            if stat.S_ISDIR(status.st_mode):
                heapq.heappush(folders, (entry.is_symlink(), f"{path}/"))
            elif stat.S_ISREG(status.st_mode) and selection.includes(path):
                if (len(path) > 256 or not path.isascii()) and (fault := path_fault(path)):
                    scan.problems[_printable(path)] = Problem(
                        f"Its path cannot be used: {fault}. Rename it.", UNREADABLE
                    )
                    continue
                scan.paths.append(path)
                scan.stamps.append(_stamp(status))
                scan.sizes.append(status.st_size)
                if status.st_ctime_ns > newest:
                    newest = status.st_ctime_ns
    scan.readable_at = time.monotonic() + _pause(newest, settle)
    return scan


def _pause(newest_ns: int, settle: float) -> float:
    """After a tick of the file system's clock, any write changes the stamp. A longer wait catches slow writers."""
    tick = _COARSE_TICK_S if newest_ns % 10**9 == 0 else _FINE_TICK_S
    age = max(0.0, time.time() - newest_ns / 1e9)
    return max(_FINE_TICK_S, max(tick, settle) - age)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _unreadable(error: OSError) -> Problem:
    return Problem(f"It cannot be read: {error.strerror}. Check its permissions, or exclude it.", UNREADABLE)


_STILL_CHANGING = Problem("It is still changing, and is left for the next scan.", CHANGING)


class ReadFiles(Job):
    """Takes a path, its stamp, its size, and its hash if the store may hold it. Gives a mime type and a blob."""

    def __init__(self, root: str, storage: Storage, copy: bool) -> None:
        self._root, self._storage, self._copy = root, storage, copy

    def start(self) -> None:
        self._writer = BlobWriter(self._storage)

    def flush(self) -> None:
        self._writer.flush()

    def run(self, task: tuple[str, str, int, str | None]) -> tuple[Any, ...]:
        path, stamp, size, held = task
        url = f"{self._root}/{path}"
        try:
            descriptor = os.open(url, os.O_RDONLY | os.O_NONBLOCK)
            try:
                read = self._small if size < PACKED_BELOW else self._large
                found = read(descriptor, stamp, size, held)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            return _STILL_CHANGING
        except OSError as error:
            return _unreadable(error)
        if found is None:
            return _STILL_CHANGING
        head, blob = found
        return sniff(head[:HEAD_BYTES], path), *blob[:4], None if self._copy else url

    def _small(self, descriptor: int, stamp: str, size: int, held: str | None) -> tuple[bytes, Blob] | None:
        data = os.read(descriptor, size + 1)
        while len(data) < size and (more := os.read(descriptor, size)):
            data += more
        if _stamp(os.fstat(descriptor)) != stamp:
            return None
        sha256 = hashlib.sha256(data).hexdigest()
        return data, self._writer.add(data, sha256) if self._copy and sha256 != held else Blob(sha256, len(data))

    def _large(self, descriptor: int, stamp: str, size: int, held: str | None) -> tuple[bytes, Blob] | None:
        if _stamp(os.fstat(descriptor)) != stamp:
            return None
        with open(descriptor, "rb", closefd=False) as file:
            head, blob = os.pread(descriptor, HEAD_BYTES, 0), None
            if held or not self._copy:
                blob = Blob(hashlib.file_digest(file, "sha256").hexdigest(), size)
            if blob is None or (self._copy and blob.sha256 != held):
                file.seek(0)
                blob, _ = self._writer.add_stream(file)
        return (head, blob) if _stamp(os.fstat(descriptor)) == stamp else None
