"""A manifest as rows of text under a header."""

import csv
import io
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from media_assets.limits import MANIFEST
from media_assets.sources.manifests.header import LOCATIONS, Header, ManifestFault, column_name, parse_header
from media_assets.store.names import did_you_mean

_DELIMITERS = ",;\t|"
_TITLE_LINES = 20
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Sheet:
    """`rows` have one cell for each column. `faults` say what is wrong with the lines that are no such row."""

    header: Header
    delimiter: str
    rows: dict[int, list[str]]
    faults: dict[int, str]


def read_sheet(file: str, encoding: str | None) -> Sheet:
    if (size := os.path.getsize(file)) > MANIFEST.value:
        raise ManifestFault(
            f"it takes {size:,} bytes, which is over {MANIFEST}. "
            f"Split it, or if you have the memory raise {MANIFEST.variable}."
        )
    lines = io.StringIO(_text(Path(file).read_bytes(), encoding), newline="").readlines()
    start, delimiter = _find_header(lines)
    records = _records(lines, start, delimiter)
    _, titles = next(records)
    if isinstance(titles, str):
        raise ManifestFault(f"line {start + 1}, the header, cannot be read. {titles}")
    sheet = Sheet(parse_header(titles), delimiter, {}, {})
    header, width = sheet.header, len(titles)
    filled = max(set(range(width)) - set(header.left_empty)) + 1
    for line, cells in records:
        if isinstance(cells, str):
            sheet.faults[line] = cells
        elif not any(cells) or cells == titles:
            continue
        elif len(cells) != width and (len(cells) < filled or any(cells[width:])):
            sheet.faults[line] = (
                f"It has {len(cells)} cells, and the header has {width}. "
                f"Give each column a cell, and put quotes round any that holds {delimiter!r}."
            )
        elif header.left_empty and (used := [at for at in header.left_empty if at < len(cells) and cells[at]]):
            name = header.names[used[0]]
            sheet.faults[line] = (
                f"{name} is filled in by the load. Leave it empty."
                if name
                else f"It has a value in column {used[0] + 1}, which has no name. Name the column, or remove it."
            )
        elif not cells[header.location]:
            sheet.faults[line] = f"Its {header.kind} is empty. Fill it in, or remove the row."
        else:
            sheet.rows[line] = cells if len(cells) == width else (cells + [""] * width)[:width]
    return sheet


def _text(data: bytes, encoding: str | None) -> str:
    if data.startswith(_WORKBOOKS):
        raise ManifestFault("it is a workbook or an archive, not CSV. Save it as CSV UTF-8.")
    try:
        return data.decode(encoding or json.detect_encoding(data))  # UTF-8, unless a byte order mark says otherwise
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ManifestFault(
            f"line {line} is not {error.encoding.upper()} text. Save the file as CSV UTF-8, or name its encoding: "
            'encoding="cp1252" (--encoding) for Excel\'s plain CSV in Western languages.'
        ) from None


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The first line that names a location column, and the delimiter with which it does."""
    names: list[str] = []
    for index in range(min(len(lines), _TITLE_LINES)):
        for delimiter in _DELIMITERS:
            # A title that is wrapped in its cell takes several lines.
            cells = next(_records(lines[: index + _TITLE_LINES], index, delimiter))[1]
            found = [] if isinstance(cells, str) else [column_name(cell) for cell in cells]
            if set(found) & set(LOCATIONS):
                return index, delimiter
            names += found
    hint = next(filter(None, (did_you_mean(name, LOCATIONS) for name in names if name.isidentifier())), "")
    raise ManifestFault(
        f"{'it has no header with a location column' if lines else 'it is empty'}. "
        f"Name one column {', '.join(LOCATIONS[:-1])} or {LOCATIONS[-1]}.{hint}"
    )


def _records(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str] | str]]:
    """Each record's first line, and its cells or why it has none. A stray quote costs its own line only."""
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
