"""Where an export writes: a local folder or a bucket. A file appears whole or not at all."""

import errno
import fcntl
import hashlib
import os
import shutil
import stat
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property, partial, wraps
from itertools import chain, compress, takewhile
from pathlib import PurePosixPath
from typing import Any, Concatenate, ParamSpec, TypeVar

import polars as pl

from media_assets.compute.frame_tasks import FrameTasks
from media_assets.compute.pool import Finished, WorkerPool, available_cores
from media_assets.errors import BuildError
from media_assets.exports.folder import file_systems
from media_assets.exports.folder.drafts import SmallFiles, create, draft_of, remove, unless_absent
from media_assets.exports.folder.files import Files, among
from media_assets.failures import FOREIGN, INVALID, MISSING, TRANSIENT, Failure
from media_assets.sources.fetch.attempts import each
from media_assets.sources.fetch.downloads import FetchError
from media_assets.sources.fetch.s3 import S3
from media_assets.sources.places import bucket_and_key, is_within
from media_assets.store.media.item import Item
from media_assets.store.names import path_fault
from media_assets.store.objects.storage import sync_to_disk
from media_assets.store.objects.uploads import Upload
from media_assets.store.rows.keys import KEY

RECORD_PREFIX = ".media-assets-export-"
_SMALL_BELOW = 64 << 10  # larger drafts would fill the disk, and a crash would waste them
_SYNCED_WHOLE_FROM = 64  # fewer files do not make up for waiting for what other programs have written
_BLOCK = 1 << 20
_WORTH_WORKERS_FILES, _MOST_WORKERS = 5_000, 8
_P = ParamSpec("_P")
_R = TypeVar("_R")


class Destination(ABC):
    """One file's trouble is a `FetchError`."""

    @abstractmethod
    def opened(self) -> AbstractContextManager[None]:
        """Around one build. It fails, with one message, if nothing could be written."""

    @abstractmethod
    def sha256(self, path: str) -> str | None:
        """Of what is there: None for nothing, and `FOREIGN` for what no export can have written."""

    @abstractmethod
    def write(self, files: Files, taken: Container[str], failures: dict[str, Failure]) -> None:
        """It replaces what is at the `taken` paths. The others were free a moment ago."""

    @abstractmethod
    def delete(self, path: str) -> None: ...

    @abstractmethod
    def paths(self) -> list[str]:
        """Of all the files there that an export may have written."""

    @abstractmethod
    def records(self) -> list[str]:
        """The names of all exports' records."""

    @abstractmethod
    def load(self, record: str) -> bytes:
        """Empty if there is no such record."""

    @abstractmethod
    def save(self, record: str, data: bytes) -> None:
        """Durably. An empty record is removed."""

    def hashes(self, paths: list[str], failures: dict[str, Failure]) -> dict[str, str | None]:
        return each(self.sha256, paths, failures)

    def drop_draft(self, path: str) -> None:
        """What a write that failed or was killed left behind."""
        return

    def sync(self) -> None:
        """Make the writes and deletions so far outlast a power cut."""
        return


class BucketDestination(Destination):
    """Each object carries its hash as metadata, which anyone else's upload replaces."""

    def __init__(self, owner: str, root: str, options: Mapping[str, Any]) -> None:
        self._owner, self._root, self._s3 = owner, root, S3(owner, options)
        self._prefix = bucket_and_key(f"{root}/")[1]

    def opened(self) -> AbstractContextManager[None]:
        next(self._s3.pages(self._root, MaxKeys=1))  # a HEAD cannot tell a missing bucket from a missing key
        return nullcontext()

    def sha256(self, path: str) -> str | None:
        found = self._s3.head(f"{self._root}/{path}")
        if found is None:
            return None
        return next((str(value) for name, value in found["Metadata"].items() if name.lower() == "sha256"), FOREIGN)

    def write(self, files: Files, taken: Container[str], failures: dict[str, Failure]) -> None:
        items = files.items()
        each(lambda path: self._upload(path, items[path]), items, failures)

    def _upload(self, path: str, item: Item) -> None:
        call = partial(self._s3.call, url=f"{self._root}/{path}")
        upload = Upload(call, item.size, ContentType=item.mime, Metadata={"sha256": item.sha256})
        try:
            with item.open() as stream:
                shutil.copyfileobj(stream, upload)
            upload.finish()
        finally:
            with suppress(Exception):
                upload.close()

    def delete(self, path: str) -> None:
        self._s3.call("delete_object", f"{self._root}/{path}")

    def paths(self) -> list[str]:
        return list(self._listed())

    def records(self) -> list[str]:
        return list(takewhile(is_record, self._listed(StartAfter=self._prefix + RECORD_PREFIX)))

    def load(self, record: str) -> bytes:
        with _keeping_record(self._owner):
            try:
                with self._s3.open(f"{self._root}/{record}") as (_, _, blocks):
                    return b"".join(blocks)
            except FetchError as refusal:
                if refusal.failure.cause != MISSING:
                    raise
        return b""

    def save(self, record: str, data: bytes) -> None:
        with _keeping_record(self._owner):
            if data:
                self._s3.call("put_object", f"{self._root}/{record}", Body=data)
            else:
                self.delete(record)

    def _listed(self, **arguments: Any) -> Iterator[str]:
        objects = chain.from_iterable(self._s3.pages(self._root, **arguments))
        return (found["Key"].removeprefix(self._prefix) for found in objects)


def _refusing(
    act: Callable[Concatenate["LocalDestination", str, _P], _R],
) -> Callable[Concatenate["LocalDestination", str, _P], _R]:
    """Makes the system's errors those of one file. A context manager would cost as much as a system call."""

    @wraps(act)
    def call(destination: "LocalDestination", path: str, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return act(destination, path, *args, **kwargs)
        except (FileExistsError, NotADirectoryError, IsADirectoryError):
            raise FetchError("A file and a folder would have the same name. Rename one of them.", INVALID) from None
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                raise FetchError("Its name is too long for this disk. Shorten it.", INVALID) from None
            file = f"{destination._root}/{path}"
            raise FetchError(f"{file} cannot be written: {error.strerror}. Check the folder.", TRANSIENT) from None

    return call


class LocalDestination(Destination):
    def __init__(self, owner: str, root: str) -> None:
        self._owner, self._root = owner, os.path.realpath(root)
        self._locks = [threading.Lock() for _ in range(256)]  # two spellings of a name must not both find it free
        self._inside: set[str] = set()
        """The folders that were used since the last `sync`, to none of which a link leads out of the root."""

    @contextmanager
    def opened(self) -> Iterator[None]:
        try:
            os.makedirs(self._root, exist_ok=True)
            self._descriptor = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise BuildError(
                f"{self._owner}: the folder {self._root} cannot be used: {error.strerror}. "
                "Check the path, the mount and the permissions."
            ) from error
        try:
            with suppress(OSError):  # network mounts may not lock folders
                fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(self._descriptor)

    @_refusing
    def sha256(self, path: str) -> str | None:
        with unless_absent():
            if not stat.S_ISREG(os.lstat(file := self._at(path)).st_mode):
                return FOREIGN
            with open(file, "rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()
        return None

    def hashes(self, paths: list[str], failures: dict[str, Failure]) -> dict[str, str | None]:
        """Nothing is in a folder that is not there, which saves most of the looking in a first export."""
        folders = [path.rpartition("/")[0] for path in paths]
        absent = {folder for folder, is_there in each(self._exists, set(folders) - {""}, {}).items() if not is_there}
        absent |= {""} if is_cleared(self._root) else set()
        nothing = dict.fromkeys(compress(paths, map(absent.__contains__, folders)))
        return nothing | super().hashes([path for path in paths if path not in nothing], failures)

    def write(self, files: Files, taken: Container[str], failures: dict[str, Failure]) -> None:
        """A disk syncs many small files far sooner if it has them all, and none is renamed in between."""
        items = files.where(~among(self._write_in_workers(files, taken))).items()
        each(lambda path: self._write(path, items[path], path in taken), items, failures)
        drafted = [path for path, item in items.items() if item.size < _SMALL_BELOW and path not in failures]
        if not self._sync_whole(len(drafted)):
            drafted = list(each(self._sync_draft, drafted, failures, waits=True))
        each(lambda path: self._rename(path, path in taken), sorted(drafted), failures)

    def _write_in_workers(self, files: Files, taken: Container[str]) -> list[str]:
        """The paths that they wrote. The processor bounds small files on a local disk, and threads do not help."""
        rows = files.rows.filter(pl.col("size") < _SMALL_BELOW)
        if not files.are_on_disk or rows.height < _WORTH_WORKERS_FILES:
            return []
        workers = min(available_cores(), _MOST_WORKERS)
        if not (workers > 1 and self._can_sync_whole and file_systems.CAN_RENAME_IF_FREE):
            return []
        folder = pl.col(KEY).str.replace("/?[^/]*$", "")
        firsts = rows.filter(folder.is_first_distinct())
        inside = each(self._draft, firsts[KEY].to_list(), {})
        rows = rows.filter(folder.is_in(firsts.filter(among(inside)).select(folder).to_series().implode()))
        with WorkerPool(SmallFiles(self._root, files.opener, self._descriptor), self._owner, workers=workers) as pool:
            drafted = _succeeded(rows[KEY].to_list(), pool.run(FrameTasks(rows)))
            if not self._sync_whole(len(drafted)):
                return []
            named = _succeeded(drafted, pool.run([(path, path not in taken) for path in drafted]))
        # A worker that died may have named more than it told.
        untold = [path for path in set(drafted).difference(named) if not os.path.lexists(self._draft(path))]
        wanted = files.where(among(untold)).hashes()
        return named + [path for path, there in each(self.sha256, untold, {}).items() if there == wanted[path]]

    @_refusing
    def _write(self, path: str, item: Item, is_taken: bool) -> None:
        with item.open() as stream:
            create(self._draft(path), iter(partial(stream.read, _BLOCK), b""))
        if item.size >= _SMALL_BELOW:
            self._sync_draft(path)
            self._rename(path, is_taken)

    @_refusing
    def delete(self, path: str) -> None:
        self.drop_draft(path)
        remove(file := self._at(path))
        with suppress(OSError):  # as far up as the folders are empty
            while (file := os.path.dirname(file)) != self._root:
                os.rmdir(file)

    def paths(self) -> list[str]:
        def refuse(error: OSError) -> None:
            if not isinstance(error, PermissionError):  # such as lost+found, where no export has written
                raise BuildError(f"{self._owner}: {error.filename} cannot be listed: {error.strerror}. Check it.")

        walk = os.walk(self._root, onerror=refuse)
        paths = (f"{folder}/{name}"[len(self._root) + 1 :] for folder, _, names in walk for name in names)
        return [path for path in paths if not path_fault(path)]

    def records(self) -> list[str]:
        return list(filter(is_record, os.listdir(self._root)))

    def load(self, record: str) -> bytes:
        with _keeping_record(self._owner):
            return self._read(record)

    def save(self, record: str, data: bytes) -> None:
        with _keeping_record(self._owner):
            if data:
                self._replace(record, data)
            else:
                self.delete(record)
        with suppress(OSError):
            sync_to_disk(self._root)

    @_refusing
    def drop_draft(self, path: str) -> None:
        remove(self._draft(path))

    def sync(self) -> None:
        folders = {str(folder) for used in map(PurePosixPath, self._inside) for folder in (used, *used.parents)}
        for folder in () if self._sync_whole(len(folders)) else folders:
            with suppress(OSError):  # it has gone, or its file system does not sync folders
                sync_to_disk(os.path.join(self._root, folder))
        self._inside.clear()

    def _sync_whole(self, count: int) -> bool:
        """If not, each of that many files or folders is still to be synced, which also tells whose write failed."""
        return count >= _SYNCED_WHOLE_FROM and self._can_sync_whole and file_systems.sync_whole(self._descriptor)

    @cached_property
    def _can_sync_whole(self) -> bool:
        return file_systems.can_sync_whole(self._root)

    @_refusing
    def _exists(self, path: str) -> bool:
        with unless_absent():
            return bool(os.lstat(self._at(path)))
        return False

    @_refusing
    def _sync_draft(self, path: str) -> None:
        sync_to_disk(self._draft(path))

    @_refusing
    def _rename(self, path: str, is_taken: bool) -> None:
        draft = draft_of(file := self._at(path), path)
        with self._locks[hash(path.casefold()) % len(self._locks)]:
            if not is_taken and os.path.lexists(file):  # such as a folder, or its name in other letter case
                raise FetchError("Another file or a folder has taken its place. Rename one of them.", INVALID)
            os.replace(draft, file)

    @_refusing
    def _read(self, path: str) -> bytes:
        with unless_absent(), open(self._at(path), "rb") as stream:
            return stream.read()
        return b""

    @_refusing
    def _replace(self, path: str, data: bytes) -> None:
        create(draft := self._draft(path), [data])
        sync_to_disk(draft)
        os.replace(draft, self._at(path))

    @_refusing
    def _draft(self, path: str) -> str:
        return draft_of(self._at(path), path)

    def _at(self, path: str) -> str:
        file, folder = f"{self._root}/{path}", path.rpartition("/")[0]
        if folder not in self._inside:
            if not is_within(os.path.realpath(os.path.dirname(file)), self._root):
                raise FetchError(f"A link on its way leads out of {self._root}. Remove the link.", INVALID)
            self._inside.add(folder)
        return file


def _succeeded(paths: list[str], finished: Iterable[Finished]) -> list[str]:
    return sorted(paths[at] for part in finished for at, outcome in zip(*part, strict=True) if outcome is True)


def is_record(path: str) -> bool:
    return path.startswith(RECORD_PREFIX)


@contextmanager
def _keeping_record(owner: str) -> Iterator[None]:
    try:
        yield
    except FetchError as refusal:
        raise BuildError(f"{owner}: the record of its files cannot be kept. {refusal.failure.error}") from refusal


def is_cleared(root: str) -> bool:
    """Whether this is a local folder that is gone, or holds nothing but records."""
    if root.startswith("s3://"):
        return False
    try:
        with os.scandir(root) as entries:
            return all(is_record(entry.name) for entry in entries)
    except OSError as error:
        return error.errno == errno.ENOENT
