"""JPEG, also where only the end marker is missing."""

import hashlib
import io
import re
from contextlib import suppress
from typing import BinaryIO

from media_assets.media.stills.pillow import PillowStill, open_image
from media_assets.media.stills.still import Pixels, Still

_END = b"\xff\xd9"
_NOISE = bytes(range(1, 255))
_SCAN = re.compile(rb"\xff\xda\0[\x08-\x0e](?:\x01..|\x02....|\x03......|\x04........)(.)(.)(.)", re.DOTALL)


class _Jpeg(PillowStill):
    """Further pictures in the file are previews, depth maps and the like, and are not frames."""

    def pixels(self, max_size: int | None) -> Pixels:
        try:
            return super().pixels(max_size)
        except OSError:
            self.stream.seek(0)
            data = self.stream.read().rstrip(b"\xff")
            with suppress(OSError):
                if _has_every_scan(data) and _digest(data + _END) == _digest(data + _continuation(data) + _END):
                    whole = io.BytesIO(data + _END)
                    return PillowStill(whole, open_image(whole, "Jpeg")).pixels(max_size)
            raise


def open_still(stream: BinaryIO, mime: str) -> Still:
    return _Jpeg(stream, open_image(stream, "Jpeg"))


def _digest(data: bytes) -> bytes:
    """libjpeg makes up what is missing. Nothing is, if bytes that are added change no pixel."""
    return hashlib.sha256(open_image(io.BytesIO(data), "Jpeg").tobytes()).digest()


def _continuation(data: bytes) -> bytes:
    """Noise that the decoder would take for more of the picture, also if a restart marker is due."""
    restarts = len(re.findall(rb"\xff[\xd0-\xd7]", data.rpartition(b"\xff\xda")[2]))
    return _NOISE + bytes([0xFF, 0xD0 + restarts % 8]) + _NOISE


def _has_every_scan(data: bytes) -> bool:
    """Whether the scans reach the last bit of all 64 coefficients in each channel."""
    image = open_image(stream := io.BytesIO(data), "Jpeg")
    scans = _SCAN.finditer(data, data.rfind(b"\xff\xda", 0, stream.tell()))
    finished = sum(scan[0][4] * (ord(scan[2]) - ord(scan[1]) + 1) for scan in scans if not ord(scan[3]) & 15)
    return finished >= 64 * len(image.getbands())
