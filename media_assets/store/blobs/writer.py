"""Writing bytes: small blobs share a pack, large ones get an object of their own."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from media_assets.store.blobs.blocks import Sealer
from media_assets.store.media.item import Blob
from media_assets.store.objects.storage import STREAM_BLOCK, Storage, new_location

PACKED_BELOW = 1 << 20
PACK_BYTES = 16 << 20


class BlobWriter:
    """A blob is durable after `flush`, and belongs to the store once a transaction has adopted it."""

    def __init__(self, storage: Storage, *, cached: bool = True) -> None:
        self.storage, self._cached = storage, cached
        self._pack = bytearray()  # used again for each pack: fresh memory costs more than copying does
        self._start_pack()

    def add(self, data: bytes, sha256: str | None = None) -> Blob:
        if len(data) >= PACKED_BELOW:
            return self._add_large([data])
        sha256 = sha256 or hashlib.sha256(data).hexdigest()
        if (blob := self._packed.get(sha256)) is None:
            blob = self._packed[sha256] = Blob(sha256, len(data), self._location, self._size)
            self._pack[self._size : self._size + len(data)] = data
            self._size += len(data)
            if self._size >= PACK_BYTES:
                self.flush()
        return blob

    def add_stream(self, stream: BinaryIO, size: int | None = None) -> tuple[Blob, bytes]:
        """The blob, and its first bytes. With the `size` to expect, an upload of any length has equal parts."""
        blocks = iter(lambda: stream.read(STREAM_BLOCK), b"")
        head = bytearray()
        for block in blocks:
            head += block
            if len(head) >= PACKED_BELOW:
                break
        else:
            return self.add(bytes(head)), bytes(head)
        return self._add_large(itertools.chain([bytes(head)], blocks), size), bytes(head[:PACKED_BELOW])

    def _add_large(self, parts: Iterable[bytes], size: int | None = None) -> Blob:
        from concurrent.futures import ThreadPoolExecutor  # which most workers never need

        sealer, location = Sealer(), new_location("blobs")

        def sealed() -> Iterator[bytes]:
            with ThreadPoolExecutor(1) as hasher:  # hashing takes as long as reading and writing do
                hashed = hasher.submit(sealer.update, b"")
                for part in parts:
                    hashed.result()
                    hashed = hasher.submit(sealer.update, part)
                    yield part
            hashed.result()
            yield sealer.seal()

        self.storage.write_stream(location, sealed(), size)
        self._written(location)
        return Blob(sealer.whole.hexdigest(), sealer.size, location, 0)

    def flush(self) -> None:
        if self._packed:
            with memoryview(self._pack)[: self._size] as pack:
                self.storage.write(self._location, pack)
            self._written(self._location)
            self._start_pack()

    def _written(self, location: str) -> None:
        if not self._cached:
            self.storage.uncache(location)

    def _start_pack(self) -> None:
        self._location, self._size = new_location("packs"), 0
        self._packed: dict[str, Blob] = {}
