"""The merged picture in a Photoshop file. Its layers are not frames."""

import io
import struct
from datetime import datetime
from typing import BinaryIO

import numpy as np
from PIL import Image, PsdImagePlugin

from media_assets.media import pictures
from media_assets.media.decoding import Damaged, Unsupported
from media_assets.media.stills import dates
from media_assets.media.stills.pillow import open_image
from media_assets.media.stills.still import Pixels, Still

_HEADER = struct.Struct(">4sH6xHIIHH")
_IPTC, _EXIF, _XMP = 1028, 1058, 1060


class _Psd(Still):
    def __init__(self, stream: BinaryIO) -> None:
        if len(header := stream.read(_HEADER.size)) < _HEADER.size:
            raise Damaged("its header is cut short")
        signature, version, channels, height, width, bits, mode = _HEADER.unpack(header)
        self.size, self._is_deep = (width, height), bits == 16
        pictures.check_pixels(*self.size)
        if version != 1 or (mode, 8 if self._is_deep else bits) not in PsdImagePlugin.MODES:
            raise Unsupported("a large document (PSB)" if version == 2 else f"colour mode {mode} at {bits} bits")
        if self._is_deep:  # Pillow reads only 8 bits, and the rows are those of an 8-bit picture of twice the width
            stream = io.BytesIO(_HEADER.pack(signature, version, channels, height, 2 * width, 8, mode) + stream.read())
        self._image = open_image(stream, "Psd")

    def pixels(self, max_size: int | None) -> Pixels:
        self._image.load()
        # The merged picture is already on white, and a fourth channel may be a mere saved selection.
        image = self._image.convert("RGB") if self._image.mode == "RGBA" else self._image
        if self._is_deep:
            image = Image.frombytes(image.mode, self.size, np.asarray(image)[:, ::2].tobytes())
        return Pixels(image, self._image.info.get("icc_profile"))

    def taken_at(self) -> datetime | None:
        resources = {number: data for number, _, data in getattr(self._image, "resources", ())}
        return dates.taken_at(resources.get(_EXIF), resources.get(_XMP), resources.get(_IPTC))


def open_still(stream: BinaryIO, mime: str) -> Still:
    return _Psd(stream)
