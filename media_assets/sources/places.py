"""The folders that users name: on disk, or under a prefix of a bucket."""

import os
import re

from media_assets.errors import DefinitionError

_BUCKET_PREFIX = re.compile(r"s3://[\w.{}-]+(/.*)?", re.DOTALL)


def folder_place(owner: str, folder: str | os.PathLike[str]) -> str:
    """An absolute path or an `s3://` URL, with no `/` at its end."""
    place = os.fspath(folder).removeprefix("file://")
    if _BUCKET_PREFIX.fullmatch(place):
        return place.rstrip("/")
    if not place or "://" in place:
        scheme = place.partition("://")[0]  # the rest may hold a password
        given = f"this {scheme}:// address" if place else "an empty path"
        raise DefinitionError(f"{owner}: {given} is not a folder. Give a local path or an s3://bucket/prefix.")
    return os.path.abspath(os.path.expanduser(place))


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def bucket_and_key(url: str) -> tuple[str, str]:
    """All that follows the bucket is the key, `?` and `#` included."""
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key
