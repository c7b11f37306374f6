"""Durable reads and writes of named objects, in a local folder or under an S3 prefix."""

import errno
import fcntl
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from media_assets.errors import InvalidInputError, MediaAssetsError, StoreError
from media_assets.store.objects import s3_client
from media_assets.store.objects.uploads import Upload

STREAM_BLOCK = 8 << 20
IN_FLIGHT = 16
_CHECK_STORE = "Check that the store can be reached, is writable and has room, then try again."
_CHECK_PERMISSIONS = (
    "The credentials need s3:GetObject, s3:PutObject and s3:DeleteObject under that prefix, and s3:ListBucket on the "
    "bucket: without it, S3 also denies a request for a key that is only absent."
)
_S3_REMEDIES = {
    **dict.fromkeys(("AccessDenied", "403"), _CHECK_PERMISSIONS),
    "400": s3_client.CHECK_CREDENTIALS,  # the answer to a HEAD has no body to say that a token has expired
    "NoSuchBucket": "Check the bucket's name, or create it.",
    "InvalidObjectState": "Restore it, and keep the bucket's lifecycle rules from archiving the store.",
}


class Listed(NamedTuple):
    location: str
    size: int
    modified: float


def new_id() -> str:
    return os.urandom(16).hex()


def new_location(folder: str, suffix: str = "") -> str:
    """A name that nobody else will write, so that the object needs no lock and is invisible until a commit names it."""
    name = new_id()
    return f"{folder}/{name[:2]}/{name[2:]}{suffix}"


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def open_storage(url: str | os.PathLike[str], options: Mapping[str, Any] | None = None) -> "Storage":
    text = os.fspath(url).removeprefix("file://")
    if re.match(r"s3://[\w.-]+(/|$)", text) and "\0" not in text:
        return Storage("s3://" + "/".join(filter(None, text.split("/")[1:])), options or {})
    with suppress(ValueError):
        if text and "://" not in text:
            return LocalStorage(os.path.realpath(os.path.expanduser(text)), {})
    raise InvalidInputError(f"A store cannot be at {text!r}. Use a local folder or an s3://bucket/prefix.")


class Storage:
    """Objects under one root, through fsspec. Reading one that is absent raises `FileNotFoundError`."""

    def __init__(self, root: str, options: Mapping[str, Any]) -> None:
        self.root, self._options = root, dict(options)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.root, self._options)

    @property
    def fs(self) -> Any:
        return s3_client.s3_filesystem(self._options)

    def url(self, location: str) -> str:
        return f"{self.root}/{location}"

    def exists(self, location: str) -> bool:
        with self._failing("find", location):
            try:
                self._touch(self.url(location))
            except FileNotFoundError:
                return False
        return True

    def list(self, folder: str) -> Iterator[Listed]:
        with self._failing("list", folder):
            for name, size, modified in self._list(self.url(folder)):
                yield Listed(f"{folder}/{name}", size, modified)

    def write_checked(self, folder: str, suffix: str, data: bytes) -> str:
        """The location of a new object, which carries the object's checksum."""
        location = new_location(folder, f"-{checksum(data)}{suffix}")
        self.write(location, data)
        return location

    def read_checked(self, location: str) -> bytes:
        data = self.read(location)
        if f"-{checksum(data)}." not in location:
            raise StoreError(f"{self.url(location)} is damaged. Restore that file from a backup.")
        return data

    def read(self, location: str, start: int | None = None, stop: int | None = None) -> bytes:
        with self._failing("read", location, FileNotFoundError):
            return self._read(self.url(location), start, stop)

    def write(self, location: str, data: bytes | memoryview) -> None:
        with self._failing("write", location):
            self._write(self.url(location), data)

    def write_stream(self, location: str, blocks: Iterable[bytes], size: int | None = None) -> None:
        """`size` is about how much will come. An error raised by `blocks` is the caller's own, and passes unchanged."""
        with self._failing("write", location):
            stream = self._open_new(self.url(location), size)
        try:
            for block in blocks:
                with self._failing("write", location):
                    stream.write(block)
            with self._failing("write", location):
                self._finish(stream)
        except BaseException:
            with suppress(Exception):
                stream.close()
            with suppress(StoreError):
                self.delete(location)
            raise

    def create(self, location: str, data: bytes) -> None:
        """Put if absent, whole or not at all. Servers report a lost race in different ways, so read back on error."""
        with self._failing("create", location):
            self._create(self.url(location), data)

    def delete(self, location: str) -> None:
        with self._failing("delete", location), suppress(FileNotFoundError):
            self._delete(self.url(location))

    def empty(self, location: str) -> None:
        """Keep the name taken, and free the bytes."""
        with self._failing("empty", location):
            self._empty(self.url(location))

    def uncache(self, location: str) -> None:
        """A hint that the object will not be read soon."""

    def drop_unfinished(self, folder: str, before: datetime) -> None:
        """The parts of uploads that killed writers began, which take room though no listing shows them."""
        # Credentials that may not do this leave it to the bucket's lifecycle rule.
        with self._failing("clear", folder), suppress(PermissionError):
            self._drop_unfinished(self.url(folder), before)

    def scan_options(self) -> dict[str, Any]:
        """What Polars needs to read ranges of an object itself, from the same endpoint with the same credentials."""
        with self._failing("reach", "the listings"):
            return s3_client.scan_options(self.root, self._options)

    def _touch(self, url: str) -> None:
        bucket, key, _ = self.fs.split_path(url)
        self.fs.call_s3("head_object", Bucket=bucket, Key=key)

    def _list(self, url: str) -> Iterator[tuple[str, int, float]]:
        """Page by page, since fsspec would hold all of a listing."""
        bucket, prefix, _ = self.fs.split_path(url)
        after = dict[str, str]()
        with suppress(FileNotFoundError):
            while True:
                page = self.fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=f"{prefix}/", **after)
                for found in page.get("Contents", ()):
                    yield found["Key"].removeprefix(f"{prefix}/"), found["Size"], found["LastModified"].timestamp()
                if not page.get("IsTruncated"):
                    return
                after = {"ContinuationToken": page["NextContinuationToken"]}

    def _read(self, url: str, start: int | None, stop: int | None) -> bytes:
        return bytes(self.fs.cat_file(url, start=start, end=stop, max_concurrency=1))  # more would cost a HEAD

    def _write(self, url: str, data: bytes | memoryview) -> None:
        self.fs.pipe_file(url, bytes(data))

    def _create(self, url: str, data: bytes) -> None:
        self.fs.pipe_file(url, data, mode="create")

    def _delete(self, url: str) -> None:
        self.fs.rm_file(url)

    def _empty(self, url: str) -> None:
        self._write(url, b"")

    def _drop_unfinished(self, url: str, before: datetime) -> None:
        bucket, prefix, _ = self.fs.split_path(url)
        call, after = partial(self.fs.call_s3, Bucket=bucket), dict[str, str]()
        while True:
            page = call("list_multipart_uploads", Prefix=f"{prefix}/", **after)
            for upload in page.get("Uploads", ()):
                if upload["Initiated"] <= before:
                    with suppress(FileNotFoundError):
                        call("abort_multipart_upload", Key=upload["Key"], UploadId=upload["UploadId"])
            if not page.get("IsTruncated"):
                return
            after = {"KeyMarker": page["NextKeyMarker"], "UploadIdMarker": page["NextUploadIdMarker"]}

    def _open_new(self, url: str, size: int | None = None) -> Upload | BinaryIO:
        bucket, key, _ = self.fs.split_path(url)
        return Upload(lambda method, **arguments: self.fs.call_s3(method, Bucket=bucket, Key=key, **arguments), size)

    def _finish(self, stream: Any) -> None:
        stream.finish()

    @contextmanager
    def _failing(self, verb: str, location: str, *expected: type[Exception]) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, (MediaAssetsError, *expected)):
                raise
            remedy = s3_client.general_remedy(error) or _S3_REMEDIES.get(s3_client.error_code(error), _CHECK_STORE)
            raise StoreError(
                f"Could not {verb} {location} in the store at {self.root}: {str(error).strip().rstrip('.')}. {remedy}"
            ) from error


class LocalStorage(Storage):
    """Calls the operating system itself: fsspec's local files are neither synced nor created atomically."""

    def scan_options(self) -> dict[str, Any]:
        return {}

    def uncache(self, location: str) -> None:
        if sys.platform == "linux":
            with suppress(OSError), open(self.url(location), "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def _touch(self, url: str) -> None:
        os.stat(url)

    def _list(self, url: str) -> Iterator[tuple[str, int, float]]:
        with suppress(FileNotFoundError), os.scandir(url) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    yield from ((f"{entry.name}/{name}", size, at) for name, size, at in self._list(entry.path))
                    continue
                with suppress(FileNotFoundError):
                    status = entry.stat(follow_symlinks=False)
                    yield entry.name, status.st_size, status.st_mtime

    def _read(self, url: str, start: int | None, stop: int | None) -> bytes:
        with open(url, "rb") as file:
            file.seek(start or 0)
            return file.read(-1 if stop is None else stop - (start or 0))

    def _write(self, url: str, data: bytes | memoryview) -> None:
        with self._open_new(url) as stream:
            stream.write(data)
            self._finish(stream)

    def _create(self, url: str, data: bytes) -> None:
        whole = f"{url}.{new_id()}.tmp"
        try:
            self._write(whole, data)
            flush_drive(whole)  # and with it all that the entry names
            try:
                os.link(whole, url)
            except OSError as error:
                if error.errno in (errno.EPERM, errno.ENOTSUP):
                    raise StoreError(
                        f"The file system of {self.root} has no hard links, which commits need. Keep the store on "
                        "another disk or on S3."
                    ) from error
                raise
            sync_to_disk(os.path.dirname(url))
            flush_drive(os.path.dirname(url))
        finally:
            with suppress(FileNotFoundError):
                os.unlink(whole)

    def _delete(self, url: str) -> None:
        os.unlink(url)

    def _empty(self, url: str) -> None:
        """With a new file, since a backup made of hard links shares the old one."""
        with open(new := f"{url}.{new_id()}.tmp", "x"), suppress(FileNotFoundError):  # another collection took it
            os.replace(new, url)

    def _drop_unfinished(self, url: str, before: datetime) -> None:
        """Here they are files like any other."""

    def _open_new(self, url: str, size: int | None = None) -> BinaryIO:
        _make_folder(os.path.dirname(url))
        return open(url, "wb")

    def _finish(self, stream: BinaryIO) -> None:
        stream.flush()
        os.fsync(stream.fileno())
        stream.close()
        sync_to_disk(os.path.dirname(stream.name))


def _make_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        _make_folder(parent)
        with suppress(FileExistsError):
            os.mkdir(folder)
        sync_to_disk(parent)


def sync_to_disk(file_or_folder: str) -> None:
    descriptor = os.open(file_or_folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def flush_drive(file_or_folder: str) -> None:
    """On macOS, `fsync` gets data only as far as the drive's cache. This slow call empties that, for all files."""
    if (full_sync := getattr(fcntl, "F_FULLFSYNC", None)) is None:
        return
    descriptor = os.open(file_or_folder, os.O_RDONLY)
    try:
        fcntl.fcntl(descriptor, full_sync)
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL):  # as on a network share
            raise
    finally:
        os.close(descriptor)
