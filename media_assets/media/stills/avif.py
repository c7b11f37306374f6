"""AVIF, with the HDR signal that Pillow does not read."""

from typing import BinaryIO

from media_assets.media.stills.heif.items import HeifFile
from media_assets.media.stills.pillow import PillowStill, open_image
from media_assets.media.stills.still import Pixels, Still


class _Avif(PillowStill):
    def pixels(self, max_size: int | None) -> Pixels:
        pixels, file = super().pixels(max_size), HeifFile(self.stream)
        return pixels._replace(profile=pixels.profile or file.items[file.primary].signal())


def open_still(stream: BinaryIO, mime: str) -> Still:
    return _Avif(stream, open_image(stream, "Avif"))
