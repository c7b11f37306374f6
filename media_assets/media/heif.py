"""What HEIC needs beyond Pillow."""

import struct
from functools import cache
from typing import BinaryIO

from media_assets.media.decoding import Damaged


@cache
def register() -> None:
    """On first use only: the import costs as much as several thumbnails."""
    import pi_heif

    pi_heif.register_heif_opener()


def require_whole(stream: BinaryIO, size: int) -> None:
    """libheif leaves the missing tiles of a truncated photo blank and says nothing, so the boxes are checked here."""
    start = 0
    while start + 16 <= size:
        stream.seek(start)
        length, name, long_length = struct.unpack(">I4sQ", stream.read(16))
        start += (long_length if length == 1 else length) or size - start
        if start > size and name == b"mdat":  # what some phones append is not a box, and may state any length
            raise Damaged(f"{start - size:,} bytes are missing")
