"""JPEG XL, through libjxl."""

import io
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import BinaryIO

import numpy as np

from media_assets.media import pictures
from media_assets.media.colour import depth
from media_assets.media.decoding import Unsupported
from media_assets.media.stills import dates, jpeg
from media_assets.media.stills.boxes import boxes
from media_assets.media.stills.jxl.header import read_header
from media_assets.media.stills.still import Pixels, Still

_HEADER_BYTES, _MOST_METADATA_BYTES = 2**12, 2**24


class _Jxl(Still):
    def __init__(self, stream: BinaryIO) -> None:
        self._stream, head = stream, stream.read(_HEADER_BYTES)
        self._boxes = [] if head.startswith(b"\xff\x0a") else list(boxes(stream))
        if self._boxes:  # the parts of a codestream start with their number
            parts = (
                span._replace(length=min(span.length, _HEADER_BYTES)).read(stream)[4 * (name == b"jxlp") :]
                for name, span in self._boxes
                if name in (b"jxlc", b"jxlp")
            )
            head = b"".join(islice(parts, 2))
        self._header = read_header(head)
        self.size = self._header.size
        pictures.check_pixels(*self.size)

    def orientation(self) -> int:
        return self._header.orientation

    def taken_at(self) -> datetime | None:
        import imagecodecs

        found = {name: span.read(self._stream) for name, span in self._boxes if name in (b"Exif", b"xml ")}
        for packed in (span.read(self._stream) for name, span in self._boxes if name == b"brob"):
            with suppress(imagecodecs.BrotliError):
                found[packed[:4]] = bytes(imagecodecs.brotli_decode(packed[4:], out=_MOST_METADATA_BYTES))
        exif = found.get(b"Exif", b"")
        return dates.taken_at(exif[4 + int.from_bytes(exif[:4]) :], found.get(b"xml "))

    def pixels(self, max_size: int | None) -> Pixels:
        import imagecodecs

        header = self._header
        if len(header.extra_channels) > header.has_alpha:
            raise Unsupported("a JPEG XL with channels other than colour and alpha")
        self._stream.seek(0)
        if b"jbrd" in dict(self._boxes):  # a repacked JPEG, which has its profile and decodes at a reduced scale
            data = imagecodecs.jpegxl_decode_jpeg(self._stream.read(), numthreads=1)
            return jpeg.open_still(io.BytesIO(data), "image/jpeg").pixels(max_size)
        samples = imagecodecs.jpegxl_decode(self._stream.read(), 0, keeporientation=True, numthreads=1)
        planes = list(np.moveaxis(samples.reshape(*self.size[::-1], -1), -1, 0))
        if samples.dtype.kind == "f":
            samples.clip(0, 1, out=samples)
        alpha = planes.pop() if header.has_alpha else None
        bits = header.bits if samples.dtype.kind == "u" else None
        return Pixels(depth.to_picture(planes, alpha=alpha, bits=bits), header.signal)


def open_still(stream: BinaryIO, mime: str) -> Still:
    return _Jxl(stream)
