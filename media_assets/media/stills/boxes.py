"""The boxes of which HEIF, AVIF and JPEG XL files are made."""

import io
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from media_assets.media.decoding import Damaged


class Span(NamedTuple):
    start: int
    length: int

    def read(self, stream: BinaryIO) -> bytes:
        if (missing := self.start + self.length - stream.seek(0, io.SEEK_END)) > 0:
            raise Damaged(f"at least {missing:,} bytes are missing")
        stream.seek(self.start)
        return stream.read(self.length)


class Fields(io.BytesIO):
    """The contents of a box."""

    def number(self, length: int, *, signed: bool = False) -> int:
        if len(data := self.read(length)) < length:
            raise Damaged("a box ends early")
        return int.from_bytes(data, signed=signed)

    def children(self) -> list[tuple[bytes, "Fields"]]:
        """The boxes from here on."""
        return [(name, Fields(span.read(self))) for name, span in boxes(self, self.tell())]


def boxes(stream: BinaryIO, start: int = 0) -> Iterator[tuple[bytes, Span]]:
    end = stream.seek(0, io.SEEK_END)
    while start + 8 <= end:
        stream.seek(start)
        header = stream.read(16)
        length, skipped = int.from_bytes(header[:4]) or end - start, 8
        if length == 1:
            length, skipped = int.from_bytes(header[8:]), 16
        if length < skipped:  # what some phones append is not a box
            return
        yield header[4:8], Span(start + skipped, length - skipped)
        start += length
