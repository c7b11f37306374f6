"""A second import of Pillow's Python modules, under a name of ours, for reading files.

Pillow's readers obey settings that hold for a whole process. Its limit on pixels refuses large photos, and
`LOAD_TRUNCATED_IMAGES` hides damage. With this copy, we neither obey the user's settings nor change them.
"""

import importlib
import sys
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any

import PIL
from PIL import Image, _imaging

from media_assets.limits import PIXELS
from media_assets.media import pictures
from media_assets.media.decoding import PRIVATE_PILLOW

_spec: Any = spec_from_file_location(PRIVATE_PILLOW, PIL.__file__)
sys.modules[PRIVATE_PILLOW] = module_from_spec(_spec)
sys.modules[f"{PRIVATE_PILLOW}._imaging"] = _imaging  # one C module, so that pixels pass between the two
_spec.loader.exec_module(sys.modules[PRIVATE_PILLOW])
_image: Any = importlib.import_module(f"{PRIVATE_PILLOW}.Image")
_image._decompression_bomb_check = lambda size, **_: pictures.check_pixels(*size)


def plugin(name: str) -> ModuleType:
    _image.MAX_IMAGE_PIXELS = 2 * PIXELS.value  # the AVIF decoder allows half of it
    return importlib.import_module(f"{PRIVATE_PILLOW}.{name}ImagePlugin")


def ordinary(image: Image.Image) -> Image.Image:
    """The same pixels, in the class that other code knows."""
    image.load()
    return Image.Image._new(image, image.im)
