"""When a picture was taken, by the clock of its camera. Damaged metadata gives no date, and no error."""

import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, BinaryIO

from PIL import ExifTags, Image

from media_assets import tiff_tags

_EXIF_TAGS = (ExifTags.Base.DateTimeOriginal, ExifTags.Base.DateTimeDigitized)
_XMP_NAMES = (rb"exif:DateTimeOriginal", rb"photoshop:DateCreated", rb"exif:DateTimeDigitized", rb"x[am]p:CreateDate")
_IPTC_RECORDS = ((b"\x37", b"\x3c"), (b"\x3e", b"\x3f"))  # the date and time of creation, then of digitising
_MOST_IPTC_BYTES = 2**16
_DATE = re.compile(r"\s*(\d{4})\D?(\d\d)\D?(\d\d)(?:[ T](\d\d)\D?(\d\d)(?:[:.]?(\d\d))?)?")


def taken_at(exif: Image.Exif | bytes | None, xmp: object = None, iptc: object = None) -> datetime | None:
    """The first date that has a time of day, or else the first date."""
    found = []
    for text in (*_in_exif(exif), *_in_xmp(xmp), *_in_iptc(iptc)):
        with suppress(ValueError):  # such as the zeros of a clock that was never set
            if parts := _DATE.match(text):
                year, month, day, hour, minute, second = map(int, parts.groups("0"))
                found.append((not parts[4], datetime(year, month, day, hour, minute, second)))
    return min(found, key=lambda each: each[0])[1] if found else None


def in_tiff(stream: BinaryIO) -> datetime | None:
    """Also of the raw formats that differ from TIFF only in their first bytes."""
    exif, xmp, iptc = Image.Exif(), None, None
    with suppress(Exception):
        stream.seek(0)
        header = stream.read(16)
        exif.endian, exif.bigtiff = "<" if header.startswith(b"II") else ">", header[2:3] == b"+"
        if header[3:4] != b"+":  # Pillow cannot read big-endian BigTIFF
            start = struct.unpack_from(exif.endian + ("8xQ" if exif.bigtiff else "4xI"), header)[0]
            exif.load_from_fp(stream, start)
            xmp = exif.get(ExifTags.Base.XMLPacket)
        stream.seek(next(tiff_tags.directories(stream))[ExifTags.Base.IPTCNAA])
        iptc = stream.read(_MOST_IPTC_BYTES)
    return taken_at(exif, xmp, iptc)


def _in_exif(exif: Image.Exif | bytes | None) -> Iterator[str]:
    with suppress(Exception):
        if isinstance(exif, bytes):
            data, exif = exif, Image.Exif()
            exif.load(data)
        tags: Mapping[int, Any] = {} if exif is None else exif.get_ifd(ExifTags.IFD.Exif) or exif
        yield from (str(tags[tag]) for tag in _EXIF_TAGS if tag in tags)


def _in_xmp(xmp: object) -> Iterator[str]:
    """A property is an attribute or an element."""
    data = xmp.encode() if isinstance(xmp, str) else xmp if isinstance(xmp, bytes) else b""
    for name in _XMP_NAMES:
        if found := re.search(name + rb"""(?:\s*=\s*["']|>)([^"'<]+)""", data):
            yield found[1].decode(errors="replace")


def _in_iptc(iptc: object) -> Iterator[str]:
    if not isinstance(iptc, bytes):
        return
    for date_record, time_record in _IPTC_RECORDS:
        if date := re.search(rb"\x1c\x02" + re.escape(date_record) + rb"\0\x08(\d{8})", iptc):
            time = re.search(rb"\x1c\x02" + re.escape(time_record) + rb"\0[\x06\x0b](\d{6})", iptc)
            yield (date[1] + (b" " + time[1] if time else b"")).decode()
