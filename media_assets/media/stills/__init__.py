"""Opens an image with the reader that the table of formats names. Each reader is a module with an `open_still`."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from media_assets.formats import BY_MIME
from media_assets.media.decoding import Refusal, Unsupported, decoding
from media_assets.media.stills.still import NeedsExtra, Still
from media_assets.store.media.item import Item

# The extra and the libraries that a reader needs. Pillow alone reads most TIFFs.
_EXTRAS = {
    "heif": ("av", ["av"]),
    "jxl": ("images", ["imagecodecs"]),
    "raw": ("images", ["rawpy"]),
    "svg": ("images", ["resvg_py"]),
    "tiff": ("images", ["imagecodecs", "tifffile"]),
}


def missing_extra(mime: str) -> str | None:
    extra, libraries = _EXTRAS.get(str(BY_MIME[mime].reader), (None, []))
    return None if all(map(find_spec, libraries)) else extra


@contextmanager
def opened(item: Item) -> Iterator[Still]:
    with decoding(item, "an image") as source:
        mime = source.mime()
        if mime == "text/plain" and importlib.import_module(f"{__name__}.svg").is_svg(source.stream):
            mime = "image/svg+xml"
        if not mime.startswith("image/"):
            what = f"its contents are {mime}" if item.size else "it is empty"
            raise Refusal(f"{what}. Convert it, or leave it out with accepts=ma.images.MIME_TYPES.")
        if not (reader := mime in BY_MIME and BY_MIME[mime].reader):
            raise Unsupported(mime)
        module = importlib.import_module(f"{__name__}.{reader if reader.islower() else 'pillow'}")
        source.stream.seek(0)
        try:
            yield module.open_still(source.stream, mime)
        except ModuleNotFoundError as error:
            if extra := missing_extra(mime):
                raise NeedsExtra(f"this {mime}", extra) from error
            raise
