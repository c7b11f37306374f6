"""The formats that Pillow reads. No other plugin ever sees a file: some are little tested, and one runs Ghostscript."""

from contextlib import suppress
from datetime import datetime
from typing import BinaryIO

from PIL import ExifTags, Image, ImageFile

from media_assets.formats import BY_MIME
from media_assets.media import pictures
from media_assets.media.stills import dates, private_pillow
from media_assets.media.stills.still import Pixels, Still

# A JPEG's reduced scales are coarse filters, so the last of the shrinking is left to a good one.
_DRAFT_MARGIN = 1.5
# The JPEG decoder takes a slower path near the end of each block that it is given.
_READ_AT_ONCE = 1 << 20
_IPTC_RESOURCE = 1028


class PillowStill(Still):
    def __init__(self, stream: BinaryIO, image: Image.Image) -> None:
        self.stream, self.image, self.size = stream, image, image.size
        pictures.check_pixels(*image.size)

    def pixels(self, max_size: int | None) -> Pixels:
        width, height = pictures.fit(self.size, max_size)
        draft = self.image.draft(None, (int(width * _DRAFT_MARGIN), int(height * _DRAFT_MARGIN)))
        vars(self.image)["decodermaxblock"] = _READ_AT_ONCE
        self.image.load()
        return Pixels(self.image, self.image.info.get("icc_profile"), draft[1] if draft else None)

    def orientation(self) -> int:
        with suppress(Exception):  # damaged EXIF does not spoil the pixels
            return int(self.image.getexif().get(ExifTags.Base.Orientation, 1))
        return 1

    def frames(self) -> int:
        return getattr(self.image, "n_frames", 1)

    def taken_at(self) -> datetime | None:
        exif, info = None, self.image.info
        with suppress(Exception):
            exif = self.image.getexif()
        return dates.taken_at(exif, info.get("xmp"), info.get("photoshop", {}).get(_IPTC_RESOURCE))


def open_still(stream: BinaryIO, mime: str) -> Still:
    plugin = str(BY_MIME[mime].reader)
    return PillowStill(stream, _largest_icon(stream) if plugin == "Ico" else open_image(stream, plugin))


def open_image(stream: BinaryIO, plugin: str) -> ImageFile.ImageFile:
    stream.seek(0)
    image: ImageFile.ImageFile = getattr(private_pillow.plugin(plugin), f"{plugin}ImageFile")(stream)
    return image


def _largest_icon(stream: BinaryIO) -> Image.Image:
    """`IcoImageFile` would decode it before its size can be checked."""
    icon: Image.Image = private_pillow.plugin("Ico").IcoFile(stream).frame(0)
    return icon
