"""Still images: upright, in sRGB and without their metadata."""

import os
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

import pic_scale
from PIL import Image

from media_assets import formats
from media_assets.media import colour, pictures, stills
from media_assets.media.decoding import require_positive
from media_assets.media.pictures import PictureFormat
from media_assets.media.stills import private_pillow
from media_assets.media.stills.still import SIDEWAYS, UPRIGHT, Box, Still
from media_assets.store.media.item import Item

MIME_TYPES = formats.decodable("image/")

_UNREVISED = ("image/bmp", "image/gif", "image/jpeg", "image/webp")
# When results change, raise a number here: those items then run again, and all failures are tried again. A key is a
# mime type or "*", after the name of a function if only that one changed.
REVISIONS = {
    "probe image/jpeg": 1,
    "probe image/webp": 1,
    # Installing an extra counts as a change, too.
    **{mime: -1 if stills.missing_extra(mime) else 1 for mime in formats.known("image/") if mime not in _UNREVISED},
}


class ImageInfo(NamedTuple):
    """`width` and `height` are as displayed. `taken_at` is the camera's local time, with no zone."""

    width: int
    height: int
    frames: int
    taken_at: datetime | None


def probe(item: Item) -> ImageInfo:
    """What the header says. Damage further into the file may go unnoticed."""
    with stills.opened(item) as still:
        width, height = still.size[::-1] if still.orientation() in SIDEWAYS else still.size
        return ImageInfo(width, height, still.frames(), still.taken_at())


def load(item: Item, max_size: int | None = None, *, keep_alpha: bool = False) -> Image.Image:
    """The first frame in RGB, with neither side over `max_size`. Transparency becomes white unless it is kept."""
    require_positive(max_size=max_size)
    with stills.opened(item) as still:
        return _picture(still, max_size, keep_alpha)


def text(item: Item, *, model: str | os.PathLike[str] | None = None) -> Iterator[str]:
    """The text in each page, read as `ma.pdf.text` reads a scan. Only a TIFF has more than one."""
    from media_assets.media.documents import ocr

    for picture in _pages(item, ocr.MAX_SIZE):
        yield ocr.read(picture, model)


def thumbnail(item: Item, size: int = 256, *, format: PictureFormat = "jpeg", quality: int = 80) -> bytes:
    """The image with neither side over `size`, never enlarged. PNG and WebP keep transparency."""
    require_positive(size=size)
    return pictures.encode(load(item, size, keep_alpha=format != "jpeg"), format, quality)


def perceptual_hash(item: Item) -> int:
    """A 64-bit hash that changes little when a picture is resized, recompressed or lightly edited.

    The top bit is always clear, so it fits signed and unsigned columns alike.
    """
    from media_assets.media.perceptual import hash_picture

    return hash_picture(load(item, 128))


def group_near_duplicates(hashes: Iterable[int], max_distance: int = 4) -> list[int]:
    """For each hash, the position of the first in its group.

    Two hashes are in one group when a chain of steps, each of at most `max_distance` differing bits, joins them.
    """
    from media_assets.media.hamming import group

    return group(hashes, max_distance)


def _pages(item: Item, max_size: int) -> Iterator[Image.Image]:
    with stills.opened(item) as still:
        for page in still.pages():
            yield _picture(page, max_size, keep_alpha=False)


def _picture(still: Still, max_size: int | None, keep_alpha: bool) -> Image.Image:
    image, profile, box = still.pixels(max_size)
    # Shrinking comes first, so that the other steps have few pixels to work on.
    picture = _shrunk(colour.to_8_bit(private_pillow.ordinary(image)), pictures.fit(still.size, max_size), box)
    picture = colour.to_srgb(picture, profile, keep_alpha=keep_alpha)
    if (turn := UPRIGHT.get(still.orientation())) is not None:
        picture = picture.transpose(turn)
    picture.info = {}
    return picture


def _shrunk(image: Image.Image, size: tuple[int, int], box: Box | None) -> Image.Image:
    if box == (0, 0, *image.size) and image.mode != "CMYK" and size != image.size:
        picture: Image.Image = pic_scale.resize(image, size, pic_scale.Resampling.BICUBIC)  # a third of Pillow's time
        return picture
    return image.resize(size, box=box, reducing_gap=3)
