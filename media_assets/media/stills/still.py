"""What every reader of images gives."""

from abc import ABC, abstractmethod
from datetime import datetime
from typing import NamedTuple

from PIL import Image

from media_assets.errors import MissingExtraError
from media_assets.media.colour.signal import Signal
from media_assets.media.decoding import Refusal

Box = tuple[float, float, float, float]

# By EXIF orientation.
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = (5, 6, 7, 8)


class NeedsExtra(Refusal):
    """It is a verdict on the item, so that the other items are built and this one is listed."""

    def __init__(self, what: str, extra: str) -> None:
        super().__init__(str(MissingExtraError.needed_for(what, extra)))


class Pixels(NamedTuple):
    image: Image.Image
    profile: bytes | Signal | None = None
    box: Box | None = None
    """The picture within a JPEG that was decoded at a reduced scale, whose last pixels may be partial."""


class Still(ABC):
    """Opening reads the header alone, and checks the limit on pixels."""

    size: tuple[int, int]
    """Before `orientation` is applied."""

    @abstractmethod
    def pixels(self, max_size: int | None) -> Pixels:
        """The first frame. A reader may decode it smaller, though not below `max_size`."""

    def orientation(self) -> int:
        """As EXIF numbers it."""
        return 1

    def frames(self) -> int:
        return 1

    def pages(self) -> "list[Still]":
        """The frames that are pages of a document, unlike those of an animation."""
        return [self]

    def taken_at(self) -> datetime | None:
        return None
