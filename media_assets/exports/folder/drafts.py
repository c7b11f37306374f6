"""The hidden names under which files and new folders are written, until their bytes are on the disk."""

import hashlib
import os
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress


def draft_of(file: str, path: str) -> str:
    """Always the same name, so that the next build clears away what a crash left.

    It stands for the whole path, since `Trip/a` and `trip/a` may lie in one folder.
    """
    return f"{file.rpartition('/')[0]}/.{hashlib.sha256(path.encode()).hexdigest()[:16]}.part"


class FolderDrafts:
    """A folder that does not exist yet is filled as a draft and renamed once, which saves a rename for each file."""

    def __init__(self, root: str, is_allowed: Callable[[], bool]) -> None:
        self._root, self._is_allowed, self._lock = root, is_allowed, threading.RLock()
        self._drafts: dict[str, str | None] = {root: None}
        self._outermost: dict[str, str] = {}

    def of(self, folder: str) -> str | None:
        """None if the folder exists. Asking also clears away the draft that a crash left."""
        if folder not in self._drafts:
            with self._lock:
                if folder not in self._drafts:
                    self._drafts[folder] = self._choose(folder)
        return self._drafts[folder]

    def _choose(self, folder: str) -> str | None:
        parent, _, name = folder.rpartition("/")
        if above := self.of(parent):
            return f"{above}/{name}"
        shutil.rmtree(draft := draft_of(folder, f"{folder.removeprefix(self._root)}/"), ignore_errors=True)
        if os.path.lexists(folder) or os.path.lexists(draft) or not self._is_allowed():
            return None
        return self._outermost.setdefault(folder, draft)

    def publish(self) -> set[str]:
        """The folders that now have their names. The files of the others are to be renamed one by one."""
        named = set[str]()
        for folder in self._drafts:  # parents come first
            if folder.rpartition("/")[0] in named:
                named.add(folder)
            elif folder in self._outermost and not os.path.lexists(folder):
                with suppress(OSError):
                    os.replace(self._outermost[folder], folder)
                    named.add(folder)
        return named

    def clear(self) -> None:
        for draft in self._outermost.values():
            shutil.rmtree(draft, ignore_errors=True)
        self._drafts, self._outermost = {self._root: None}, {}
