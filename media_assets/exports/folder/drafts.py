"""The hidden files in which a local export writes bytes before it gives them their names. Workers import it."""

import errno
import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from media_assets.compute.job import Job
from media_assets.errors import TransientError
from media_assets.exports.folder import file_systems
from media_assets.store.media.item import Handle, Item, Opener

_ABSENT = errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


def draft_of(file: str, path: str) -> str:
    """Always the same name, so that the next build clears away what a crash left.

    It stands for the whole path, since `Trip/a` and `trip/a` may lie in one folder.
    """
    return f"{file.rpartition('/')[0]}/.{hashlib.sha256(path.encode()).hexdigest()[:16]}.part"


def create(file: str, blocks: Iterable[bytes]) -> None:
    """By descriptor: a file object costs half as much again as a small file does."""
    try:
        descriptor = os.open(file, _NEW_FILE, 0o666)
    except (FileNotFoundError, FileExistsError):
        os.makedirs(os.path.dirname(file), exist_ok=True)
        remove(file)
        descriptor = os.open(file, _NEW_FILE, 0o666)
    try:
        for block in blocks:
            while block:
                block = block[os.write(descriptor, block) :]
    finally:
        os.close(descriptor)


def remove(file: str) -> None:
    with unless_absent():
        os.unlink(file)


@contextmanager
def unless_absent() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _ABSENT:
            raise


class SmallFiles(Job):
    """Given an item, it writes the draft. Given a path and whether that is new, it names the draft.

    It only says whether that worked. What did not is done again by the destination, which tells why.
    """

    def __init__(self, root: str, opener: Opener, lock: int) -> None:
        self._root, self._opener, self._lock = root, opener, lock

    @property
    def descriptors(self) -> tuple[int, ...]:
        return (self._lock,)  # after a kill, the next build must wait for the workers too

    def run(self, task: Handle | tuple[str, bool]) -> bool:
        draft = draft_of(file := f"{self._root}/{task[0]}", task[0])
        try:
            if len(task) != 2:
                create(draft, [Item(task, self._opener).read()])
            elif task[1]:
                return file_systems.rename_if_free(draft, file)
            else:
                os.replace(draft, file)
        except (OSError, TransientError):
            return False
        return True
