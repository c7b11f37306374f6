"""The size and the encoding of a picture, whether it came from an image, a page or a video."""

import io
from typing import Literal, get_args

from PIL import Image

from media_assets.errors import InvalidInputError
from media_assets.limits import PAGES, PIXELS
from media_assets.media.decoding import Refusal

PictureFormat = Literal["jpeg", "png", "webp"]


def too_large(what: str) -> Refusal:
    return Refusal(
        f"{what} is over {PIXELS}. If you trust the file and have the memory, raise {PIXELS.variable} and retry it."
    )


def check_pages(count: int, at_least: str = "") -> None:
    if count > PAGES.value:
        raise Refusal(f"it has {at_least}{count:,} pages, which is over {PAGES}. Split it, or raise {PAGES.variable}.")


def check_pixels(width: int, height: int) -> None:
    if width * height > PIXELS.value:
        raise too_large(f"{width} x {height}")


def fit(size: tuple[int, int], max_size: int | None) -> tuple[int, int]:
    """`size`, shrunk if need be so that neither side is over `max_size`."""
    if max_size is None or max(size) <= max_size:
        return size
    scale = max_size / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def check_encoding(format: PictureFormat, quality: int) -> None:
    if format not in get_args(PictureFormat):
        raise InvalidInputError(f"format={format!r} is not supported. Use one of {', '.join(get_args(PictureFormat))}.")
    if not 1 <= quality <= 100:
        raise InvalidInputError(f"quality={quality!r} cannot be used. Give a number from 1 to 100.")


def encode(picture: Image.Image, format: PictureFormat, quality: int = 80) -> bytes:
    check_encoding(format, quality)
    buffer = io.BytesIO()
    # For PNG, the default level of 6 takes much longer to save little.
    picture.save(buffer, format, quality=quality, compress_level=3)
    return buffer.getvalue()
