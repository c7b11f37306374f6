"""Large blobs are checked a block at a time, so that a stream can seek and still never give wrong bytes."""

import hashlib
import io
import os
from collections.abc import Callable
from typing import Any

BLOCK = 1 << 20
_DIGEST = 32
_MOST_AHEAD = 8


def seal_size(size: int) -> int:
    return (-(-size // BLOCK) + 1) * _DIGEST


def is_sealed_as(seal: bytes, sha256: str) -> bool:
    return seal[-_DIGEST:].hex() == sha256


class Sealer:
    """A seal is the SHA-256 of each block, then that of the whole."""

    def __init__(self) -> None:
        self.whole, self.size = hashlib.sha256(), 0
        self._blocks = bytearray()
        self._block = hashlib.sha256()

    def update(self, data: bytes) -> None:
        self.whole.update(data)
        rest = memoryview(data)
        while part := rest[: BLOCK - self.size % BLOCK]:
            self._block.update(part)
            rest, self.size = rest[len(part) :], self.size + len(part)
            if self.size % BLOCK == 0:
                self._blocks += self._block.digest()
                self._block = hashlib.sha256()

    def seal(self) -> bytes:
        return bytes(self._blocks) + (self._block.digest() if self.size % BLOCK else b"") + self.whole.digest()


def is_intact(data: bytes, start: int, seal: bytes) -> bool:
    """`data` is whole blocks from `start`, of which the blob's last may be short."""
    view, first = memoryview(data), start // BLOCK * _DIGEST
    found = b"".join(hashlib.sha256(view[at : at + BLOCK]).digest() for at in range(0, len(data), BLOCK))
    return found == seal[first : first + len(found)]


class BlockStream(io.RawIOBase):
    """Asks `fetch` for whole blocks, and for more at a time while reading goes straight on."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch, self._size, self._at = fetch, size, 0
        self._held_at, self._held = 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        target = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._at, os.SEEK_END: self._size}[whence]
        if target < 0:
            raise OSError("cannot seek before the start of an item")
        self._at = target
        return target

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._take(self._size), b""))

    def _take(self, most: int) -> memoryview:
        if self._at >= self._size:
            return memoryview(b"")
        if not 0 <= self._at - self._held_at < len(self._held):
            start = self._at // BLOCK * BLOCK
            ahead = 2 * len(self._held) if start == self._held_at + len(self._held) else 0
            stop = start + min(max(ahead, BLOCK), _MOST_AHEAD * BLOCK)
            self._held, self._held_at = self._fetch(start, min(stop, self._size)), start
        data = memoryview(self._held)[self._at - self._held_at :][:most]
        self._at += len(data)
        return data
