"""What a per-item function fetches from other sets, as it sees them."""

import copy
import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from media_assets.errors import NotFoundError
from media_assets.store.blobs.reader import BlobReader
from media_assets.store.media.item import Item
from media_assets.transforms.per_item.worker.table_row import COLUMN, TableRow

if TYPE_CHECKING:
    from media_assets.transforms.per_item.worker.lookup_index import LookupIndex


class UpstreamError(NotFoundError):
    """What a call looked up is missing because it failed where it is made."""


class Lookup:
    """A media set or table named in `lookups=`. Every look, a miss included, becomes a dependency of the item."""

    def __init__(self, index: Callable[[], "LookupIndex"], reader: BlobReader) -> None:
        self._index_of, self._reader = index, reader
        self._asked: dict[str, str] = {}
        self._rows: dict[str, tuple[list[Any], list[TableRow]]] = {}
        self._fault: UpstreamError | None = None

    def get(self, key: object, default: Any = None) -> Any:
        """The `Item` at a path, or a table's last row with this key, as a mapping."""
        found = self.all(key)
        return found[-1] if found else default

    def all(self, key: object) -> list[Any]:
        """Every row with this key, in order. Keys are compared as text."""
        text = (index := self._index_of()).text(key)
        found = index.find(text)
        self._asked[text] = stamp = index.stamp(text, found, "" if index.is_media else COLUMN)
        if stamp == index.FAILED:
            self._fault = UpstreamError(f"It looks up {text!r}, which failed in {index.name!r}. Mend that first.")
            raise self._fault
        if index.is_media:
            return [Item(row, self._reader) for row in found]
        rows = [TableRow(row) for row in copy.deepcopy(found)]
        self._rows.setdefault(text, (found, []))[1].extend(rows)
        return rows

    def _stamps(self) -> dict[str, str]:
        """For each key that was asked for, what has been read of its answer by now."""
        for key, (found, rows) in self._rows.items():
            seen = ",".join(sorted(set().union(*(row._seen for row in rows))))
            self._asked[key] = self._index_of().stamp(key, found, seen)
        return self._asked

    def __getitem__(self, key: object) -> Any:
        if not (found := self.all(key)):
            raise KeyError(key)
        return found[-1]

    def __contains__(self, key: object) -> bool:
        return bool(self.all(key))

    __iter__ = None  # or Python would count up from key 0


def trace(lookups: Mapping[str, Lookup]) -> str | None:
    """What a call looked up, as JSON: the lookup, the key, and a stamp of what was found."""
    looks = [(name, *look) for name, lookup in lookups.items() for look in lookup._stamps().items()]
    return json.dumps(looks) if looks else None
