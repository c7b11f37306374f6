"""Listing a local folder."""

import errno
import heapq
import os
import stat
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from media_assets.errors import SourceError
from media_assets.sources.fetch.local_files import readable_at, stamp_of, unreadable
from media_assets.sources.fetch.origin import Keeping, Scan, unusable_path
from media_assets.sources.fetch.reading import LocalReader, Reader
from media_assets.sources.folder.feedback import GALLERY_MARK
from media_assets.sources.folder.selection import Selection, has_clutter
from media_assets.sources.places import is_within
from media_assets.store.names import path_fault
from media_assets.store.objects.storage import Storage

_NAMES_TRIED = 16


@dataclass(frozen=True)
class LocalFolder:
    owner: str
    root: str
    selection: Selection
    settle: float
    exports: Collection[str] = ()
    """Real paths of folders that are left out like the store, by whatever link they are reached."""

    @property
    def identity(self) -> str:
        return self.root

    def reader(self, storage: Storage, keeping: Keeping, scan: Scan) -> Reader:
        return LocalReader(self.owner, storage, keeping, scan.readable_at)

    def scan(self, store: str, *, first: bool) -> Scan:
        scan, newest = Scan(), 0
        root = os.path.realpath(self.root)
        own = self._own(store)
        visited = {_identity(os.stat(folder)) for folder in own}
        barred = [folder for folder in own if not is_within(root, folder)]
        # Real folders come before links, and each is listed once, so loops end and order does not matter.
        # But if `include` took nothing from a folder, it may name it through a link.
        chances = 1 if self.selection.includes is None else _NAMES_TRIED
        tries = Counter[tuple[int, int]]()
        folders = [(False, "")]
        while folders:
            _, prefix = heapq.heappop(folders)
            try:
                descriptor = os.open(f"{self.root}/{prefix}", os.O_RDONLY | os.O_DIRECTORY)
                try:
                    identity, taken = _identity(os.fstat(descriptor)), len(scan.paths)
                    if identity not in visited and not (tries[identity] and self._is_loop(prefix, identity)):
                        newest = max(newest, self._list(descriptor, prefix, scan, folders, barred))
                        tries[identity] += 1
                        if len(scan.paths) > taken or tries[identity] == chances:
                            visited.add(identity)
                finally:
                    os.close(descriptor)
            except OSError as error:
                if not prefix:
                    raise SourceError(
                        f"{self.owner}: the folder {self.root} cannot be read: {error.strerror}. Nothing was changed. "
                        "Check the path, the mount and the permissions."
                    ) from error
                scan.failures[_printable(prefix)] = unreadable(error)
        scan.readable_at = readable_at(newest, self.settle)
        return scan

    def look_at(self, paths: Iterable[str], store: str) -> tuple[Scan, list[str] | None]:
        """The plain files at or under some paths, and the paths that may have lost files: None if it cannot tell."""
        scan, newest, is_unsure, emptier = Scan(), 0, False, list[str]()
        root = os.path.realpath(self.root)
        barred = [folder for folder in self._own(store) if not is_within(root, folder)]
        known = set(queue := list(paths))
        for path in queue:
            file, folders = f"{root}/{path}", PurePosixPath(path).parents[:-1]
            if self.selection.leaves_out(path) or any(is_within(file, folder) for folder in barred):
                continue
            try:
                status = os.lstat(file)
                if any(os.path.lexists(f"{root}/{folder}/{GALLERY_MARK}") for folder in folders):
                    continue
                if os.path.realpath(file) != file or path_fault(path):
                    is_unsure = True
                elif stat.S_ISDIR(status.st_mode):
                    queue += (inner := {f"{path}/{name}" for name in os.listdir(file)} - known)
                    known |= inner
                    emptier.append(path)  # it may have taken another's place
                elif stat.S_ISREG(status.st_mode) and self.selection.selects(path):
                    scan.paths.append(path)
                    scan.stamps.append(stamp_of(status))
                    scan.sizes.append(status.st_size)
                    newest = max(newest, status.st_ctime_ns)
            except (FileNotFoundError, NotADirectoryError):
                emptier.append(path)
            except OSError:
                is_unsure = True
        scan.readable_at = readable_at(newest, self.settle)
        return scan, None if is_unsure or any(map(path_fault, emptier)) else emptier

    def _own(self, store: str) -> list[str]:
        root = os.path.realpath(self.root)
        return [each for each in (os.path.realpath(store), *self.exports) if each != root and os.path.isdir(each)]

    def _is_loop(self, prefix: str, identity: tuple[int, int]) -> bool:
        return any(_identity(os.stat(f"{self.root}/{parent}")) == identity for parent in PurePosixPath(prefix).parents)

    def _list(
        self, descriptor: int, prefix: str, scan: Scan, folders: list[tuple[bool, str]], barred: list[str]
    ) -> int:
        """Add one folder's entries, and return the newest ctime among its files. No link into `barred` counts."""
        newest, includes = 0, self.selection.includes
        names = os.listdir(descriptor)  # by descriptor, so that the kernel does not walk each file's path
        if prefix and GALLERY_MARK in names:
            return newest
        if prefix and all(map(has_clutter, names)):
            scan.empty_folders.append(_printable(prefix))
        for name in self.selection.kept(prefix, names):
            path, is_link = prefix + name, False
            try:
                status = os.lstat(name, dir_fd=descriptor)
                if is_link := stat.S_ISLNK(status.st_mode):
                    if _leads_into(f"{self.root}/{path}", barred):
                        continue
                    status = os.stat(name, dir_fd=descriptor)
            except FileNotFoundError:
                if is_link:
                    scan.broken_links.append(_printable(path))
                continue
            except OSError as error:
                if error.errno != errno.ELOOP:
                    scan.failures[_printable(path)] = unreadable(error)
                continue
            if not stat.S_ISREG(status.st_mode):
                if stat.S_ISDIR(status.st_mode):
                    heapq.heappush(folders, (is_link, f"{path}/"))
            elif includes is None or includes(path):
                if (len(path) > 256 or not path.isascii()) and (fault := path_fault(path)):
                    scan.failures[_printable(path)] = unusable_path(fault)
                    continue
                scan.paths.append(path)
                scan.stamps.append(stamp_of(status))
                scan.sizes.append(status.st_size)
                if status.st_ctime_ns > newest:
                    newest = status.st_ctime_ns
        return newest


def _leads_into(link: str, folders: list[str]) -> bool:
    target = os.path.realpath(link)
    return any(is_within(target, folder) for folder in folders)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
