"""Whether a row's `updateif` columns let it change what is stored."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from typing import Any, Literal

from media_assets.failures import INVALID
from media_assets.sources.fetch.downloads import FetchError
from media_assets.sources.manifest.cells import meaning
from media_assets.sources.manifest.header import Gate

Passage = Literal["open", "equal", "closed"]
"""With `equal`, only another blob gets through."""
# As text, a date that ends in its year sorts in no useful order.
_YEAR_LAST = re.compile(
    r"(\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d|\d\d?[-/. ]+[^\W\d]{3,9}[-/. ]+\d{2,4}|\d\d?[-/]\d\d?[-/]\d{2,4}"
    r"|[^\W\d]{3,9}\.? \d\d?,? \d{4})(,? .+)?"
)


def passage(
    gates: Sequence[Gate],
    cells: Sequence[Any],
    row: Mapping[str, Any],
    stored: Mapping[str, Any],
    types: Mapping[str, str],
) -> Passage:
    """A gate with an empty cell takes the row's value of its property."""
    found = {
        _one(gate, row.get(gate.name) if cell is None else cell, _dated(stored.get(gate.name), types.get(gate.name)))
        for gate, cell in zip(gates, cells, strict=True)
    }
    return "open" if found <= {"open"} else "equal" if found == {"equal"} else "closed"


def _dated(stored: Any, kind: str | None) -> Any:
    """A date may have been stored as text, before its format was given."""
    if isinstance(stored, str) and kind and "%" in kind:
        with suppress(ValueError):
            return datetime.strptime(stored, kind)
    return stored


def _one(gate: Gate, value: Any, stored: Any) -> Passage:
    if stored is None:
        return "open"
    ours, theirs = _comparable(value), _comparable(stored)
    if ours == theirs:
        return "equal"
    if gate.holds == "differs":
        return "open"
    if isinstance(ours, str) and isinstance(theirs, str):
        if _YEAR_LAST.fullmatch(ours) or _YEAR_LAST.fullmatch(theirs):
            raise FetchError(
                f"Its {ours!r} in the updateif column for {gate.name} and the stored {theirs!r} are text, so which is "
                "later is not known. Write dates as 2024-01-31, or give their format with types= (--type).",
                INVALID,
            )
        ours, theirs = (_natural(ours), ours), (_natural(theirs), theirs)
    try:
        return "open" if (ours > theirs) == (gate.holds == "newer") else "closed"
    except TypeError:
        given = "empty cell" if value is None else repr(str(value))
        raise FetchError(
            f"Its {given} in the updateif column for {gate.name} cannot be compared with the stored {str(stored)!r}. "
            "Give a value of the same kind.",
            INVALID,
        ) from None


def _natural(text: str) -> list[tuple[int, str]]:
    """In this order, `v10` comes after `v9`."""
    parts = re.split(r"0*([0-9]+)", text)
    return [(len(part) if index % 2 else 0, part) for index, part in enumerate(parts)]


def _comparable(value: Any) -> Any:
    value = meaning(value) if isinstance(value, str) else value
    if type(value) is date:
        value = datetime.combine(value, time())
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) and not value.tzinfo else value
