"""TIFF: by Pillow where that is known to be right, and otherwise by tifffile."""

import math
from contextlib import suppress
from datetime import datetime
from itertools import islice
from operator import add
from typing import Any, BinaryIO, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import TiffImageFile

from media_assets import tiff_tags
from media_assets.limits import PAGES, PIXELS
from media_assets.media import pictures
from media_assets.media.colour import depth
from media_assets.media.decoding import Damaged, Unsupported
from media_assets.media.stills import dates
from media_assets.media.stills.pillow import open_image
from media_assets.media.stills.still import SIDEWAYS, UPRIGHT, Pixels, Still

_NO_DATA = 42113  # GDAL's tag
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_CHANNELS = {_WHITE_IS_ZERO: 1, _BLACK_IS_ZERO: 1, _RGB: 3, _PALETTE: 1, _CMYK: 4}
_UNSIGNED, _SIGNED, _FLOAT = 1, 2, 3
_PREMULTIPLIED, _ALPHA = 1, 2
_OVERVIEW_OR_MASK, _LZW = 0b101, 5
_MOST_BYTES_A_PIXEL = 8  # as many as the deepest of other formats


class _Tiff(Still):
    """It comes out upright, because Pillow turns a TIFF by itself."""

    def __init__(self, stream: BinaryIO, index: int, tags: dict[int, Any]) -> None:
        self._stream, self._index, self._tags = stream, index, tags
        self._stored_size = self._tags.get(Tag.ImageWidth, 0), self._tags.get(Tag.ImageLength, 0)
        if not all(self._stored_size):
            raise Damaged("its tags cannot be read")
        pictures.check_pixels(*self._stored_size)
        pictures.check_pixels(self._tags.get(Tag.TileWidth, 0), self._tags.get(Tag.TileLength, 0))
        self._turn = self._tags.get(Tag.Orientation, 1)
        self.size = self._stored_size[::-1] if self._turn in SIDEWAYS else self._stored_size

    def frames(self) -> int:
        return len(self._pages()) or 1

    def pages(self) -> list[Still]:
        return [_Tiff(self._stream, *page) for page in self._pages()] or [self]

    def _pages(self) -> list[tuple[int, dict[int, Any]]]:
        found = list(islice(tiff_tags.directories(self._stream), PAGES.value + 1))
        pictures.check_pages(len(found), "at least ")
        return [each for each in enumerate(found) if not each[1].get(tiff_tags.SUBFILE_TYPE, 0) & _OVERVIEW_OR_MASK]

    def taken_at(self) -> datetime | None:
        return dates.in_tiff(self._stream)

    def pixels(self, max_size: int | None) -> Pixels:
        self._stream.seek(0)
        image = None
        if self._stream.read(4) != b"MM\0+":  # Pillow cannot read big-endian BigTIFF
            with suppress(SyntaxError, OSError):
                (opened := cast(TiffImageFile, open_image(self._stream, "Tiff"))).seek(self._index)
                image = opened
        if image is not None and _suits_pillow(image):
            return self._by_pillow(image)
        self._stream.seek(0)
        picture, profile = _by_tifffile(self._stream, self._index)
        return Pixels(picture.transpose(UPRIGHT[self._turn]) if self._turn in UPRIGHT else picture, profile)

    def _by_pillow(self, image: TiffImageFile) -> Pixels:
        tags, profile = image.tag_v2, image.info.get("icc_profile")
        if Tag.Orientation not in tags:
            image.getexif().pop(Tag.Orientation, None)  # it is only in the XMP
        image.load()
        if image.mode.startswith("P"):
            image.putpalette(_palette(np.reshape(tags[Tag.ColorMap], (3, -1))).tobytes())
        if not image.mode.startswith(("I", "F")):
            return Pixels(image, profile)
        return Pixels(_picture(np.asarray(image)[None], dict(tags)), profile)


def open_still(stream: BinaryIO, mime: str) -> Still:
    return _Tiff(stream, 0, next(tiff_tags.directories(stream), {}))


def _suits_pillow(image: TiffImageFile) -> bool:
    """It opens more than it reads rightly."""
    tags, is_raw = image.tag_v2, image.info["compression"] == "raw"
    bits, kind = tags.get(Tag.BitsPerSample, (1,))[0], tags.get(Tag.SampleFormat, (_UNSIGNED,))[0]
    if image.info["compression"] in ("webp", "zstd"):  # not every build has them
        return False
    if tags.get(Tag.PlanarConfiguration) == 2 and tags.get(Tag.SamplesPerPixel, 1) > 1:
        return (bits, kind) == (8, _UNSIGNED) and image.mode in ("RGB", "CMYK")
    if kind == _UNSIGNED:
        return bool(bits <= 8 or (bits <= 16 and (image.mode.startswith("I") or _NO_DATA not in tags)))
    return bool(bits > 8 and (is_raw or tags.prefix == b"II"))


def _by_tifffile(stream: BinaryIO, index: int) -> tuple[Image.Image, bytes | None]:
    import imagecodecs
    import tifffile

    with tifffile.TiffFile(stream, name="item") as file:
        page = cast(tifffile.TiffPage, file.pages[index])
        tags = {tag.code: tag.value for tag in page.tags.values()}
        if page.photometric == _YCBCR and page.compression in (6, 7):  # the JPEG decoder converts it
            tags[Tag.PhotometricInterpretation] = _RGB
        if tags.get(Tag.PhotometricInterpretation, _BLACK_IS_ZERO) not in _CHANNELS or page.sampleformat > _FLOAT:
            raise Unsupported(f"a TIFF of {page.dtype} samples in {getattr(page.photometric, 'name', 'its colours')}")
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            raise Unsupported(f"TIFF compression {page.compression}")
        if page.dtype is None or not page.size:
            raise Unsupported(f"a TIFF with samples of {page.bitspersample} bits in format {page.sampleformat}")
        size = max(page.size, math.prod(page.chunks)) * page.dtype.itemsize
        if size > _MOST_BYTES_A_PIXEL * PIXELS.value:
            raise pictures.too_large(f"{size:,} bytes, at {_MOST_BYTES_A_PIXEL} a pixel,")
        if not any(page.dataoffsets) or max(map(add, page.dataoffsets, page.databytecounts)) > file.filehandle.size:
            raise Damaged("its pixels are missing")  # tifffile would fill them in
        if page.compression == _LZW:  # through libtiff: imagecodecs' own decoder of 2026.3 crashes on damaged data
            stream.seek(0)
            try:
                planes = imagecodecs.tiff_decode(stream.read(), index).reshape(page.shaped)[:, 0]
            except (ValueError, IndexError) as error:
                raise Damaged(error) from error
        else:
            planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    return _picture(planes[..., 0] if len(planes) > 1 else np.moveaxis(planes[0], -1, 0), tags), page.iccprofile


def _picture(planes: NDArray[Any], tags: dict[int, Any]) -> Image.Image:
    photometric = tags.get(Tag.PhotometricInterpretation, _BLACK_IS_ZERO)
    if len(planes) < _CHANNELS[photometric] or (photometric == _PALETTE and np.ndim(tags.get(Tag.ColorMap, 0)) != 2):
        raise Damaged("its tags contradict each other")
    if photometric == _PALETTE:
        return Image.fromarray(_palette(tags[Tag.ColorMap]).take(planes[0], axis=0, mode="clip"))
    channels, no_data = _CHANNELS[photometric], None
    extras = dict(zip(np.atleast_1d(tags.get(Tag.ExtraSamples, ())).tolist(), planes[channels:], strict=False))
    alpha = extras.get(_ALPHA, extras.get(_PREMULTIPLIED))
    has_bands = photometric == _BLACK_IS_ZERO and len(planes) - (alpha is not None) >= 3  # as from a satellite
    with suppress(KeyError, ValueError):
        no_data = float(tags[_NO_DATA])
    picture = depth.to_picture(
        list(planes[: 3 if has_bands else channels]),
        alpha=alpha,
        bits=int(np.max(tags.get(Tag.BitsPerSample, 1))),
        no_data=no_data,
        inverted=photometric == _WHITE_IS_ZERO,
        measured=has_bands or no_data is not None,
    )
    if _PREMULTIPLIED in extras and picture.mode == "RGBA":
        return Image.frombytes("RGBA", picture.size, picture.tobytes(), "raw", "RGBa")
    return picture


def _palette(colours: NDArray[Any]) -> NDArray[np.uint8]:
    """The entries should have 16 bits, but some scanners write 8."""
    return np.asarray(colours.T >> (8 if colours.max() > 255 else 0), np.uint8)
