"""One row of a per-item table, as functions see it."""

from collections.abc import Iterator, Mapping
from typing import Any


class TableRow(Mapping[str, Any]):
    """Like an `Item`, it notes whether `path` was looked at: if not, a result holds for an equal row at any path."""

    __slots__ = ("_seen", "_values", "label")

    def __init__(self, values: dict[str, Any]) -> None:
        self._values, self.label = values, values["path"]
        self._seen: set[str] = set()

    @property
    def path(self) -> str:
        return str(self["path"])

    def __getitem__(self, name: str) -> Any:
        if name == "path":
            self._seen.add(name)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(dict(self))
