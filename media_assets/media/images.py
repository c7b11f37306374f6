"""Still images: upright, in sRGB and without their metadata."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import NamedTuple

import pic_scale
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from media_assets.limits import PIXELS
from media_assets.media import colour, heif, pictures, png
from media_assets.media.decoding import Damaged, Refusal, decoding, require_positive
from media_assets.media.pictures import Format
from media_assets.store.media.item import Item
from media_assets.store.media.mime import HEAD_BYTES, sniff

# When results change for a mime type, or for "*", raise its number here: those items then run again.
REVISIONS: dict[str, int] = {}

# No other Pillow plugin ever sees a file: some are little tested, and one runs Ghostscript.
_PILLOW_FORMATS = {
    "image/avif": "AVIF",
    "image/bmp": "BMP",
    "image/gif": "GIF",
    "image/heic": "HEIF",
    "image/heif": "HEIF",
    "image/jpeg": "JPEG",
    "image/png": "PNG",
    "image/tiff": "TIFF",
    "image/webp": "WEBP",
}
MIME_TYPES = tuple(_PILLOW_FORMATS)

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)

# A JPEG's reduced scales are coarse filters, so the last of the shrinking is left to a good one.
_DRAFT_MARGIN = 1.5
# The JPEG decoder takes a slower path near the end of each block that it is given.
_READ_AT_ONCE = 1 << 20


class ImageInfo(NamedTuple):
    """`width` and `height` are as displayed. `taken_at` is the camera's local time, with no zone."""

    width: int
    height: int
    frames: int
    taken_at: datetime | None


def probe(item: Item) -> ImageInfo:
    """What the header says. Damage further into the file may go unnoticed."""
    with _opened(item) as image:
        if image.format == "PNG":
            png.decode_ahead(image)
            image.load()  # its EXIF may follow the pixels
        width, height = image.size[::-1] if _orientation(image) in _SIDEWAYS else image.size
        taken_at = _taken_at(image)
        # Further pictures in a JPEG are previews, depth maps and the like.
        frames = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        return ImageInfo(width, height, frames, taken_at)


def load(item: Item, max_size: int | None = None, *, keep_alpha: bool = False) -> Image.Image:
    """The first frame in RGB, with neither side over `max_size`. Transparency becomes white unless it is kept."""
    require_positive(max_size=max_size)
    with _opened(item) as image:
        size = pictures.fit(image.size, max_size)
        draft = image.draft(None, (int(size[0] * _DRAFT_MARGIN), int(size[1] * _DRAFT_MARGIN)))
        image.decodermaxblock = _READ_AT_ONCE
        if image.format == "PNG":
            png.decode_ahead(image)
        image.load()
        # Shrinking comes first, so that the other steps have few pixels to work on.
        picture = _shrunk(colour.to_8_bit(image), size, draft[1] if draft else None)
        picture = colour.to_srgb(picture, image.info.get("icc_profile"), keep_alpha=keep_alpha)
        if (turn := _UPRIGHT.get(_orientation(image))) is not None:
            picture = picture.transpose(turn)
        picture.info = {}
        return picture


def thumbnail(item: Item, size: int = 256, *, format: Format = "jpeg", quality: int = 80) -> bytes:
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


@contextmanager
def _opened(item: Item) -> Iterator[ImageFile.ImageFile]:
    with decoding(item, "an image") as source:
        mime = sniff(source.stream.read(HEAD_BYTES), "")
        if mime not in _PILLOW_FORMATS:
            what = f"its contents are {mime}" if item.size else "it is empty"
            raise Refusal(f"{what}. Convert it, or leave it out with accepts=ma.images.MIME_TYPES.")
        if _PILLOW_FORMATS[mime] == "HEIF":
            heif.register()
            heif.require_whole(source.stream, item.size)
        if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's own limit must not undercut ours
            Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, PIXELS.value)
        try:
            with Image.open(source.stream, formats=[_PILLOW_FORMATS[mime]]) as image:
                pictures.check_pixels(*image.size)
                yield image
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            raise pictures.too_large("its size") from error
        except UnidentifiedImageError as error:
            raise Damaged(f"the {mime} header cannot be read") from error


def _shrunk(image: Image.Image, size: tuple[int, int], box: tuple[float, float, float, float] | None) -> Image.Image:
    """`box` is the picture within a JPEG that was decoded at a reduced scale, whose last pixels may be partial."""
    if box == (0, 0, *image.size) and image.mode != "CMYK" and size != image.size:
        picture: Image.Image = pic_scale.resize(image, size, pic_scale.Resampling.BICUBIC)  # a third of Pillow's time
        return picture
    return image.resize(size, box=box, reducing_gap=3)


def _orientation(image: Image.Image) -> int:
    if image.format != "TIFF":  # Pillow turns a TIFF upright by itself
        with suppress(Exception):  # damaged EXIF does not spoil the pixels
            return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _taken_at(image: Image.Image) -> datetime | None:
    for tag in (ExifTags.Base.DateTimeOriginal, ExifTags.Base.DateTimeDigitized):
        with suppress(Exception):  # absent, damaged, or the zeros of a clock that was never set
            text = image.getexif().get_ifd(ExifTags.IFD.Exif)[tag]
            return datetime.strptime(text[:19].replace("-", ":").replace("T", " "), "%Y:%m:%d %H:%M:%S")
    return None
