"""The header of a JPEG XL codestream (ISO/IEC 18181-1). imagecodecs gives nothing but pixels."""

from typing import NamedTuple

from media_assets.media.colour.signal import BT709, DISPLAY_P3, LINEAR, SRGB, Signal
from media_assets.media.decoding import Damaged

_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))
_ENUM = ((0, 0), (1, 0), (2, 4), (18, 6))
_COORDINATE = ((0, 19), (0, 19), (0, 20), (0, 21))
_ALPHA, _SPOT, _MOSAIC = 0, 2, 5
_GREY, _XYB, _CUSTOM, _P3 = 1, 2, 2, 11


class JxlHeader(NamedTuple):
    size: tuple[int, int]
    orientation: int = 1
    is_animated: bool = False
    bits: int = 8
    extra_channels: tuple[int, ...] = ()
    signal: Signal | None = None
    """Of the pixels that libjxl gives."""

    @property
    def has_alpha(self) -> bool:
        return _ALPHA in self.extra_channels


class _Bits:
    def __init__(self, data: bytes) -> None:
        self._rest, self._count = int.from_bytes(data, "little"), 8 * len(data)

    def take(self, count: int = 1) -> int:
        value, self._rest, self._count = self._rest & ((1 << count) - 1), self._rest >> count, self._count - count
        if self._count < 0:
            raise Damaged("its header is cut short")
        return value

    def choice(self, *choices: tuple[int, int]) -> int:
        """Two bits choose an offset, and how many bits are added to it."""
        offset, count = choices[self.take(2)]
        return offset + self.take(count)


def read_header(codestream: bytes) -> JxlHeader:
    if not codestream.startswith(b"\xff\x0a"):
        raise Damaged("it has no codestream")
    bits = _Bits(codestream[2:])
    size, orientation, is_animated = _size(bits), 1, False
    if bits.take():  # all the rest is as usual
        return JxlHeader(size)
    if bits.take():
        orientation = 1 + bits.take(3)
        if bits.take():
            _size(bits)
        if bits.take():
            _skip_preview(bits)
        if is_animated := bool(bits.take()):
            bits.choice((0, 0), (0, 0), (0, 10), (0, 30))
            bits.choice((0, 0), (0, 0), (0, 8), (0, 10))
            bits.choice((0, 0), (0, 3), (0, 16), (0, 32))
            bits.take()
    depth = _depth(bits)
    bits.take()
    extra = tuple(_extra_channel(bits) for _ in range(bits.choice((0, 0), (1, 0), (2, 4), (1, 12))))
    return JxlHeader(size, orientation, is_animated, depth, extra, _signal(bits))


def _size(bits: _Bits) -> tuple[int, int]:
    is_small = bits.take()

    def side() -> int:
        return 8 * (1 + bits.take(5)) if is_small else bits.choice((1, 9), (1, 13), (1, 18), (1, 30))

    height, ratio = side(), bits.take(3)
    return (height * _RATIOS[ratio - 1][0] // _RATIOS[ratio - 1][1] if ratio else side()), height


def _skip_preview(bits: _Bits) -> None:
    side = ((0, 0), (0, 0), (0, 5), (0, 9)) if bits.take() else ((0, 6), (0, 8), (0, 10), (0, 12))
    bits.choice(*side)
    if not bits.take(3):
        bits.choice(*side)


def _depth(bits: _Bits) -> int:
    if not bits.take():
        return bits.choice((8, 0), (10, 0), (12, 0), (1, 6))
    depth = bits.choice((32, 0), (16, 0), (24, 0), (1, 6))
    bits.take(4)
    return depth


def _extra_channel(bits: _Bits) -> int:
    if bits.take():
        return _ALPHA
    kind = bits.choice(*_ENUM)
    _depth(bits)
    bits.choice((0, 0), (0, 0), (0, 0), (0, 3))
    bits.take(8 * bits.choice((0, 0), (0, 4), (16, 5), (48, 10)))  # its name
    bits.take({_ALPHA: 1, _SPOT: 64}.get(kind, 0))
    if kind == _MOSAIC:
        bits.choice((0, 0), (0, 2), (0, 4), (0, 8))
    return kind


def _signal(bits: _Bits) -> Signal | None:
    is_lossy = bits.take()
    if bits.take():
        return None
    if bits.take():  # it has an ICC profile, and libjxl then gives lossy pictures in linear sRGB
        return Signal(BT709, LINEAR) if is_lossy else None
    space, primaries = bits.choice(*_ENUM), BT709
    if space == _XYB:
        return None
    for _ in range(2 * (bits.choice(*_ENUM) == _CUSTOM)):  # the white point
        bits.choice(*_COORDINATE)
    if space != _GREY and (primaries := bits.choice(*_ENUM)) == _CUSTOM:
        for _ in range(6):
            bits.choice(*_COORDINATE)
    transfer = SRGB if bits.take() else bits.choice(*_ENUM)  # a plain gamma is close to that
    return Signal(DISPLAY_P3 if primaries == _P3 else primaries, transfer)
