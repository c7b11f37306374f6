"""The worker's side of drawing previews. Decoders run there so that a file that crashes one costs only its picture."""

from typing import Any

from media_assets.compute.job import Job
from media_assets.media.previews import preview
from media_assets.store.blobs.reader import BlobReader
from media_assets.store.media.item import Item


class DrawPreviews(Job):
    def __init__(self, reader: BlobReader, size: int) -> None:
        self._reader, self._size = reader, size

    def run(self, task: tuple[Any, ...]) -> bytes | None:
        return preview(Item(task, self._reader), self._size)
