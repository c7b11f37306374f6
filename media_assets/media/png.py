"""Inflates a PNG with libdeflate, which is faster than Pillow at it. All else, and every refusal, is left to Pillow."""

import io
import struct
from collections.abc import Iterator

import deflate
from PIL import ImageFile

_BYTES_A_PIXEL = {"L": 1, "P": 1, "LA": 2, "RGB": 3, "RGBA": 4}
_MOST_BYTES = 64 * 2**20  # Pillow inflates a row at a time, whereas this holds them all
_ZLIB_HEADER = b"\x78\x01"
_BLOCK_BYTES = 0xFFFF


def decode_ahead(image: ImageFile.ImageFile) -> None:
    """Has `image.load()` read rows that are already inflated, if the picture is of a common kind and they are sound."""
    # A file that is not in memory would be fetched twice. An animation's frame need not fill the picture.
    if not isinstance(image.fp, io.BytesIO) or not image.tile or {"interlace", "bbox"} & image.info.keys():
        return
    _, _, start, layout = image.tile[0]
    if layout not in _BYTES_A_PIXEL:
        return
    length = image.height * (1 + image.width * _BYTES_A_PIXEL[layout])  # each row starts with its filter
    if length > _MOST_BYTES:
        return
    try:
        rows = deflate.zlib_decompress(_compressed(image.fp.getvalue(), start), length)
    except (deflate.DeflateError, struct.error):
        return
    if len(rows) == length:
        blocks = _stored(rows)
        image.load_read = lambda _: next(blocks, b"")  # type: ignore[attr-defined]


def _compressed(file: bytes, start: int) -> bytes:
    """The contents of the run of IDAT chunks whose first byte is at `start`."""
    parts: list[memoryview] = []
    while True:
        length, name = struct.unpack_from(">I4s", file, start - 8)
        if name != b"IDAT":
            return b"".join(parts)
        parts.append(memoryview(file)[start : start + length])
        start += length + 12


def _stored(rows: bytearray) -> Iterator[bytes]:
    """Pillow unfilters only a zlib stream, so this is one with no compression. It is read no further than the rows."""
    yield _ZLIB_HEADER
    for start in range(0, len(rows), _BLOCK_BYTES):
        block = memoryview(rows)[start : start + _BLOCK_BYTES]
        yield struct.pack("<BHH", 0, len(block), len(block) ^ 0xFFFF) + block
