"""The DCT hash of a picture."""

import numpy as np
from PIL import Image

_SIDE = 32
_COSINES = np.cos(np.pi / _SIDE * np.outer(np.arange(8), np.arange(_SIDE) + 0.5))


def hash_picture(picture: Image.Image) -> int:
    """One bit for each of the 8 x 8 lowest frequencies: whether it is above their median."""
    grey = np.asarray(picture.convert("F").resize((_SIDE, _SIDE), Image.Resampling.LANCZOS), dtype=np.float64)
    # The first is mere brightness. Rounding keeps arithmetic noise from deciding the bits of a plain picture.
    frequencies = (_COSINES @ grey @ _COSINES.T).ravel()[1:].round(1)
    return int.from_bytes(np.packbits([False, *(frequencies > np.median(frequencies))]).tobytes())
