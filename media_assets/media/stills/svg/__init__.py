"""SVG drawings, through resvg. It has no network code, and is handed a drawing that names no file."""

import base64
import io
import json
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from typing import BinaryIO
from urllib.parse import unquote_to_bytes
from xml.etree import ElementTree

from PIL import ImageFont

from media_assets.limits import PIXELS
from media_assets.media import pictures
from media_assets.media.decoding import Damaged, Unsupported
from media_assets.media.stills.pillow import open_image
from media_assets.media.stills.still import Pixels, Still
from media_assets.media.stills.svg import process
from media_assets.store.media.mime import HEAD_BYTES, sniff

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?"
_UNITS = {"": 1, "px": 1, "pt": 96 / 72, "pc": 16, "mm": 96 / 25.4, "cm": 96 / 2.54, "in": 96, "em": 16, "ex": 8}
_UNSIZED = (300, 150)  # as in a browser
_OVERHEAD_BYTES, _LAYERS = 2**29, 4
_EMBEDDED = {"image/gif": "Gif", "image/jpeg": "Jpeg", "image/png": "Png", "image/webp": "WebP"}


class _Drawing(Still):
    def __init__(self, stream: BinaryIO) -> None:
        self._root = _parsed(stream.read())
        view = [float(each) for each in re.findall(_NUMBER, self._root.get("viewBox", ""))][2:]
        has_view = len(view) == 2 and min(view) > 0
        across, down = view if has_view else _UNSIZED
        width, height = _length(self._root.get("width")), _length(self._root.get("height"))
        width = width or (height * across / down if height and has_view else across)
        height = height or (width * down / across if has_view else down)
        self.size = max(1, round(width)), max(1, round(height))
        if not has_view:
            self._root.set("viewBox", f"0 0 {width} {height}")

    def pixels(self, max_size: int | None) -> Pixels:
        import resvg_py  # noqa: F401  # so that its absence is noticed here

        width, height = pictures.fit(self.size, max_size)
        pictures.check_pixels(width, height)
        self._root.attrib |= {"width": str(width), "height": str(height)}
        try:
            drawing = _confined(self._root)
        except RecursionError as error:
            raise Unsupported("such deep nesting") from error
        return Pixels(open_image(io.BytesIO(_drawn(drawing, width * height)), "Png"))


def open_still(stream: BinaryIO, mime: str) -> Still:
    return _Drawing(stream)


def is_svg(stream: BinaryIO) -> bool:
    """Whether the first element of a text is `svg`."""
    stream.seek(0)
    with suppress(ElementTree.ParseError, LookupError, ValueError):
        return _name(next(ElementTree.iterparse(stream, ["start"]))[1].tag) == "svg"
    return False


def _drawn(drawing: str, pixels: int) -> bytes:
    memory = _OVERHEAD_BYTES + 4 * (PIXELS.value + _LAYERS * pixels)
    fonts = {"serif_family": _font("Serif"), "sans_serif_family": _font("Sans")}
    command = [sys.executable, "-P", process.__file__, str(memory), json.dumps(fonts)]
    done = subprocess.run(command, input=drawing.encode(), capture_output=True)
    if not done.returncode:
        return done.stdout
    complaint = done.stderr.decode(errors="replace").strip()
    if "memory allocation" in complaint:
        raise pictures.too_large("a pattern or layer in it")
    if done.returncode == process.REFUSED:
        raise Damaged(complaint)
    if "panicked" in complaint:
        raise Unsupported("something in this drawing")
    raise RuntimeError(f"resvg ended with status {done.returncode}: {complaint[-200:]}")


def _parsed(data: bytes) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(data)  # it loads no outside entity, and bounds the growth of others
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise Damaged(error) from error


def _confined(root: ElementTree.Element) -> str:
    """The drawing, with only the links that point within it or hold their own picture."""
    for element in root.iter():
        for name in [name for name in element.attrib if _name(name) == "href"]:
            link = element.attrib.pop(name).strip()
            if kept := link if link.startswith("#") else _embedded(link):
                element.set(name, kept)
    return ElementTree.tostring(root, "unicode")


def _embedded(link: str) -> str | None:
    """The link is written anew, so that resvg gets the very bytes that were checked."""
    kind, _, contents = link.partition(",")
    if not kind.startswith("data:"):
        return None
    data = unquote_to_bytes(contents)
    with suppress(ValueError, SyntaxError, OSError):  # a browser, too, leaves out a picture that it cannot read
        data = base64.b64decode(data + b"==") if kind.endswith("base64") else data
        if (mime := sniff(data[:HEAD_BYTES], "")) in _EMBEDDED:
            pictures.check_pixels(*open_image(io.BytesIO(data), _EMBEDDED[mime]).size)
        else:
            mime, data = "image/svg+xml", _confined(_parsed(data)).encode()
        return f"data:{mime};base64,{base64.b64encode(data).decode()}"
    return None


@cache
def _font(style: str) -> str | None:
    """resvg leaves text out unless the family that it falls back on is installed, and assumes Microsoft's."""
    for file in (f"Liberation{style}-Regular.ttf", f"DejaVu{style}.ttf", f"Noto{style}-Regular.ttf"):
        with suppress(OSError):
            return ImageFont.truetype(file).getname()[0]
    return None


def _length(text: str | None) -> float | None:
    found = re.fullmatch(rf"\s*({_NUMBER})\s*([a-z]*)\s*", text or "")
    return max(0.0, float(found[1]) * _UNITS.get(found[2], 0)) if found else None


def _name(qualified: str) -> str:
    return qualified.rpartition("}")[2]
