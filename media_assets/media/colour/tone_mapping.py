"""Brings HDR and wide colours into sRGB, as a table that Pillow applies."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import ImageFilter

from media_assets.media.colour.signal import BT2020, DISPLAY_P3, HLG, LINEAR, PQ, Signal

Values = NDArray[np.float64]

_STEPS = 52  # every fifth 8-bit value
_WHITE_NITS = 203  # of paper in an HDR scene, by ITU-R BT.2408
_KNEE = 0.5  # the share of white up to which light is shown as it is
_TO_BT709 = {
    BT2020: [[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]],
    DISPLAY_P3: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0982]],
}


@lru_cache(maxsize=4)
def table_for(signal: Signal) -> ImageFilter.Color3DLUT:
    encoded = np.indices((_STEPS,) * 3).reshape(3, -1)[::-1].T / (_STEPS - 1)
    light = _light(encoded, signal.transfer)
    light = np.einsum("ij,nj->ni", _TO_BT709.get(signal.primaries, np.eye(3)), light).clip(0)
    if signal.transfer in (PQ, HLG):
        # Highlights approach white and never clip.
        excess = (light - _KNEE).clip(0) / (1 - _KNEE)
        light = light.clip(max=_KNEE) + (1 - _KNEE) * excess / (1 + excess)
    return ImageFilter.Color3DLUT(_STEPS, _srgb(light.clip(0, 1)).astype(np.float32).ravel())


def _srgb(light: Values) -> Values:
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def _light(encoded: Values, transfer: int) -> Values:
    """White is 1. The curves are those of ITU-R BT.2100, with HLG on a display of 1,000 nits."""
    if transfer == PQ:
        power = encoded ** (1 / 78.84375)
        relative: Values = ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
        return relative * 10_000 / _WHITE_NITS
    if transfer == HLG:
        scene = np.where(encoded < 0.5, encoded**2 / 3, (np.exp((encoded - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        luminance = (scene * [0.2627, 0.678, 0.0593]).sum(axis=1, keepdims=True)
        return np.asarray(scene * luminance**0.2 * 1000 / _WHITE_NITS)
    if transfer == LINEAR:
        return encoded
    return np.where(encoded < 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
