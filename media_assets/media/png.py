"""Decodes the common kinds of PNG in half of Pillow's time. Metadata, other kinds and refusals are left to Pillow."""

import io
import struct
from contextlib import suppress
from typing import Any

import deflate
from PIL import Image, ImageFile

# Bytes a pixel, PNG's colour type and kornia's mode. A palette's indices are filtered as grey is.
_LAYOUTS = {"L": (1, 0, "mono"), "P": (1, 0, "mono"), "RGB": (3, 2, "rgb"), "RGBA": (4, 6, "rgba")}
_FEWEST_BYTES = 64 * 2**10  # icons would never repay importing NumPy
_MOST_BYTES = 64 * 2**20  # Pillow inflates a row at a time, whereas this holds them all


class _Decoded(ImageFile.PyDecoder):
    """Hands finished pixels to Pillow, which goes on to read what follows them, such as EXIF."""

    _pulls_fd = True

    def decode(self, buffer: Any) -> tuple[int, int]:
        self.set_as_raw(self.args[0])
        return -1, 0


Image.register_decoder(__name__, _Decoded)


def decode_ahead(image: ImageFile.ImageFile) -> None:
    """Spares `image.load()` the decoding, if the picture is of a common kind and its pixels are sound."""
    # A file that is not in memory would be fetched twice. An animation's frame need not fill the picture.
    if not isinstance(image.fp, io.BytesIO) or not image.tile or {"interlace", "bbox"} & image.info.keys():
        return
    tile = image.tile[0]
    if tile.args not in _LAYOUTS:
        return
    depth, colour_type, mode = _LAYOUTS[tile.args]
    length = image.height * (1 + image.width * depth)  # each row starts with its filter
    if not _FEWEST_BYTES <= length <= _MOST_BYTES:
        return
    import kornia_rs

    with suppress(Exception):  # kornia raises nothing narrower
        # kornia can inflate too, but skips the checksum and so passes damaged pixels. It gets them uncompressed.
        rows = deflate.zlib_decompress(_compressed(image.fp.getvalue(), tile.offset), length)
        file = _file(image.size, colour_type, deflate.zlib_compress(rows, 0))
        del rows
        pixels = kornia_rs.io.decode_image_png_u8(file, (image.height, image.width), mode)
        image.tile = [tile._replace(codec_name=__name__, args=(pixels,))]


def _compressed(file: bytes, start: int) -> bytes:
    """The contents of the run of IDAT chunks whose first byte is at `start`."""
    parts: list[memoryview] = []
    while True:
        length, name = struct.unpack_from(">I4s", file, start - 8)
        if name != b"IDAT":
            return b"".join(parts)
        parts.append(memoryview(file)[start : start + length])
        start += length + 12


def _file(size: tuple[int, int], colour_type: int, rows: bytearray) -> bytes:
    parts: list[bytes | bytearray] = [b"\x89PNG\r\n\x1a\n"]
    for name, contents in (b"IHDR", struct.pack(">IIBB3x", *size, 8, colour_type)), (b"IDAT", rows), (b"IEND", b""):
        parts += len(contents).to_bytes(4), name, contents, deflate.crc32(contents, deflate.crc32(name)).to_bytes(4)
    return b"".join(parts)
