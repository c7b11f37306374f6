"""Writing bytes: small blobs share a pack, large ones get an object of their own."""

import hashlib
import itertools
from collections.abc import Iterator
from typing import BinaryIO

from media_assets.store.item import Blob
from media_assets.store.storage import STREAM_BLOCK, Storage, new_location

PACKED_BELOW = 1 << 20
_PACK_BYTES = 16 << 20


class BlobWriter:
    """A blob is durable after `flush`, and belongs to the store once a transaction has adopted it."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self._start_pack()

    def add(self, data: bytes, sha256: str | None = None) -> Blob:
        sha256 = sha256 or hashlib.sha256(data).hexdigest()
        if len(data) >= PACKED_BELOW:
            location = new_location("blobs")
            self.storage.write(location, data)
            return Blob(sha256, len(data), location, 0)
        if (blob := self._packed.get(sha256)) is None:
            blob = self._packed[sha256] = Blob(sha256, len(data), self._location, self._size)
            self._parts.append(data)
            self._size += len(data)
            if self._size >= _PACK_BYTES:
                self.flush()
        return blob

    def add_stream(self, stream: BinaryIO) -> tuple[Blob, bytes]:
        """The blob, and its first bytes."""
        blocks = iter(lambda: stream.read(STREAM_BLOCK), b"")
        head = bytearray()
        for block in blocks:
            head += block
            if len(head) >= PACKED_BELOW:
                break
        else:
            return self.add(bytes(head)), bytes(head)
        digest, size, location = hashlib.sha256(), 0, new_location("blobs")

        def counted() -> Iterator[bytes]:
            nonlocal size
            for block in itertools.chain([bytes(head)], blocks):
                digest.update(block)
                size += len(block)
                yield block

        self.storage.write_stream(location, counted())
        return Blob(digest.hexdigest(), size, location, 0), bytes(head[:PACKED_BELOW])

    def flush(self) -> None:
        if self._parts:
            self.storage.write(self._location, b"".join(self._parts))
            self._start_pack()

    def _start_pack(self) -> None:
        self._location, self._size = new_location("packs"), 0
        self._parts: list[bytes] = []
        self._packed: dict[str, Blob] = {}
