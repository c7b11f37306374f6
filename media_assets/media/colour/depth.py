"""Scales samples of any type and depth to 8 bits, which Pillow's own conversion would clip."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_MODES = {1: "L", 3: "RGB", 4: "CMYK"}
_FILLER = 1e38  # rasters mark gaps with the largest float, and do not always say so


def to_picture(
    planes: Sequence[NDArray[Any]],
    *,
    alpha: NDArray[Any] | None = None,
    bits: int | None = None,
    no_data: float | None = None,
    inverted: bool = False,
    measured: bool = False,
) -> Image.Image:
    """Grey, RGB or CMYK, from a plane for each channel. A pixel with no data is transparent.

    Samples that are `measured`, such as heights, have no agreed white. Nor have signed, 32-bit and floating-point ones.
    """
    known = [_known(plane, no_data) for plane in planes]
    kind = planes[0].dtype
    full = 2 ** (bits or 8 * kind.itemsize) - 1
    has_white = kind.kind in "bu" and kind.itemsize <= (1 if measured else 2)
    black, white = ((0, full) if has_white else _extremes(planes, known))[:: -1 if inverted else 1]
    picture = Image.merge(_MODES[len(planes)], [_scaled(plane, black, white) for plane in planes])
    if picture.mode == "CMYK":
        return picture
    shown = np.logical_or.reduce(known)
    if alpha is not None:
        # GDAL writes 255 for opaque, however deep the samples are.
        opaque = 255 if alpha.max() == 255 else full if kind.kind == "u" else float(alpha.max())
        picture.putalpha(_scaled(alpha * shown, 0, 1 if kind.kind == "f" and opaque <= 1 else opaque))
    elif not shown.all():
        picture.putalpha(Image.fromarray(shown))
    return picture


def _known(plane: NDArray[Any], no_data: float | None) -> NDArray[np.bool_]:
    with np.errstate(over="ignore"):
        known: NDArray[np.bool_] = np.abs(plane) < _FILLER if plane.dtype.kind == "f" else np.ones(plane.shape, bool)
        return known if no_data is None else known & (plane != no_data)


def _extremes(planes: Sequence[NDArray[Any]], known: Sequence[NDArray[np.bool_]]) -> tuple[float, float]:
    values = (plane[where] for plane, where in zip(planes, known, strict=True))
    ends = [float(end) for each in values if each.size for end in (each.min(), each.max())]
    low, high = min(ends, default=0), max(ends, default=1)
    return (0, 1) if low >= 0 and high <= 1 else (low, high)


def _scaled(plane: NDArray[Any], black: float, white: float) -> Image.Image:
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.subtract(plane, black, dtype=np.result_type(plane, np.float32))
        values *= 255 / ((white - black) or 1)
        values += 0.5
        return Image.fromarray(values.clip(0, 255, out=values).astype(np.uint8))
