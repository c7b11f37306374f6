"""PDF documents, a page at a time."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple, TypeVar

import pypdfium2 as pdfium

from media_assets.errors import InvalidInputError
from media_assets.media import pictures
from media_assets.media.decoding import MediaStream, Refusal, decoding, require_positive
from media_assets.media.documents.text import page_text
from media_assets.media.pictures import PictureFormat
from media_assets.store.media.item import Item

T = TypeVar("T")

# When results change, raise a number here: those items then run again. See `images.REVISIONS`.
REVISIONS = {"text application/pdf": 1, "render application/pdf": 1}

MIME_TYPES = ("application/pdf",)

_POINTS_PER_INCH = 72
_PAGES_PER_OPENING = 16  # PDFium holds on to all that it has parsed until the document is closed
_PDFIUM = threading.RLock()  # it is not thread-safe, even across documents


class PdfInfo(NamedTuple):
    """`width` and `height` are the first page's, as displayed, in points."""

    width: float
    height: float
    pages: int


def probe(item: Item) -> PdfInfo:
    """The number of pages and the size of the first."""
    with decoding(item, "a PDF") as source, _document(source) as document, _PDFIUM:
        width, height = document.get_page_size(0)
        return PdfInfo(round(width, 2), round(height, 2), len(document))


def page_count(item: Item) -> int:
    return probe(item).pages


def text(item: Item, *, ocr: bool = False, model: str | os.PathLike[str] | None = None) -> Iterator[str]:
    """The text of each page, then what was filled in or typed on it.

    A page with none, such as a scan, is empty. With `ocr` it is read from its picture, by the `model` in a folder or
    by the built-in one.
    """
    if not ocr:
        return _each_page(item, page_text)
    from media_assets.media.documents.ocr import DPI, MAX_SIZE, read

    pages = _each_page(item, lambda page: found if (found := page_text(page)).strip() else _draw(page, DPI, MAX_SIZE))
    return (page if isinstance(page, str) else read(page.to_pil(), model) for page in pages)


def render(
    item: Item, dpi: float = 150, *, max_size: int | None = None, format: PictureFormat = "png", quality: int = 80
) -> Iterator[bytes]:
    """A picture of each page, at `dpi` or at whatever less keeps both sides within `max_size`."""
    require_positive(dpi=dpi, max_size=max_size)
    pictures.check_encoding(format, quality)
    pages = _each_page(item, lambda page: _draw(page, dpi, max_size or math.inf))
    if format == "png":
        from media_assets.media.documents import png  # it needs NumPy, which text does not

        return (png.encode(bitmap.to_numpy()) for bitmap in pages)
    return (pictures.encode(bitmap.to_pil(), format, quality) for bitmap in pages)


def thumbnail(
    item: Item, size: int = 256, *, page: int = 1, format: PictureFormat = "jpeg", quality: int = 80
) -> bytes:
    """One page, counted from 1, with `size` as its longer side."""
    require_positive(size=size, page=page)
    with decoding(item, "a PDF") as source, _document(source) as document, _PDFIUM:
        if page > len(document):
            raise InvalidInputError(f"{item.label!r} has no page {page:,}. Ask for one up to {len(document):,}.")
        with closing(document[page - 1]) as shown:
            bitmap = _draw(shown, math.inf, size)
    return pictures.encode(bitmap.to_pil(), format, quality)


def _each_page(item: Item, read: Callable[[pdfium.PdfPage], T]) -> Iterator[T]:
    with decoding(item, "a PDF") as source:
        with _document(source) as document, _PDFIUM:
            count = len(document)
            if document.get_formtype() == pdfium.raw.FORMTYPE_XFA_FULL:
                raise Refusal(
                    "it is an XFA form, which is not supported: its pages only ask for another viewer. Print it to a "
                    "PDF from Adobe Reader, or exclude it."
                )
        pictures.check_pages(count)
        for first in range(0, count, _PAGES_PER_OPENING):
            with _document(source) as document:
                for index in range(first, min(first + _PAGES_PER_OPENING, count)):
                    with _PDFIUM, closing(document[index]) as page:
                        result = read(page)
                    yield source.checked(result)


@contextmanager
def _document(source: MediaStream) -> Iterator[pdfium.PdfDocument]:
    with _PDFIUM:
        try:
            document = pdfium.PdfDocument(source.stream)
        except pdfium.PdfiumError as error:
            if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
                raise Refusal("it is password-protected. Replace it with a decrypted copy, or exclude it.") from error
            raise
        if document.get_formtype() != pdfium.raw.FORMTYPE_XFA_FULL:  # which PDFium only warns of
            document.init_forms()  # or filled-in fields come out blank
    try:
        yield document
    finally:
        with _PDFIUM:
            document.close()


def _draw(page: pdfium.PdfPage, dpi: float, max_size: float) -> pdfium.PdfBitmap:
    width, height = page.get_size()
    # Sizes are rounded up, so a hair is taken off: 792 points at 150 dpi must not become 1,651 pixels.
    scale = min(dpi / _POINTS_PER_INCH, max_size / max(width, height)) * (1 - 1e-9)
    pictures.check_pixels(math.ceil(width * scale), math.ceil(height * scale))
    with closing(page.render(scale=scale, rev_byteorder=True)) as bitmap:
        return bitmap  # Python owns the pixels, so they can be read once PDFium has let go
