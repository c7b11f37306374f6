"""Keeping a watcher and the builds on its machine from paying for the same calls. No commit's safety rests on it."""

import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import platformdirs

from media_assets.store.head import Head


@contextmanager
def turn(head: Head, name: str, *, alone: bool) -> Iterator[bool]:
    """Says whether it may have waited for whoever builds a set `alone`. The lock is on a file, so a kill frees it."""
    key = hashlib.sha256(f"{head.repository.storage.root}\0{head.branch}\0{name}".encode()).hexdigest()
    folder = platformdirs.user_cache_path("media-assets") / "locks"
    with ExitStack() as stack:
        file = None
        with suppress(OSError):  # only a watcher makes the file
            if alone:
                folder.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(open(folder / key, "a" if alone else "r"))
            fcntl.flock(file, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield file is not None
