"""Keeping the small results that a worker had not yet written when it died."""

from collections.abc import Iterable

from media_assets.store.blobs.writer import PACKED_BELOW, BlobWriter
from media_assets.store.media.item import Blob
from media_assets.store.objects.storage import Storage

PackEntry = tuple[Blob, bytes] | None
"""A blob that went into the open pack, or None when that pack was written."""


class JournalingWriter(BlobWriter):
    def __init__(self, storage: Storage) -> None:
        super().__init__(storage)
        self._notes: list[PackEntry] = []
        self._flushes = 0

    def add(self, data: bytes, sha256: str | None = None) -> Blob:
        flushes, blob = self._flushes, super().add(data, sha256)
        if len(data) < PACKED_BELOW and flushes == self._flushes:
            self._notes.append((blob, data))
        return blob

    def flush(self) -> None:
        super().flush()
        self._notes, self._flushes = [None], self._flushes + 1

    def take_notes(self) -> list[PackEntry]:
        notes, self._notes = self._notes, []
        return notes


def write_open_pack(storage: Storage, notes: Iterable[PackEntry]) -> None:
    """Write the pack that the notes leave open, where its blobs say that it is."""
    parts: dict[Blob, bytes] = {}
    for note in notes:
        if note is None:
            parts.clear()
        else:
            parts.setdefault(*note)
    if parts:
        storage.write(str(next(iter(parts)).location), b"".join(parts.values()))
