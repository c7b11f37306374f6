"""PNG, with the HDR signal that Pillow does not read."""

import re
from typing import BinaryIO

from media_assets.media.colour.signal import Signal
from media_assets.media.stills.pillow import PillowStill, open_image
from media_assets.media.stills.still import Pixels, Still


class _Png(PillowStill):
    def __init__(self, stream: BinaryIO) -> None:
        image = open_image(stream, "Png")
        header_length = stream.tell()
        stream.seek(0)
        stated = re.search(rb"\0\0\0\x04cICP(..)", stream.read(header_length), re.DOTALL)
        self._signal = Signal(*stated[1]) if stated else None
        super().__init__(stream, image)

    def pixels(self, max_size: int | None) -> Pixels:
        pixels = super().pixels(max_size)
        return pixels._replace(profile=self._signal) if self._signal and self._signal.needs_mapping else pixels

    def orientation(self) -> int:
        self.image.load()  # its EXIF may follow the pixels
        return super().orientation()


def open_still(stream: BinaryIO, mime: str) -> Still:
    return _Png(stream)
