"""Whether a row's `updateif` columns let it change what is stored."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time
from typing import Any, Literal

from media_assets.sources.downloads import Refusal
from media_assets.sources.manifests.cells import meaning
from media_assets.sources.manifests.header import Gate
from media_assets.sources.origin import INVALID

Passage = Literal["open", "equal", "closed"]
"""With `equal`, only another blob gets through."""


def passage(gates: Sequence[Gate], cells: Sequence[Any], row: Mapping[str, Any], stored: Mapping[str, Any]) -> Passage:
    """A gate with an empty cell takes the row's value of its property."""
    found = {
        _one(gate, row.get(gate.name) if cell is None else cell, stored.get(gate.name))
        for gate, cell in zip(gates, cells, strict=True)
    }
    return "open" if found <= {"open"} else "equal" if found == {"equal"} else "closed"


def _one(gate: Gate, value: Any, stored: Any) -> Passage:
    if stored is None:
        return "open"
    ours, theirs = _comparable(value), _comparable(stored)
    if ours == theirs:
        return "equal"
    if gate.holds == "differs":
        return "open"
    try:
        return "open" if (ours > theirs) == (gate.holds == "newer") else "closed"
    except TypeError:
        given = "empty cell" if value is None else repr(str(value))
        raise Refusal(
            f"Its {given} in the updateif column for {gate.name} cannot be compared with the stored {str(stored)!r}. "
            "Give a value of the same kind.",
            INVALID,
        ) from None


def _comparable(value: Any) -> Any:
    value = meaning(value) if isinstance(value, str) else value
    if type(value) is date:
        value = datetime.combine(value, time())
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) and not value.tzinfo else value
