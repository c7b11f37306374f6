"""Where a manifest's rows point: what may be read, whether it has changed, and who reads it."""

import os
import posixpath
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import cache
from unicodedata import normalize

from media_assets.failures import INVALID, MISSING
from media_assets.sources.fetch.downloads import FetchError, Remote, RemoteReader, unchanged
from media_assets.sources.fetch.gcs import Gcs
from media_assets.sources.fetch.local_files import SETTLE_S, readable_at, stamp_of, unreadable
from media_assets.sources.fetch.origin import Keeping
from media_assets.sources.fetch.reading import LocalReader, Reader
from media_assets.sources.fetch.s3 import S3
from media_assets.sources.manifest.options import ManifestOptions
from media_assets.sources.places import bucket_and_key, is_within
from media_assets.store.objects.storage import Storage

Located = tuple[str, str, str | None, int | None]
"""Where a file is, its own path, and its stamp and size where those come free."""


class Locations(ABC):
    @abstractmethod
    def locate(self, cell: str) -> Located:
        """Raises `FetchError` for what is not to be read."""

    @abstractmethod
    def unchanged(self, files: Sequence[tuple[str, str | None, str]]) -> list[bool]:
        """Takes each file's place, its stamp now if that is known, and the stamp that it had."""

    @abstractmethod
    def reader(self, storage: Storage, keeping: Keeping) -> Reader: ...


def locations_for(kind: str, owner: str, folder: str, options: ManifestOptions) -> Locations:
    if kind == "filename":
        return _LocalFiles(owner, folder, options.allow_folders)
    if kind == "url":
        from media_assets.sources.fetch import web  # httpx, which other sources do without

        def parse(cell: str) -> tuple[str, str]:
            return cell, web.parsed(cell).path.lstrip("/")

        return _Remote(lambda: web.Web(options.allow_hosts, options.timeout), parse, options)
    scheme, client = ("s3", S3) if kind == "s3_url" else ("gs", Gcs)

    def parse_object(cell: str) -> tuple[str, str]:
        if not re.fullmatch(rf"{scheme}://[\w.-]+/.*[^/]", cell):
            raise FetchError(f"It is not of the form {scheme}://bucket/key. Correct the URL.", INVALID)
        return cell, bucket_and_key(cell)[1]

    return _Remote(lambda: client(owner, options.storage_options), parse_object, options)


class _Remote(Locations):
    def __init__(
        self, connect: Callable[[], Remote], parse: Callable[[str], tuple[str, str]], options: ManifestOptions
    ) -> None:
        self._connect, self._parse, self._options = connect, parse, options

    def locate(self, cell: str) -> Located:
        return *self._parse(cell), None, None

    def unchanged(self, files: Sequence[tuple[str, str | None, str]]) -> list[bool]:
        with closing(self._connect()) as remote:
            return unchanged(remote, [(url, had) for url, _, had in files], self._options.concurrency)

    def reader(self, storage: Storage, keeping: Keeping) -> Reader:
        options = self._options
        return RemoteReader(
            self._connect(), storage, keeping, max_bytes=options.max_bytes, concurrency=options.concurrency
        )


class _LocalFiles(Locations):
    """Links are resolved here. Should one be swapped before the file is read, the stamp no longer fits."""

    def __init__(self, owner: str, folder: str, allowed: Sequence[str]) -> None:
        self._owner, self._folder, self._newest = owner, folder, 0
        self._trees = [os.path.realpath(tree) for tree in (folder, *allowed)]
        self._resolved = cache(self._resolve)

    def locate(self, cell: str) -> Located:
        spelling = cell.replace("\\", "/")
        if spelling.isascii():
            return self._locate(spelling)
        # An accent is one character or two, depending on the system that named the file, and looks the same.
        for form in (spelling, normalize("NFC", spelling), normalize("NFD", spelling)):
            with suppress(FetchError):
                return self._locate(form)
        return self._locate(spelling)

    def _locate(self, cell: str) -> Located:
        parent, slash, name = cell.rpartition("/")
        try:
            real, own = self._resolved(parent + slash)
            status = os.lstat(file := real + name)
            if stat.S_ISLNK(status.st_mode):
                status = os.lstat(file := self._allowed(os.path.realpath(file)))
        except (FileNotFoundError, NotADirectoryError):
            raise FetchError(f"There is no file {cell!r}. Give its path from the manifest's folder.", MISSING) from None
        except OSError as error:
            raise FetchError(*unreadable(error)[:2]) from None
        except ValueError:
            raise FetchError(f"{cell!r} cannot be a file's name. Correct it.", INVALID) from None
        if not stat.S_ISREG(status.st_mode):
            raise FetchError(f"{cell!r} is not a regular file. Name a file.", INVALID)
        if status.st_ctime_ns > self._newest:
            self._newest = status.st_ctime_ns
        return file, own + name, str(stamp_of(status)), status.st_size

    def unchanged(self, files: Sequence[tuple[str, str | None, str]]) -> list[bool]:
        return [stamp == had for _, stamp, had in files]

    def reader(self, storage: Storage, keeping: Keeping) -> Reader:
        return LocalReader(self._owner, storage, keeping, readable_at(self._newest, SETTLE_S))

    def _resolve(self, parent: str) -> tuple[str, str]:
        """A folder's real path, and the start of its items' paths."""
        named = posixpath.join(self._folder, parent)
        real, plain = self._allowed(os.path.realpath(named)), posixpath.normpath(named)
        own = plain[len(self._folder) :] if is_within(plain, self._folder) else plain
        return f"{real.rstrip('/')}/", f"{own}/".lstrip("/")

    def _allowed(self, real: str) -> str:
        if not any(is_within(real, tree) for tree in self._trees):
            raise FetchError(
                f"It leads to {real}, outside the manifest's folder. If the manifest may read there, "
                "pass allow_folders=[...], or --allow-folder.",
                INVALID,
            )
        return real
