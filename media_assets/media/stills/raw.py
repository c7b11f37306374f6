"""Camera raw files, through LibRaw."""

import io
import re
from contextlib import suppress
from datetime import datetime
from typing import BinaryIO

from PIL import Image

from media_assets.media import pictures
from media_assets.media.decoding import Damaged, Unsupported
from media_assets.media.stills import dates, jpeg
from media_assets.media.stills.still import Pixels, Still

_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # by LibRaw's `flip`
# Where CR3, RAF and MRW keep their EXIF. LibRaw gives the date only after it has unpacked the whole mosaic.
_EXIF = re.compile(rb"(?:CMT2|Exif\0\0|\0TTW....)(?=II\*\0|MM\0\*)", re.DOTALL)
_HEADER_BYTES = 2**18


class _Raw(Still):
    def __init__(self, stream: BinaryIO, mime: str) -> None:
        import rawpy

        self._stream, self._raw = stream, rawpy.RawPy()
        try:
            self._raw.open_buffer(stream)
        except rawpy.LibRawFileUnsupportedError as error:
            raise Unsupported(f"its camera or compression ({mime})") from error
        self._sizes = sizes = self._raw.sizes
        pictures.check_pixels(sizes.raw_width, sizes.raw_height)
        aspect = sizes.pixel_aspect
        self.size = round(sizes.width * max(aspect, 1)), round(sizes.height / min(aspect, 1))

    def orientation(self) -> int:
        return _ORIENTATIONS[self._sizes.flip & 7]

    def taken_at(self) -> datetime | None:
        self._stream.seek(0)
        head = self._stream.read(_HEADER_BYTES)
        found = _EXIF.search(head)
        return dates.in_tiff(self._stream) or (dates.taken_at(head[found.end() :]) if found else None)

    def pixels(self, max_size: int | None) -> Pixels:
        import rawpy

        wanted = max(pictures.fit(self.size, max_size))
        if wanted < max(self.size) and (preview := self._preview(wanted)):
            return preview
        try:
            samples = self._raw.postprocess(use_camera_wb=True, half_size=2 * wanted <= max(self.size), user_flip=0)
        except rawpy.LibRawFileUnsupportedError as error:
            raise Unsupported("its compression") from error
        except (rawpy.LibRawIOError, rawpy.LibRawDataError) as error:
            raise Damaged("the sensor's data cannot be read") from error
        picture = Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)
        # The mosaic of a Super CCD lies at 45 degrees, and only developing it gives its shape.
        self.size = self.size if _is_alike(picture.size, self.size) else picture.size
        return Pixels(picture)

    def _preview(self, wanted: int) -> Pixels | None:
        """The camera's own rendering, if it is large enough. It is far quicker than developing the mosaic."""
        import rawpy

        with suppress(rawpy.LibRawNonFatalError, OSError, SyntaxError):
            embedded = self._raw.extract_thumb()
            if isinstance(embedded.data, bytes):
                still = jpeg.open_still(io.BytesIO(embedded.data), "image/jpeg")
                # One that a camera cropped, padded or turned is not the picture that `size` describes.
                if max(still.size) >= wanted and _is_alike(still.size, self.size):
                    return still.pixels(wanted)
        return None


def open_still(stream: BinaryIO, mime: str) -> Still:
    return _Raw(stream, mime)


def _is_alike(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return abs(one[0] * other[1] / (one[1] * other[0]) - 1) < 0.03
