"""The values that a column's text stands for. A column has one type, which all its cells must fit."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from typing import Any

from media_assets.sources.manifests.header import ManifestFault

TYPES = ("text", "integer", "number", "boolean", "date")
Parser = Callable[[str], Any]

_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
_SAMPLE = 1000
_NO_VALUE = frozenset({"-", "NA", "N/A", "n/a", "NULL", "null", "None", "NaN", "nan", "\\N", *_ERRORS})
# Leading zeros, a plus sign or too many digits make a code, which keeps its text.
_NUMBERS = {
    mark: re.compile(
        rf"[-\u2212]?(?:0|[1-9][0-9]{{0,17}}|[1-9][0-9]{{0,2}}(?:[{group}'\u2019\xa0\u202f][0-9]{{3}}){{1,5}}|(?=\.))"
        rf"(?P<fraction>(?:[{mark}][0-9]+)?(?:[eE][+-][0-9]{{1,2}})?)"
    )
    for mark, group in (".,", ",.")
}
_PLAIN = {mark: str.maketrans(f"{mark}\u2212", ".-", f"{group}'\u2019\xa0\u202f") for mark, group in (".,", ",.")}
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
    texts = [cell for cell in distinct if cell and cell not in _NO_VALUE]
    blanks = dict.fromkeys([cell for cell in distinct if not cell or cell in _NO_VALUE])
    if kind == "text" or not (texts or kind):
        return as_text
    if kind:
        return _as_told(name, texts, kind, decimal, delimiter) | blanks
    values = _all(_boolean, texts) or _numbers(name, texts, decimal, delimiter) or _dates(name, texts)
    return values | blanks if values else as_text


def why_text(values: dict[str, Any]) -> str | None:
    """In a text column that is mostly numbers or dates, a cell that is neither."""
    texts = [text for text, value in values.items() if isinstance(value, str) and text not in _NO_VALUE]

    def is_odd(text: str) -> bool:
        return not (text.isdecimal() or any(pattern.fullmatch(text) for pattern in (*_NUMBERS.values(), _ISO)))

    sample = texts[:_SAMPLE]
    return next(filter(is_odd, texts), None) if 2 * sum(map(is_odd, sample)) < len(sample) else None


def _as_told(name: str, texts: list[str], kind: str, decimal: str | None, delimiter: str) -> dict[str, Any]:
    if kind in ("integer", "number"):
        numeric = [text for text in texts if any(pattern.fullmatch(text) for pattern in _NUMBERS.values())]
        padded = {text: int(text) for text in texts if text.isascii() and text.isdecimal() and len(text) <= 18}
        numbers = padded | (
            _numbers(name, numeric, decimal, delimiter) or _each(partial(_number, decimal or "."), numeric)
        )
        if kind == "number":
            return {text: float(value) for text, value in numbers.items()}
        return {text: int(value) for text, value in numbers.items() if value == int(value)}
    if kind == "date":
        return _dates(name, texts) or _each(_iso, texts)
    return _each(_boolean if kind == "boolean" else partial(_dated, kind), texts)


def _numbers(name: str, texts: list[str], decimal: str | None, delimiter: str) -> dict[str, Any] | None:
    # Spreadsheets that write decimal commas separate cells with semicolons.
    marks = decimal or (".," if delimiter == ";" or any("," in text for text in texts) else ".")
    readings = {mark: values for mark in marks if (values := _all(partial(_number, mark), texts))}
    if not readings:
        return None
    values, *others = readings.values()
    unclear = [text for other in others for text in texts if other[text] != values[text]]
    if list(readings) == [","] and delimiter == "," and not decimal:
        unclear = [text for text in texts if "," in text]
    if unclear:
        raise ManifestFault(
            f"{unclear[0]!r} in column {name!r} can be read in more than one way. Name the decimal mark with "
            f'decimal="," or "." (--decimal), or keep the text with types={{{name!r}: "text"}} (--type).'
        )
    return {text: float(value) for text, value in values.items()} if float in map(type, values.values()) else values


def _dates(name: str, texts: list[str]) -> dict[str, Any] | None:
    if values := _all(_iso, texts):
        return _with_times(values)
    if not all(map(_DATE_LIKE.fullmatch, texts)):
        return None
    readings = {day: found for day in _DAYS if (found := _all(partial(_day_and_time, day), texts))}
    first = next(iter(readings.values()), None)
    for other in readings.values():
        if first and (unclear := next((text for text in texts if other[text] != first[text]), None)):
            raise ManifestFault(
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


def _number(mark: str, text: str) -> int | float:
    if not (found := _NUMBERS[mark].fullmatch(text)):
        raise ValueError(text)
    plain = text if text.isdecimal() else text.translate(_PLAIN[mark])
    return float(plain) if found["fraction"] else int(plain)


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
        return int(text) if text.isdecimal() else _number(".", text)
    with suppress(ValueError):
        return _number(",", text)
    with suppress(ValueError):
        return _iso(text)
    return text
