"""A manifest as rows of text under a header."""

import os
from dataclasses import dataclass
from pathlib import Path

from media_assets.limits import MANIFEST
from media_assets.sheets.records import DELIMITERS, SheetFault, declared_delimiter, read_lines, records, rows_under
from media_assets.sources.manifest.header import LOCATIONS, Header, column_name, parse_header
from media_assets.store.names import did_you_mean

_TITLE_LINES = 20


@dataclass(frozen=True)
class Sheet:
    """`rows` have one cell for each column. `faults` say what is wrong with the lines that are no such row."""

    header: Header
    delimiter: str
    rows: dict[int, list[str]]
    faults: dict[int, str]


def read_sheet(file: str, encoding: str | None) -> Sheet:
    if (size := os.path.getsize(file)) > MANIFEST.value:
        raise SheetFault(
            f"it takes {size:,} bytes, which is over {MANIFEST}. "
            f"Split it, or if you have the memory raise {MANIFEST.variable}."
        )
    lines = read_lines(Path(file).read_bytes(), encoding)
    start, delimiter = _find_header(lines)
    body = records(lines, start, delimiter)
    _, titles = next(body)
    if isinstance(titles, str):
        raise SheetFault(f"line {start + 1}, the header, cannot be read. {titles}")
    sheet = Sheet(parse_header(titles), delimiter, {}, {})
    header, width = sheet.header, len(titles)
    filled = max(set(range(width)) - set(header.left_empty)) + 1
    for line, cells in rows_under(titles, body, delimiter, filled):
        if isinstance(cells, str):
            sheet.faults[line] = cells
        elif header.left_empty and (used := [at for at in header.left_empty if cells[at]]):
            name = header.names[used[0]]
            sheet.faults[line] = (
                f"{name} is filled in by the load. Leave it empty."
                if name
                else f"It has a value in column {used[0] + 1}, which has no name. Name the column, or remove it."
            )
        elif not cells[header.location]:
            sheet.faults[line] = f"Its {header.kind} is empty. Fill it in, or remove the row."
        else:
            sheet.rows[line] = cells
    return sheet


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The first line that names a location column, and the delimiter with which it does."""
    names: list[str] = []
    for index in range(min(len(lines), _TITLE_LINES)):
        for delimiter in declared_delimiter(lines) or DELIMITERS:
            # A title that is wrapped in its cell takes several lines.
            cells = next(records(lines[: index + _TITLE_LINES], index, delimiter))[1]
            found = [] if isinstance(cells, str) else [column_name(cell) for cell in cells]
            if set(found) & set(LOCATIONS):
                return index, delimiter
            names += found
    hint = next(filter(None, (did_you_mean(name, LOCATIONS) for name in names if name.isidentifier())), "")
    raise SheetFault(
        f"{'it has no header with a location column' if lines else 'it is empty'}. "
        f"Name one column {', '.join(LOCATIONS[:-1])} or {LOCATIONS[-1]}.{hint}"
    )
