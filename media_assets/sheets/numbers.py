"""The numbers that cells spell, with either decimal mark and any separator of thousands."""

import re
from contextlib import suppress

from media_assets.sheets.records import SheetFault

_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
NO_VALUE = frozenset({"-", "NA", "N/A", "n/a", "NULL", "null", "None", "NaN", "nan", "\\N", *_ERRORS})
"""What stands for a missing value in a column that is not text."""
# Leading zeros, a plus sign or too many digits make a code, which keeps its text.
NUMBERS = {
    mark: re.compile(
        rf"[-\u2212]?(?:0|[1-9][0-9]{{0,17}}|[1-9][0-9]{{0,2}}(?:[{group}'\u2019\xa0\u202f][0-9]{{3}}){{1,5}}|(?=\.))"
        rf"(?P<fraction>(?:[{mark}][0-9]+)?(?:[eE][+-][0-9]{{1,2}})?)"
    )
    for mark, group in (".,", ",.")
}
_PLAIN = {mark: str.maketrans(f"{mark}\u2212", ".-", f"{group}'\u2019\xa0\u202f") for mark, group in (".,", ",.")}


def number(mark: str, text: str) -> int | float:
    if not (found := NUMBERS[mark].fullmatch(text)):
        raise ValueError(text)
    plain = text if text.isdecimal() else text.translate(_PLAIN[mark])
    return float(plain) if found["fraction"] else int(plain)


def read_numbers(
    name: str, texts: list[str], decimal: str | None, delimiter: str, remedy: str
) -> dict[str, int | float] | None:
    """The value of each of a column's cells, if all are numbers. `remedy` is for when the decimal mark is unclear."""
    # Spreadsheets that write decimal commas separate cells with semicolons.
    marks = decimal or (".," if delimiter == ";" or any("," in text for text in texts) else ".")
    readings = {}
    for mark in marks if texts else ():
        with suppress(ValueError):
            readings[mark] = {text: number(mark, text) for text in texts}
    if not readings:
        return None
    values, *others = readings.values()
    unclear = [text for other in others for text in texts if other[text] != values[text]]
    if list(readings) == [","] and delimiter == "," and not decimal:
        unclear = [text for text in texts if "," in text]
    if unclear:
        raise SheetFault(f"{unclear[0]!r} in column {name!r} can be read in more than one way. {remedy}")
    return {text: float(value) for text, value in values.items()} if float in map(type, values.values()) else values
