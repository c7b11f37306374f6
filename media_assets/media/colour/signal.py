"""Colours as video states them."""

from typing import NamedTuple

# The codes of ITU-T H.273, which video, HEIF, AVIF, JPEG XL and PNG share.
BT709, BT2020, DISPLAY_P3 = 1, 9, 12
LINEAR, SRGB, PQ, HLG = 8, 13, 16, 18


class Signal(NamedTuple):
    """How a file that has no ICC profile states its colours."""

    primaries: int
    transfer: int

    @property
    def needs_mapping(self) -> bool:
        return self.primaries in (BT2020, DISPLAY_P3) or self.transfer in (LINEAR, PQ, HLG)
