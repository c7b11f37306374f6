"""The text of a PDF page."""

import ctypes
import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_BACKWARD_LIGATURE = re.compile("(?:[\u0622\u0623\u0625\u0627]|\u0647\u0644)\u0644")  # lam-alef and lam-lam-heh
_FIELDS = (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_DIRECTIONS = {"L": 1, "R": -1, "AL": -1}

Letter = tuple[str, float]
"""A character, and how far along its line it stands."""


def page_text(page: pdfium.PdfPage) -> str:
    with closing(page.get_textpage()) as layer:
        printed: str = layer.get_text_bounded()
        if _RIGHT_TO_LEFT.search(printed):
            printed = _in_reading_order(layer)
    text = "\n".join(filter(None, [printed, *_typed(page)]))
    # PDFium leaves a marker where it joined a word that was hyphenated across lines.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\x02", "").replace("\ufffe", "")


def _typed(page: pdfium.PdfPage) -> Iterator[str]:
    """The values of form fields, and text boxes. Neither is among the page's own contents."""
    form = page.formenv
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, index)
        try:
            if raw.FPDFAnnot_GetFlags(note) & raw.FPDF_ANNOT_FLAG_HIDDEN:
                continue
            if raw.FPDFAnnot_GetSubtype(note) == raw.FPDF_ANNOT_FREETEXT:
                yield _string(raw.FPDFAnnot_GetStringValue, note, b"Contents")
            elif form and raw.FPDFAnnot_GetFormFieldType(form, note) in _FIELDS:
                is_password = raw.FPDFAnnot_GetFormFieldFlags(form, note) & raw.FPDF_FORMFLAG_TEXT_PASSWORD
                yield "" if is_password else _string(raw.FPDFAnnot_GetFormFieldValue, form, note)
        finally:
            raw.FPDFPage_CloseAnnot(note)


def _string(get: Callable[..., int], *arguments: Any) -> str:
    buffer = ctypes.create_string_buffer(get(*arguments, None, 0))
    get(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
    return buffer.raw[:-2].decode("utf-16-le", "ignore").strip()


def _in_reading_order(layer: pdfium.PdfTextPage) -> str:
    """PDFium gives some words of such a page backwards, as those that Chromium prints. Their places show which."""
    letters = [_letter(layer, index) for index in range(layer.count_chars())]
    runs = [list(run) for _, run in groupby(letters, lambda letter: letter[0].isspace())]
    lines = (list(line) for _, line in groupby(runs, lambda run: "\n" in _spelled(run)))
    text = "".join(_spelled(word) for line in lines for word in _ordered(line))
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")


def _letter(layer: pdfium.PdfTextPage, index: int) -> Letter:
    x, y = ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetCharOrigin(layer, index, x, y)
    angle = raw.FPDFText_GetCharAngle(layer, index)
    code = raw.FPDFText_GetUnicode(layer, index)
    return chr(code if 0 < code <= 0x10FFFF else 0xFFFE), x.value * math.cos(angle) - y.value * math.sin(angle)


def _ordered(line: list[list[Letter]]) -> Iterator[list[Letter]]:
    """Turns round each word, and each stretch of words of one direction, that runs against its direction."""
    line = [_forwards(word) for word in line]
    if _RIGHT_TO_LEFT.search("".join(map(_spelled, line))):
        places = [place for place, word in enumerate(line) if not word[0][0].isspace()]
        for direction, group in groupby(places, lambda place: _direction(line[place])):
            stretch = list(group)
            if direction * (line[stretch[-1]][0][1] - line[stretch[0]][0][1]) < 0:
                first, last = stretch[0], stretch[-1] + 1
                line[first:last] = line[first:last][::-1]
    return iter(line)


def _forwards(word: list[Letter]) -> list[Letter]:
    ordered = []
    for is_right_to_left, group in groupby(word, lambda each: unicodedata.bidirectional(each[0]) in ("R", "AL", "NSM")):
        run = list(group)
        for _, sharing in groupby(run[::-1] if is_right_to_left and run[0][1] < run[-1][1] else run, itemgetter(1)):
            glyph = list(sharing)
            ordered += glyph[::-1] if _BACKWARD_LIGATURE.fullmatch(_spelled(glyph)) else glyph
    return ordered


def _direction(word: list[Letter]) -> int:
    return next(filter(None, (_DIRECTIONS.get(unicodedata.bidirectional(letter)) for letter, _ in word)), 0)


def _spelled(word: list[Letter]) -> str:
    return "".join(letter for letter, _ in word)
