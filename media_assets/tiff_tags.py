"""The few tags that tell what a TIFF holds, read without a decoder."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

SUBFILE_TYPE, WIDTH, PHOTOMETRIC, MAKE, SUB_DIRECTORIES, DNG_VERSION = 254, 256, 262, 271, 330, 50706
_SHORT, _LONG = 3, 4
_MOST_TAGS = 4096


def directories(stream: BinaryIO) -> Iterator[dict[int, int]]:
    """For each picture, each tag's number, or the offset of a longer value. It ends where the bytes make no sense."""
    stream.seek(0)
    header = stream.read(16)
    order, is_big = "<" if header.startswith(b"II") else ">", b"+" in header[2:4]
    counter, offset = (struct.Struct(order + code) for code in ("QQ" if is_big else "HI"))
    entry, seen = struct.Struct(order + ("HHQ8s" if is_big else "HHI4s")), {0}
    with suppress(struct.error, OverflowError):
        (start,) = offset.unpack_from(header, offset.size)
        while start not in seen:
            seen.add(start)
            stream.seek(start)
            (count,) = counter.unpack(stream.read(counter.size))
            if count > _MOST_TAGS or len(entries := stream.read(count * entry.size)) < count * entry.size:
                return
            following = stream.read(offset.size)
            yield {
                tag: struct.unpack_from({_SHORT: order + "H", _LONG: order + "I"}.get(kind, offset.format), value)[0]
                for tag, kind, _, value in entry.iter_unpack(entries)
            }
            (start,) = offset.unpack(following)
