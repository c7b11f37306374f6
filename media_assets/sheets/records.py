"""From a file's bytes to rows of text."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import islice

DELIMITERS = ",;\t|"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t|]*\s*', re.IGNORECASE)

SheetRow = tuple[int, list[str] | str]
"""The number of its first line, and its cells or why it has none."""


class SheetFault(Exception):
    """What is wrong with the file as a whole, and the remedy. The caller knows which file."""


def read_text(data: bytes, encoding: str | None) -> str:
    if data.startswith(_WORKBOOKS):
        raise SheetFault("it is a workbook or an archive, not CSV. Save it as CSV UTF-8.")
    try:
        text = data.decode(encoding or json.detect_encoding(data))  # UTF-8, unless a byte order mark says otherwise
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SheetFault(
            f"line {line} is not {error.encoding.upper()} text. Save the file as CSV UTF-8, or name its encoding, "
            'such as encoding="cp1252" for Excel\'s plain CSV in Western languages.'
        ) from None
    return text.lstrip("\ufeff")


def read_lines(data: bytes, encoding: str | None) -> list[str]:
    return io.StringIO(read_text(data, encoding), newline="").readlines()


def declared_delimiter(lines: list[str]) -> str | None:
    """The one that Excel's first line, such as `sep=;`, names."""
    found = _DECLARATION.fullmatch(lines[0]) if lines else None
    return found[1] if found else None


def records(lines: list[str], start: int, delimiter: str) -> Iterator[SheetRow]:
    """A stray quote costs its own line only."""
    while start < len(lines):
        skipped = start
        reader = csv.reader(islice(lines, start, None), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                yield start + 1, list(map(str.strip, cells))
                start = skipped + reader.line_num
        except csv.Error as error:
            start += 1
            yield start, f"It is not valid CSV ({error}). Close each quote, and double those inside a cell."


def rows_under(titles: list[str], body: Iterator[SheetRow], delimiter: str, filled: int) -> Iterator[SheetRow]:
    """Each with one cell for each title. A row may end after `filled` cells. Blank rows and repeated headers go."""
    width = len(titles)
    for line, cells in body:
        if isinstance(cells, str):
            yield line, cells
        elif not any(cells) or (cells == titles and width > 1):
            continue
        elif len(cells) == width:
            yield line, cells
        elif len(cells) < filled or any(cells[width:]):
            remedy = f"Give each column a cell, and put quotes round any that holds {delimiter!r}."
            yield line, f"It has {len(cells)} cells, and the header has {width}. {remedy}"
        elif (row := (cells + [""] * width)[:width]) != titles:
            yield line, row
