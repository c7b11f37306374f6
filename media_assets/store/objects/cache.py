"""Ranges of objects on S3, kept on disk for all processes of one user. What was used longest ago goes first."""

import fcntl
import hashlib
import os
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from media_assets.limits import CACHE

_TRIMS = 64
"""How often it is trimmed while it fills once, since that lists every file."""


class DiskCache:
    """It is only a shortcut: whoever reads a file checks the bytes, and does without it if it has gone."""

    def __init__(self, store: str) -> None:
        self.limit, self._room = CACHE.value, 0
        self._root = platformdirs.user_cache_path("media-assets") / "datasets"
        self._folder = self._root / _digest(store)

    def file(self, name: str) -> Path:
        return self._folder / _digest(name)

    def fill(self, name: str, size: int, fetch: Callable[[], bytes]) -> None:
        try:
            if (file := self.file(name)).exists():
                os.utime(file)
            elif size <= self.limit // 2:
                self._write(file, size, fetch)
        except FileNotFoundError:
            pass  # another process has finished, trimmed or cleared it
        except OSError as error:
            remedy = "Make room there, or point XDG_CACHE_HOME elsewhere"
            warnings.warn(f"Reading is slow, as {self._root} cannot be used: {error.strerror}. {remedy}.", stacklevel=1)

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _write(self, file: Path, size: int, fetch: Callable[[], bytes]) -> None:
        """Of several processes that want one range, one fetches it and the others wait."""
        self._root.mkdir(0o700, parents=True, exist_ok=True)
        self._folder.mkdir(exist_ok=True)
        draft = file.with_suffix(".part")
        try:
            with _locked(self._root):
                if not draft.exists() and not file.exists():
                    self._make_room(size)
                    draft.touch()
                    os.truncate(draft, size)  # so that it counts from now on
            with _locked(draft):
                if not file.exists():
                    with open(draft, "r+b") as stream:
                        stream.write(fetch())
                    draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)

    def _make_room(self, size: int) -> None:
        if size > self._room:
            self._room = max(size, self.limit // _TRIMS)
            self._trim(self.limit - self._room)
        self._room -= size

    def _trim(self, size: int) -> None:
        files = []
        for file in self._root.glob("*/*"):
            with suppress(FileNotFoundError):
                status = file.stat()
                files.append((status.st_mtime_ns, status.st_size, file))
        for _, taken, file in sorted(files, reverse=True):
            if (size := size - taken) < 0:
                file.unlink(missing_ok=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with suppress(OSError):  # network mounts may refuse, which only risks fetching twice
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing would not do, if a child was forked meanwhile
        os.close(descriptor)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
