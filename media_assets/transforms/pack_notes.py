"""Keeping the small results that a worker had not yet written when it died."""

from collections.abc import Iterable

from media_assets.store.blobs import PACKED_BELOW, BlobWriter
from media_assets.store.item import Blob
from media_assets.store.storage import Storage

Note = tuple[Blob, bytes] | None
"""A blob that went into the open pack, or None when that pack was written."""


class NotingWriter(BlobWriter):
    def __init__(self, storage: Storage) -> None:
        super().__init__(storage)
        self._notes: list[Note] = []
        self._flushes = 0

    def add(self, data: bytes, sha256: str | None = None) -> Blob:
        flushes, blob = self._flushes, super().add(data, sha256)
        if len(data) < PACKED_BELOW and flushes == self._flushes:
            self._notes.append((blob, data))
        return blob

    def flush(self) -> None:
        super().flush()
        self._notes, self._flushes = [None], self._flushes + 1

    def take_notes(self) -> list[Note]:
        notes, self._notes = self._notes, []
        return notes


def write_open_pack(storage: Storage, notes: Iterable[Note]) -> None:
    """Write the pack that the notes leave open, where its blobs say that it is."""
    parts: dict[Blob, bytes] = {}
    for note in notes:
        if note is None:
            parts.clear()
        else:
            parts.setdefault(*note)
    if parts:
        storage.write(str(next(iter(parts)).location), b"".join(parts.values()))
