"""What a watcher on this machine has taken on. It holds a lock on a file for each, so a kill gives them all up."""

import fcntl
from contextlib import suppress
from typing import IO

from media_assets.nodes.turns import lock_file
from media_assets.store.head import Head

BRANCH = ""
"""In place of a node's name: there is a watcher, whichever nodes it builds just now."""


class Watched:
    def __init__(self, head: Head) -> None:
        self._head, self._files = head, dict[str, IO[str]]()

    def add(self, name: str) -> None:
        if name not in self._files:
            with suppress(OSError):  # the sensor then launches runs that find little to do
                (path := lock_file(self._head, f"watched {name}")).parent.mkdir(parents=True, exist_ok=True)
                self._files[name] = path.open("a")
                fcntl.flock(self._files[name], fcntl.LOCK_SH)

    def discard(self, name: str) -> None:
        if file := self._files.pop(name, None):
            with file, suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough after a fork

    def close(self) -> None:
        for name in list(self._files):
            self.discard(name)


def is_watched(head: Head, name: str) -> bool:
    try:
        with lock_file(head, f"watched {name}").open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
