"""From any pixel format, colour profile or HDR signal to 8-bit sRGB."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING

from PIL import Image, ImageChops

from media_assets.media.colour.signal import Signal

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform


def to_8_bit(image: Image.Image) -> Image.Image:
    """The image in a mode that resamples well: L, LA, RGB, RGBA or CMYK."""
    if image.mode.startswith(("I", "F")):
        import numpy as np

        from media_assets.media.colour import depth

        return depth.to_picture([np.asarray(image)], no_data=image.info.get("transparency"))
    if image.mode == "CMYK":
        return image
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + ("A" if image.has_transparency_data else "")
    return image if image.mode == mode else image.convert(mode)


def to_srgb(image: Image.Image, profile: bytes | Signal | None, *, keep_alpha: bool) -> Image.Image:
    """RGB, or RGBA, from the result of `to_8_bit`. Alpha that is not kept is flattened on white."""
    alpha = image.getchannel("A") if image.mode.endswith("A") else None
    if alpha is not None:
        image = image.convert(image.mode.removesuffix("A"))
    if isinstance(profile, bytes) and (transform := _transform(profile, image.mode)):
        image = transform.apply(image)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    if isinstance(profile, Signal):
        image = from_signal(image, profile)
    if alpha is not None and keep_alpha:
        image.putalpha(alpha)
    elif alpha is not None:
        image.paste("white", mask=ImageChops.invert(alpha))
    return image


def from_signal(image: Image.Image, signal: Signal) -> Image.Image:
    if not signal.needs_mapping:
        return image
    from media_assets.media.colour.tone_mapping import table_for

    return image.filter(table_for(signal))


@lru_cache(maxsize=16)  # building one takes longer than a thumbnail, and a camera uses the same profile throughout
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    from PIL import ImageCms

    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:  # viewers, too, ignore a profile that is damaged or made for another colour space
        return None
