"""Writes a page as a PNG. Pillow tries five filters on each row, which takes ten times as long as drawing the page."""

import struct

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

_AS_IT_IS, _LESS_THE_ROW_ABOVE = 0, 2  # PNG's filters: the first suits print, and the second photographs
_LEVEL, _SAMPLED_ROWS = 2, 32


def encode(pixels: NDArray[np.uint8]) -> bytes:
    """`pixels` is shaped (height, width, 3)."""
    height, width, _ = pixels.shape
    rows, filtered = pixels.reshape(height, -1), np.empty((height, 1 + 3 * width), np.uint8)
    some, above = rows[1::_SAMPLED_ROWS], rows[:-1:_SAMPLED_ROWS]
    if len(_packed(some - above)) < len(_packed(some.copy())):
        filtered[:, 0], filtered[0, 1:] = _LESS_THE_ROW_ABOVE, rows[0]
        np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    else:
        filtered[:, 0], filtered[:, 1:] = _AS_IT_IS, rows
    chunks = b"IHDR" + struct.pack(">IIBB3x", width, height, 8, 2), b"IDAT" + _packed(filtered), b"IEND"
    framed = ((len(chunk) - 4).to_bytes(4) + chunk + zlib_ng.crc32(chunk).to_bytes(4) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _packed(rows: NDArray[np.uint8]) -> bytes:
    return zlib_ng.compress(rows.ravel().data, _LEVEL)
