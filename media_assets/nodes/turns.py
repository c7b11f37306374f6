"""Keeping the builds on one machine from paying for the same calls. No commit's safety rests on it."""

import fcntl
import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from weakref import WeakValueDictionary

import platformdirs

from media_assets.store.head import Head

_between_threads: "WeakValueDictionary[Path, threading.RLock]" = WeakValueDictionary()
_ONE_LOOKUP = threading.Lock()


def lock_file(head: Head, name: str) -> Path:
    key = hashlib.sha256(ascii((head.repository.storage.root, head.branch, name)).encode()).hexdigest()
    return platformdirs.user_cache_path("media-assets") / "locks" / key


@contextmanager
def turn(head: Head, name: str, say: Callable[[str], object]) -> Iterator[None]:
    """Waits for whoever else builds that node. The lock is on a file, so a kill frees it."""
    path = lock_file(head, name)
    waiting = cache(lambda: say(f"{name}: waiting for another build of it on this machine."))
    with _ONE_LOOKUP:
        ours = _between_threads.setdefault(path, threading.RLock())
    with ExitStack() as stack:
        if not ours.acquire(blocking=False):
            waiting()
            ours.acquire()
        stack.callback(ours.release)
        with suppress(OSError):  # without a cache folder, or without locks in it, builds race
            stack.enter_context(_locked(path, waiting))
        yield


@contextmanager
def _locked(path: Path, waiting: Callable[[], object]) -> Iterator[None]:
    """With `lockf`, since a process that the user's function forks would inherit a `flock` and outlive a kill."""
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with path.open("a") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                waiting()
                fcntl.lockf(file, fcntl.LOCK_EX)
            if os.fstat(file.fileno()).st_nlink:  # else its last holder has removed it
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return
