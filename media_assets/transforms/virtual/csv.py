"""One CSV file of a virtual table as a typed frame."""

import csv
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import polars as pl

from media_assets.sheets.numbers import NO_VALUE, read_numbers
from media_assets.sheets.records import DELIMITERS, SheetFault, declared_delimiter, read_lines, records, rows_under
from media_assets.store.rows.schema import Schema

_ROWS_AT_ONCE = 50_000
_LAYOUT = "If the header is on a later line or has another separator, pass skip_lines= or separator=."
_MARK = "Name the decimal mark with decimal_comma=True or False, or make the column pl.String in schema=."


@dataclass(frozen=True)
class CsvOptions:
    separator: str | None = None
    encoding: str | None = None
    decimal_comma: bool | None = None
    skip_lines: int = 0
    schema: Mapping[str, Any] | None = None


class CsvFile(NamedTuple):
    """With no header, `rows` have no columns."""

    rows: pl.DataFrame
    delimiter: str


def read_csv(data: bytes, options: CsvOptions, types: Schema) -> CsvFile:
    """Columns that neither `types` nor the options name get the type that all their cells fit."""
    with _cells_of_any_size():
        cells, delimiter = _cells(read_lines(data, options.encoding), options)
    if not cells.width:
        return CsvFile(cells, delimiter)
    decimal = {True: ",", False: ".", None: None}[options.decimal_comma]
    given = pl.Schema({name: dtype for name, dtype in {**types, **(options.schema or {})}.items() if name in cells})
    columns, wanted = [], dict(given)
    for column in cells:
        dtype = given.get(column.name)
        plain = None
        if dtype is None or dtype.is_numeric() or dtype == pl.Boolean:
            plain = _plainly(column, decimal, delimiter, typed=dtype is not None)
        if plain is None:
            wanted.setdefault(column.name, pl.String())
        columns.append(column if plain is None else plain)
    # Polars has one parser of text for every type. The row numbers keep a row of nulls from being a blank line.
    text = pl.DataFrame(columns).with_row_index("\0").write_csv().encode()
    rows = pl.read_csv(text, schema_overrides=wanted, infer_schema_length=None).drop("\0")
    # A column without values has no type yet, so that its first value is no change of type.
    blank = [column.name for column in rows if column.null_count() == rows.height and column.name not in given]
    return CsvFile(rows.with_columns(pl.Series(name, [None] * rows.height) for name in blank), delimiter)


def _plainly(cells: pl.Series, decimal: str | None, delimiter: str, *, typed: bool) -> pl.Series | None:
    """Numbers or booleans as Polars reads them, or None for a column of text."""
    values = cells.drop_nulls().filter(~cells.drop_nulls().is_in(NO_VALUE))
    if not typed and (values.str.contains(r"^-?0\d").any() or (values.is_empty() and (cells != "NaN").any())):
        return None
    cells = cells.replace(list(NO_VALUE - {"NaN"}), None)
    is_plain = not values.cast(pl.Float64, strict=False).has_nulls()
    has_sure_points = decimal == "." or (decimal is None and delimiter != ";") or not values.str.contains(r"\.").any()
    if (is_plain and has_sure_points) or values.str.to_lowercase().is_in(["true", "false"]).all():
        return cells
    texts = values.unique(maintain_order=True).to_list()
    if numbers := read_numbers(cells.name, texts, decimal, delimiter, _MARK):
        return cells.replace({text: repr(value) for text, value in numbers.items()})
    if decimal == "," and typed and values.str.contains(r"\.").any():
        odd = values.filter(values.str.contains(r"\."))[0]
        raise SheetFault(f"column {cells.name!r} does not hold numbers with decimal commas, as in {odd!r}. {_MARK}")
    if decimal == ",":
        return cells.str.replace(",", ".", literal=True) if typed else None
    return cells if is_plain or typed else None


def _cells(lines: list[str], options: CsvOptions) -> tuple[pl.DataFrame, str]:
    """The text of each cell, without the nameless blank columns that spreadsheets leave."""
    declared = declared_delimiter(lines)
    skipped = range(max(options.skip_lines, declared is not None), len(lines))
    start = next((at for at in skipped if lines[at].strip(f'{DELIMITERS}" \r\n')), None)
    if start is None:
        return pl.DataFrame(), ","
    delimiter = options.separator or declared or max(DELIMITERS, key=lambda each: _width(lines, start, each))
    body = records(lines, start, delimiter)
    _, titles = next(body)
    if isinstance(titles, str):
        raise SheetFault(f"line {start + 1}, the header, cannot be read. {titles}")
    filled = max((at + 1 for at, title in enumerate(titles) if title), default=0)
    rows, columns = rows_under(titles, body, delimiter, filled), {str(at): pl.String for at in range(len(titles))}
    parts = [pl.DataFrame(schema=columns)]
    while part := list(islice(rows, _ROWS_AT_ONCE)):
        for line, fault in part:
            if isinstance(fault, str):
                raise SheetFault(f"line {line} is no row. {fault} {_LAYOUT}")
        parts.append(pl.DataFrame(list(zip(*(cells for _, cells in part), strict=True)), columns, orient="col"))
    named: dict[str, pl.Series] = {}
    for number, (title, column) in enumerate(zip(titles, pl.concat(parts), strict=True), 1):
        if not title and (column == "").all():
            continue
        if title in named or (not title and number > 1):  # pandas leaves its index, the first column, nameless
            raise SheetFault(f"column {number} has no name of its own in the header {lines[start]!r:.200}. {_LAYOUT}")
        named[title] = column.replace("", None)
    return pl.DataFrame(named), delimiter


def _width(lines: list[str], start: int, delimiter: str) -> int:
    _, cells = next(records(lines, start, delimiter))
    return 0 if isinstance(cells, str) else len(cells)


@contextmanager
def _cells_of_any_size() -> Iterator[None]:
    """The limit is the whole process's, so it is put back."""
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)
