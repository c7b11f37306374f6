"""One row of a keyed table, as functions see it."""

from collections.abc import Iterator, Mapping
from typing import Any

# In what a call has seen: the start of a column's name, and that it went through all the columns.
COLUMN, ALL_COLUMNS = "#", "#*"


def columns_read(seen: str) -> list[str] | None:
    """None if a call may depend on any column, or on which there are."""
    marks = [each for each in seen.split(",") if each.startswith(COLUMN)]
    return None if not marks or ALL_COLUMNS in marks else [bytes.fromhex(each[1:]).decode() for each in marks]


class TableRow(Mapping[str, Any]):
    """Like an `Item`, it notes what was looked at. A result holds for any row that is equal in that."""

    __slots__ = ("_seen", "_values", "key", "label")

    def __init__(self, values: dict[str, Any], key: tuple[str, ...]) -> None:
        self._values, self.key, self.label = values, key, "/".join(str(values[name]) for name in key)
        self._seen: set[str] = {COLUMN}

    @property
    def path(self) -> str:
        return str(self["path"])

    def __getitem__(self, name: str) -> Any:
        self._seen.add("path" if name in self.key else COLUMN + str(name).encode(errors="replace").hex())
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        self._seen.add(ALL_COLUMNS)
        return iter(self._values)

    def __len__(self) -> int:
        self._seen.add(ALL_COLUMNS)
        return len(self._values)

    def __repr__(self) -> str:
        return repr(dict(self))
