"""What an export has to write."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

import polars as pl

from media_assets.store.head import Repository
from media_assets.store.media import items, metadata
from media_assets.store.media.item import Blob, Item, Opener
from media_assets.store.objects.storage import LocalStorage
from media_assets.store.rows.keys import KEY, Keys
from media_assets.store.rows.segments import collect

_COLUMNS = {name: items.COLUMNS.get(name, pl.String()) for name in items.HANDLE}


class Files(NamedTuple):
    """`rows` are the handles of items, in path order. An `Item` for each would cost as much as writing a small one."""

    rows: pl.DataFrame
    opener: Opener
    are_on_disk: bool
    """In a local store. Outside files may be on a network, where threads do better than a few workers."""

    def hashes(self) -> dict[str, str]:
        return dict(zip(self.rows[KEY].to_list(), self.rows["sha256"].to_list(), strict=True))

    def where(self, condition: pl.Expr) -> "Files":
        return self._replace(rows=self.rows.filter(condition))

    def items(self) -> dict[str, Item]:
        return {row[0]: Item(row, self.opener) for row in self.rows.iter_rows()}


def among(paths: Iterable[str]) -> pl.Expr:
    return Keys(pl.Series(list(paths), dtype=pl.String)).filter


def stored_files(repository: Repository, listed: pl.LazyFrame) -> Files:
    rows = collect(listed.sort(KEY).select(items.HANDLE))
    are_on_disk = isinstance(repository.storage, LocalStorage) and not rows["url"].count()
    return Files(rows, repository.blobs, are_on_disk)


class _OwnFile:
    """Opens a file that the export has just made, which nobody else changes."""

    def read(self, blob: Blob, label: str) -> bytes:
        return Path(str(blob.url)).read_bytes()

    def open(self, blob: Blob, label: str) -> BinaryIO:
        return open(str(blob.url), "rb")


def own_files(files: Mapping[str, tuple[Path, str]]) -> Files:
    """From the file and mime type of each path."""
    rows = []
    for path, (file, mime) in sorted(files.items()):
        with file.open("rb") as stream:
            blob = Blob(hashlib.file_digest(stream, "sha256").hexdigest(), stream.tell(), url=str(file))
        rows.append((path, mime, metadata.EMPTY, *blob))
    return Files(pl.DataFrame(rows, _COLUMNS, orient="row"), _OwnFile(), are_on_disk=False)
