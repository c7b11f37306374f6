"""One media item, as functions see it."""

import hashlib
import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol

from media_assets.store.media.metadata import EMPTY, decode
from media_assets.store.media.mime import HEAD_BYTES, extension, sniff


class Blob(NamedTuple):
    """Bytes and their place: `offset` into the store's object `location`, or the outside file at `url`."""

    sha256: str
    size: int
    location: str | None = None
    offset: int | None = None
    url: str | None = None


Handle = tuple[str, str, str, str, int, str | None, int | None, str | None]
"""An item's path, mime type and metadata, and the fields of its blob."""


class Opener(Protocol):
    def read(self, blob: Blob, label: str) -> bytes: ...
    def open(self, blob: Blob, label: str) -> BinaryIO: ...


class _InMemory(NamedTuple):
    data: bytes

    def read(self, blob: Blob, label: str) -> bytes:
        return self.data

    def open(self, blob: Blob, label: str) -> BinaryIO:
        return io.BytesIO(self.data)


class Item:
    """An immutable file in a media set.

    It notes whether `path`, `mime` or `metadata` were looked at: a result that used none of them holds for any item
    with the same bytes.
    """

    __slots__ = ("_opener", "_row", "_seen")

    def __init__(self, row: Handle, opener: Opener) -> None:
        self._row, self._opener = row, opener
        self._seen: set[str] = set()

    @classmethod
    def from_bytes(cls, data: bytes, path: str = "item") -> "Item":
        """An item outside any store, for trying a function."""
        blob = Blob(hashlib.sha256(data).hexdigest(), len(data))
        return cls((path, sniff(data[:HEAD_BYTES], path), EMPTY, *blob), _InMemory(data))

    @classmethod
    def from_file(cls, file: str | os.PathLike[str]) -> "Item":
        """Like `from_bytes`, with the contents and name of a local file."""
        return cls.from_bytes(Path(file).read_bytes(), Path(file).name)

    @property
    def path(self) -> str:
        self._seen.add("path")
        return self._row[0]

    @property
    def mime(self) -> str:
        self._seen.add("mime")
        return self._row[1]

    @property
    def metadata(self) -> dict[str, Any]:
        self._seen.add("metadata")
        return decode(self._metadata)

    @property
    def size(self) -> int:
        return self._row[4]

    @property
    def sha256(self) -> str:
        return self._row[3]

    @property
    def label(self) -> str:
        """The path, for error messages only: a result does not come to depend on it."""
        return self._row[0]

    @property
    def _metadata(self) -> str:
        return self._row[2]

    @property
    def _blob(self) -> Blob:
        return Blob(*self._row[3:])

    def read(self) -> bytes:
        return self._opener.read(self._blob, self.label)

    def open(self) -> BinaryIO:
        """A seekable stream, in memory that does not grow with the item."""
        return self._opener.open(self._blob, self.label)

    @contextmanager
    def local_file(self) -> Iterator[Path]:
        """A temporary copy on disk, for libraries that want a file name."""
        with tempfile.TemporaryDirectory(prefix="media-assets-") as folder:
            file = Path(folder, "item" + extension(self.mime))
            with self.open() as stream, file.open("wb") as copy:
                shutil.copyfileobj(stream, copy)
            yield file

    def __repr__(self) -> str:
        return f"Item({self.path!r}, {self.mime}, {self.size} bytes)"
