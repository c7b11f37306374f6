"""From any pixel format and colour profile to 8-bit sRGB."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING, cast

from PIL import Image, ImageChops, ImageMath

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_BITS_PER_SAMPLE, _PHOTOMETRIC, _WHITE_IS_ZERO = 258, 262, 0  # TIFF tags


def to_8_bit(image: Image.Image) -> Image.Image:
    """The image in a mode that resamples well: L, LA, RGB, RGBA or CMYK."""
    if image.mode.startswith(("I", "F")):
        return _deep_grey_to_8_bit(image)
    if image.mode == "CMYK":
        return image
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + ("A" if image.has_transparency_data else "")
    return image if image.mode == mode else image.convert(mode)


def to_srgb(image: Image.Image, profile: bytes | None, *, keep_alpha: bool) -> Image.Image:
    """RGB, or RGBA, from the result of `to_8_bit`. Alpha that is not kept is flattened on white."""
    alpha = image.getchannel("A") if image.mode.endswith("A") else None
    if alpha is not None:
        image = image.convert(image.mode.removesuffix("A"))
    if isinstance(profile, bytes) and (transform := _transform(profile, image.mode)):
        image = transform.apply(image)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None and keep_alpha:
        image.putalpha(alpha)
    elif alpha is not None:
        image.paste("white", mask=ImageChops.invert(alpha))
    return image


def _deep_grey_to_8_bit(image: Image.Image) -> Image.Image:
    """Scales the samples, which Pillow's own conversion would clip at 255."""
    tags = getattr(image, "tag_v2", {})
    samples = image if image.mode == "F" else image.convert("I")
    if image.mode.startswith("I;16"):
        black, white = 0.0, 2.0 ** tags.get(_BITS_PER_SAMPLE, (16,))[0] - 1
    else:  # signed, 32-bit and floating-point samples have no agreed white
        low, high = cast("tuple[float, float]", samples.getextrema())
        black, white = (0.0, 1.0) if low >= 0 and high <= 1 else (low, high)
    if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO:
        black, white = white, black
    scale = 255 / ((white - black) or 1)
    grey = samples.point(lambda value: value * scale + (0.5 - black * scale)).convert("L")
    if (key := image.info.get("transparency")) is not None:
        grey.putalpha(ImageMath.lambda_eval(lambda given: (given["a"] != key) * 255, a=samples).convert("L"))
    return grey


@lru_cache(maxsize=16)  # building one takes longer than a thumbnail, and a camera uses the same profile throughout
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    from PIL import ImageCms

    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:  # viewers, too, ignore a profile that is damaged or made for another colour space
        return None
