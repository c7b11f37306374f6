"""The values that a column's text stands for. A column has one type, which all its cells must fit."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from typing import Any

from media_assets.sheets.numbers import NO_VALUE, NUMBERS, number, read_numbers
from media_assets.sheets.records import SheetFault

TYPES = ("text", "integer", "number", "boolean", "date")
Parser = Callable[[str], Any]

_SAMPLE = 1000
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:.+)?")
_DATE_LIKE = re.compile(r"\w{1,9}[-./ ]\w{1,9}(?:[-./ ]|, )[0-9]{1,4}( .+)?")
_DAYS = (
    *("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def read_cells(
    name: str, cells: Collection[str], kind: str | None, decimal: str | None, delimiter: str
) -> dict[str, Any]:
    """The value of each distinct cell; None where it has none. A cell that does not fit a given `kind` is left out."""
    distinct = dict.fromkeys(cells)
    as_text = {cell: cell or None for cell in distinct}
    texts = [cell for cell in distinct if cell and cell not in NO_VALUE]
    blanks = dict.fromkeys([cell for cell in distinct if not cell or cell in NO_VALUE])
    if kind == "text" or not (texts or kind):
        return as_text
    if kind:
        return _as_told(name, texts, kind, decimal, delimiter) | blanks
    values = _all(_boolean, texts) or _numbers(name, texts, decimal, delimiter) or _dates(name, texts)
    return values | blanks if values else as_text


def why_text(values: dict[str, Any]) -> str | None:
    """In a text column that is mostly numbers or dates, a cell that is neither."""
    texts = [text for text, value in values.items() if isinstance(value, str) and text not in NO_VALUE]

    def is_odd(text: str) -> bool:
        return not (text.isdecimal() or any(pattern.fullmatch(text) for pattern in (*NUMBERS.values(), _ISO)))

    sample = texts[:_SAMPLE]
    return next(filter(is_odd, texts), None) if 2 * sum(map(is_odd, sample)) < len(sample) else None


def _as_told(name: str, texts: list[str], kind: str, decimal: str | None, delimiter: str) -> dict[str, Any]:
    if kind in ("integer", "number"):
        numeric = [text for text in texts if any(pattern.fullmatch(text) for pattern in NUMBERS.values())]
        padded = {text: int(text) for text in texts if text.isascii() and text.isdecimal() and len(text) <= 18}
        numbers = padded | (
            _numbers(name, numeric, decimal, delimiter) or _each(partial(number, decimal or "."), numeric)
        )
        if kind == "number":
            return {text: float(value) for text, value in numbers.items()}
        return {text: int(value) for text, value in numbers.items() if value == int(value)}
    if kind == "date":
        return _dates(name, texts) or _each(_iso, texts)
    return _each(_boolean if kind == "boolean" else partial(_dated, kind), texts)


def _numbers(name: str, texts: list[str], decimal: str | None, delimiter: str) -> dict[str, Any] | None:
    remedy = (
        f'Name the decimal mark with decimal="," or "." (--decimal), or keep the text with types={{{name!r}: "text"}} '
        "(--type)."
    )
    return read_numbers(name, texts, decimal, delimiter, remedy)


def _dates(name: str, texts: list[str]) -> dict[str, Any] | None:
    if values := _all(_iso, texts):
        return _with_times(values)
    if not all(map(_DATE_LIKE.fullmatch, texts)):
        return None
    readings = {day: found for day in _DAYS if (found := _all(partial(_day_and_time, day), texts))}
    first = next(iter(readings.values()), None)
    for other in readings.values():
        if first and (unclear := next((text for text in texts if other[text] != first[text]), None)):
            raise SheetFault(
                f"{unclear!r} in column {name!r} could have the day or the month first. Write dates as 2024-01-31, or "
                f"give their format: types={{{name!r}: {next(iter(readings))!r}}} (--type)."
            )
    return first and _with_times(first)


def _with_times(values: dict[str, Any]) -> dict[str, Any]:
    """Where some cells have a time, the others mean midnight."""
    if datetime not in map(type, values.values()):
        return values
    return {text: datetime.fromisoformat(value.isoformat()) for text, value in values.items()}


def _all(parse: Parser, texts: list[str]) -> dict[str, Any] | None:
    with suppress(ValueError):
        return dict(zip(texts, map(parse, texts), strict=True))
    return None


def _each(parse: Parser, texts: list[str]) -> dict[str, Any]:
    return {text: values[text] for text in texts if (values := _all(parse, [text]))}


def _boolean(text: str) -> bool:
    return bool(("false", "true").index(text.lower()))


def _iso(text: str) -> date:
    if not (found := _ISO.fullmatch(text)):
        raise ValueError(text)
    return datetime.fromisoformat(text) if found[1] else date.fromisoformat(text)


def _dated(pattern: str, text: str) -> date:
    moment = datetime.strptime(text, pattern)
    return moment if re.search("%[HI]", pattern) else moment.date()


def _day_and_time(day: str, text: str) -> date:
    for time in _TIMES:
        with suppress(ValueError):
            return _dated(day + time, text)
    raise ValueError(text)


def meaning(text: str) -> Any:
    """The number or date that a cell of a text column spells, or else the text."""
    with suppress(ValueError):
        return int(text) if text.isdecimal() else number(".", text)
    with suppress(ValueError):
        return number(",", text)
    with suppress(ValueError):
        return _iso(text)
    return text
