"""Files outside the store that items refer to: an absolute local path, or `s3://bucket[?options]/key`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from media_assets.errors import InvalidInputError
from media_assets.store.objects.s3_client import general_remedy, read_range, s3_filesystem

_S3 = "s3://"


def s3_reference(url: str, *, profile: str | None = None, endpoint_url: str | None = None) -> str:
    """A `Blob.url` for an object, or for a prefix that keys are appended to. It is stored, so it holds no secret."""
    if endpoint_url and "@" in urlsplit(endpoint_url).netloc:
        raise InvalidInputError("endpoint_url holds credentials, which would be stored. Put them in an AWS profile.")
    options = {name: value for name, value in (("endpoint_url", endpoint_url), ("profile", profile)) if value}
    bucket, slash, key = url.removeprefix(_S3).partition("/")
    return f"{_S3}{bucket}{'?' if options else ''}{urlencode(options)}{slash}{key}"


def read_reference(url: str, start: int, stop: int) -> bytes:
    """Whatever is in that range now. Every failure is an `OSError`."""
    if not url.startswith(_S3):
        # Without O_NONBLOCK, a pipe that has taken the file's place would block for ever.
        with open(url, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK)) as file:
            file.seek(start)
            return file.read(stop - start)
    with _on_s3(url) as (files, bucket, key):
        if (start, stop) == (0, 1) and not files.call_s3("head_object", Bucket=bucket, Key=key)["ContentLength"]:
            return b""  # an empty object has no range to ask for
        return read_range(files, bucket, key, start, stop)


def reference_stamp(url: str) -> object:
    """Something that changes when the file does. Every failure is an `OSError`."""
    if not url.startswith(_S3):
        return os.stat(url).st_ctime_ns
    with _on_s3(url) as (files, bucket, key):
        found = files.call_s3("head_object", Bucket=bucket, Key=key)
        return found.get("ETag"), found.get("LastModified")


@contextmanager
def _on_s3(url: str) -> Iterator[tuple[Any, str, str]]:
    place, _, key = url.removeprefix(_S3).partition("/")
    bucket, _, query = place.partition("?")
    try:
        yield s3_filesystem(dict(parse_qsl(query))), bucket, key
    except Exception as error:
        remedy = f" ({remedy})" if (remedy := general_remedy(error)) else ""
        raise OSError(f"{_S3}{bucket}/{key}: {type(error).__name__}: {error}{remedy}") from error
