"""One version of a set that is looked up by key."""

import hashlib
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import polars as pl

from media_assets.errors import InvalidInputError
from media_assets.failures import TRANSIENT
from media_assets.store.documents import Ledger, LookupMark
from media_assets.store.head import Repository
from media_assets.store.media import items
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import KEY, SEQ, collect
from media_assets.transforms.per_item.worker.contents import Contents
from media_assets.transforms.per_item.worker.table_row import columns_read

_WANTED = "__wanted"
# A query costs about as much as indexing this many rows, so the whole is indexed once queries have cost as much.
_ROWS_PER_QUERY = 5_000
_MOST_INDEXED = 2_000_000

Pin = tuple[str, str | Ledger, str | None, Ledger | None]
_MARKS_END = "|"


class LookupIndex:
    FAILED = "failed"
    """The stamp of a key that failed where its set is made."""

    def __init__(self, name: str, contents: Contents, column: str | None, failures: Ledger | None) -> None:
        """`failures` are those of the per-item transform that makes the set."""
        self.name, self._contents, self._listing, self._failures = name, contents, contents.listing, failures
        key = self._listing.key or ("path",)
        self._column = column = column or ("path" if key[1:] else key[0])
        self._failed: dict[str, str] = {}
        if failures and key == (column,):
            failed = Listing.open(self._listing.files, failures).live()
            self._failed = dict(collect(failed.select(KEY, "cause").sort(KEY, "cause")).rows())
        self.is_media = contents.kind == "media_set"
        self._is_by_key = self.is_media or self._listing.key == (column,)
        self._has_key = column == "path" if self.is_media else column in self._listing.columns
        if not self._has_key and (self.is_media or contents.size):
            raise InvalidInputError(
                f"{name!r} cannot be looked up by {column!r}. A media set goes by path, and a table by one of its "
                f"columns ({', '.join(self._listing.columns) if not self.is_media else 'it has none'}): "
                f"lookups={{'labels': ({name!r}, 'id')}}."
            )
        self._queries = 0
        self._whole: _Index | None = None

    @classmethod
    def open(cls, repository: Repository, pin: Pin) -> "LookupIndex":
        return cls(pin[0], Contents.at(repository, pin[1]), *pin[2:])

    def pin(self) -> Pin:
        return self.name, self._contents.place(), self._column, self._failures

    @property
    def mark(self) -> LookupMark:
        layout = self._digest((self._contents.generation, self._column, dict(self._listing.columns)))
        failures = self._digest(self._failed) if self._failed else ""
        return LookupMark(self._contents.id, layout, self._listing.stop, failures)

    def changed_since(self, mark: LookupMark) -> pl.Series | None:
        """The keys that may give something else by now. None if any may."""
        if (mark.layout, mark.failures) != (self.mark.layout, self.mark.failures) or not self._has_key:
            return None
        written = self._listing.keys_written(mark.stop)
        if self._is_by_key:
            return written
        if written.null_count() < written.len():  # rows were overwritten, and their keys are no longer known
            return None
        return collect(self._listing.live(start=mark.stop).select(self._key)).to_series()

    @property
    def other_column(self) -> str | None:
        """The column that it goes by, if that is not the set's key."""
        return None if self._is_by_key else self._column

    def text(self, key: object) -> str:
        """Polars spells these otherwise than Python does."""
        dtype = self._listing.columns.get(self._column) if isinstance(key, bool | datetime) else None
        is_alike = isinstance(dtype, pl.Boolean if isinstance(key, bool) else pl.Datetime)
        return str(pl.Series([key], dtype=dtype).cast(pl.String).item() if is_alike else key)

    def find(self, key: str) -> list[Any]:
        self._queries += 1
        if not self._whole and self._listing.stop <= min(self._queries * _ROWS_PER_QUERY, _MOST_INDEXED):
            self._whole = self._index(None)
        return (self._whole or self._index(pl.Series([key]))).rows(key)

    def holds(self, looks: pl.DataFrame) -> Iterable[bool]:
        """For each `key`, whether it still has its `stamp`."""
        index = self._index(looks["key"].unique())
        for key, stamp in looks["key", "stamp"].iter_rows():
            yield stamp == self.stamp(key, index.rows(key), stamp.rpartition(_MARKS_END)[0])

    def stamp(self, key: str, found: list[Any], seen: str = "") -> str:
        """It covers the columns that were `seen`, and says which they were."""
        if self._failed and self._has_failed(key, found):
            return self.FAILED
        if found and (names := columns_read(seen)) is not None:
            return seen + _MARKS_END + self._digest([[(n, row[n]) for n in names if n in row] for row in found])
        return self._digest([row[1:4] for row in found] if self.is_media else found) if found else ""

    def _has_failed(self, key: str, found: list[Any]) -> bool:
        """An item that waits keeps its outputs. A media set's paths begin with those of their inputs."""
        if found:
            return not self.is_media and self._failed.get(key, TRANSIENT) != TRANSIENT
        inputs = [key[: cut.start()] for cut in re.finditer(r"[./]", key)] if self.is_media else []
        return any(each in self._failed for each in (key, *inputs))

    @property
    def _key(self) -> pl.Expr:
        return pl.nth(list(self._listing.schema).index(KEY if self.is_media else self._column)).cast(pl.String)

    def _index(self, keys: pl.Series | None) -> "_Index":
        if not self._has_key:
            return _Index(pl.DataFrame(schema={_WANTED: pl.String}), named=True)
        rows = self._listing.live(keys if self._is_by_key else None, newest=self.is_media)
        rows = rows.with_columns(self._key.alias(_WANTED))
        if keys is not None:
            rows = rows.filter(pl.col(_WANTED).is_in(keys.implode()))
        columns = pl.selectors.by_name(list(items.HANDLE if self.is_media else self._listing.columns))
        return _Index(collect(rows.sort(KEY, SEQ, nulls_last=True).select(_WANTED, columns)), named=not self.is_media)

    @staticmethod
    def _digest(value: object) -> str:
        return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


class _Index:
    def __init__(self, rows: pl.DataFrame, *, named: bool) -> None:
        self._rows, self._named = rows.drop(_WANTED), named
        self._places: dict[str, list[int]] = {}
        for place, key in enumerate(rows[_WANTED]):
            self._places.setdefault(key, []).append(place)

    def rows(self, key: str) -> list[Any]:
        places = self._places.get(key, ())
        return [self._rows.row(place, named=True) if self._named else self._rows.row(place) for place in places]
