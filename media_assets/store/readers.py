"""The reading vocabulary, shared by a transform's inputs and outputs and by sets opened from a store."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from media_assets.errors import NotFoundError
from media_assets.store.head import Repository
from media_assets.store.media import items
from media_assets.store.media.item import Item
from media_assets.store.media.metadata_columns import expanded
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import KEY, SEQ, collect
from media_assets.store.rows.view import ReadMode, View


class SetReader(ABC):
    name: str
    _repository: Repository
    _sorts = True
    """A transform's result must not depend on the order in which its input happened to be written."""

    @abstractmethod
    def _view(self, mode: ReadMode | None = None) -> View: ...

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


class MediaSetReader(SetReader):
    _listed: "_Listed | None" = None

    key = ("path",)

    def scan(self, mode: ReadMode | None = None, *, sort: bool = False) -> pl.LazyFrame:
        """The newest item at each path. Outside a transform they come in no set order, unless you `sort`."""
        rows = self._view(mode).rows(mode, True, self.name, items.RID)
        return rows.sort(KEY).select(items.PUBLIC) if sort or self._sorts else rows.select(items.PUBLIC)

    def items(self, paths: Iterable[str] | None = None) -> Iterator[Item]:
        """In path order: all of them, or those of `paths` that are there."""
        view, keys = self._view(), None if paths is None else pl.Series(list(paths), dtype=pl.String)
        rows = (
            view.rows(None, True, self.name) if keys is None else view.listing.live(keys, stop=view.stop, newest=True)
        )
        return (Item(row, self._repository.blobs) for row in collect(rows.sort(KEY).select(items.HANDLE)).iter_rows())

    def dataframe(
        self, mode: ReadMode | None = None, *, deduplicate_by_path: bool = True, metadata: bool = False
    ) -> pl.DataFrame:
        """One row an item, in path order. In an incremental build the default mode is `added`, otherwise `current`.

        With `metadata`, each property of the items gets a typed column.
        """
        view = self._view(mode)
        rows = collect(view.rows(mode, deduplicate_by_path, self.name, items.RID).sort(KEY, SEQ))
        newest = deduplicate_by_path and mode in (None, "added", "current")
        self._listed = _Listed(rows, view if newest else None, self._listed)
        return expanded(rows.select(items.PUBLIC)) if metadata else rows.select(items.PUBLIC)

    def get_media_item(self, media_item_rid: str) -> Item:
        return Item(self._row(media_item_rid), self._repository.blobs)

    def get_media_item_by_path(self, path: str) -> Item:
        """The newest item at `path`."""
        view = self._view()
        row = self._listed.by_path(path, view) if self._listed else None
        if row is None:
            rows = view.listing.live(pl.Series([path], dtype=pl.String), stop=view.stop, newest=True)
            row = self._only(rows, f"at {path!r}")
        return Item(row, self._repository.blobs)

    def _row(self, rid: str) -> tuple[Any, ...]:
        row = self._listed.by_rid(rid) if self._listed else None
        if row is None:
            view = self._view()
            row = self._only(view.listing.live(stop=view.stop).filter(pl.col(items.RID) == rid), f"with id {rid!r}")
        return row

    def _only(self, rows: pl.LazyFrame, described: str) -> tuple[Any, ...]:
        found = collect(rows.select(items.HANDLE))
        if found.is_empty():
            raise NotFoundError(f"{self.name!r} has no item {described}. dataframe() lists what it has.")
        return found.row(0)


class _Listed:
    """The last few listings, indexed on demand: a loop over one should not cost a query an item."""

    _KEPT = 4

    def __init__(self, rows: pl.DataFrame, newest_in: View | None, earlier: "_Listed | None") -> None:
        self._rows, self._newest_in = rows, newest_in
        self._handles = rows.select(items.HANDLE)
        self._indexes: dict[str, dict[str, int]] = {}
        self._recent: list[_Listed] = [self, *(earlier._recent if earlier else ())][: self._KEPT]
        if earlier:
            earlier._recent = []

    def by_rid(self, rid: str) -> tuple[Any, ...] | None:
        return next(filter(None, (listed._find(items.RID, rid) for listed in self._recent)), None)

    def by_path(self, path: str, view: View) -> tuple[Any, ...] | None:
        return next(filter(None, (x._find(KEY, path) for x in self._recent if x._newest_in is view)), None)

    def _find(self, column: str, value: str) -> tuple[Any, ...] | None:
        if column not in self._indexes:
            self._indexes[column] = dict(zip(self._rows[column].to_list(), range(self._rows.height), strict=True))
        index = self._indexes[column].get(value)
        return None if index is None else self._handles.row(index)


class TableReader(SetReader):
    @property
    def key(self) -> tuple[str, ...]:
        """The columns by which rows are known, if any. In a per-item table, several rows may share their values."""
        return self._view().listing.key

    def scan(self, mode: ReadMode | None = None, *, sort: bool = False) -> pl.LazyFrame:
        """Outside a transform, a keyed table's rows come in no set order, unless you `sort`."""
        view = self._view(mode)
        rows = view.rows(mode, False, self.name)
        listing = view.seen.listing if mode == "removed" and view.seen else view.listing
        return table_rows(rows, listing, sort=sort or self._sorts)

    def dataframe(self, mode: ReadMode | None = None) -> pl.DataFrame:
        """The rows by key, and otherwise in the order written."""
        return self.scan(mode, sort=True).collect()


def table_rows(rows: pl.LazyFrame, listing: Listing, *, sort: bool) -> pl.LazyFrame:
    """Some of a listing's rows, as users see them."""
    if sort or not listing.key:
        rows = rows.sort(*(pl.selectors.by_name(name) for name in listing.key if name in listing.columns), SEQ)
    return rows.select(pl.selectors.by_name(list(listing.columns)))
