"""One row of a table, as functions see it."""

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

# In what a call has seen: the start of a column's name, and that it went through all the columns.
COLUMN, ALL_COLUMNS = "#", "#*"


def column_mark(name: object) -> str:
    return COLUMN + str(name).encode(errors="replace").hex()


def columns_read(seen: str) -> list[str] | None:
    """None if a call may depend on any column, or on which there are."""
    marks = [each for each in seen.split(",") if each.startswith(COLUMN)]
    return (
        None if not marks or ALL_COLUMNS in marks else [bytes.fromhex(each[1:]).decode() for each in marks if each[1:]]
    )


class TableRow(MutableMapping[str, Any]):
    """Like an `Item`, it notes what was looked at. A result holds for any row that is equal in that.

    It is no dict, because libraries written in C read those without a trace.
    """

    __slots__ = ("_seen", "_values", "key", "label", "members")

    def __init__(self, values: dict[str, Any], key: tuple[str, ...] = (), members: Any = None) -> None:
        """With `members`, it stands for a group, and the function gets those."""
        self._values, self.key, self.label = values, key, "/".join(str(values[name]) for name in key)
        self._seen, self.members = {COLUMN if members is None else ALL_COLUMNS}, members

    @property
    def path(self) -> str:
        return str(self["path"])

    def __getitem__(self, name: str) -> Any:
        self._seen.add(column_mark(name))
        if name in self.key and ALL_COLUMNS in self._seen:
            self._seen.add("path")
        return self._values[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._values[name] = value

    def __delitem__(self, name: str) -> None:
        self._seen.add(column_mark(name))
        del self._values[name]

    def __iter__(self) -> Iterator[str]:
        self._seen |= {ALL_COLUMNS, "path"}
        return iter(self._values)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True

    def copy(self) -> dict[str, Any]:
        return dict(self)

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def __ror__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**other, **self}

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # what is read of a copy would go unseen

    def __repr__(self) -> str:
        return repr(dict(self))
