"""The objects that are really in a store."""

import re
from collections.abc import Iterator
from itertools import islice

import polars as pl

from media_assets.store.objects.storage import Storage
from media_assets.store.rows.schema import Schema

OBJECT: Schema = {"location": pl.String(), "size": pl.Int64(), "modified": pl.Float64()}
_FOLDERS = ("blobs", "log", "manifests", "packs", "probes", "progress", "segments", "tags")
_ENTRY = re.compile(r"log/(\d{12})\.json")
# Anything else that someone keeps under the store's root is not ours to remove.
_OURS = re.compile(r"\w+/[0-9a-f]{2}/[0-9a-f]{30}(-[0-9a-f]{16}\.\w+)?|log/\d{12}\.json\.[0-9a-f]{32}\.tmp")
_AT_ONCE = 100_000


def objects(storage: Storage) -> Iterator[pl.DataFrame]:
    """All but the log's entries."""
    listed = (found for folder in _FOLDERS for found in storage.list(folder) if _OURS.fullmatch(found.location))
    while some := list(islice(listed, _AT_ONCE)):
        yield pl.DataFrame(some, OBJECT, orient="row")


def entries(storage: Storage) -> dict[int, int]:
    """The size of each, by its number."""
    return {int(match[1]): found.size for found in storage.list("log") if (match := _ENTRY.fullmatch(found.location))}
