"""A set that is written in partitions: folders of a media set, or the values of a table's column `partition`."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from media_assets.errors import InvalidInputError
from media_assets.store.head import Head
from media_assets.store.media.item import Item
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import KEY, collect
from media_assets.store.rows.table_keys import as_columns
from media_assets.store.rows.view import ReadMode, View
from media_assets.store.sets import MediaSet, StoredSet, Table
from media_assets.store.write_requests import Modify, Replace, Writable

COLUMN = "partition"


@dataclass(frozen=True)
class _Filtered(Listing):
    wanted: Any = None

    def live(self, *args: Any, **kwargs: Any) -> pl.LazyFrame:
        return super().live(*args, **kwargs).filter(self.wanted)


class _Partitions(StoredSet[Any]):
    """Shows only some partitions."""

    def __init__(self, head: Head, name: str, partitions: Sequence[str]) -> None:
        super().__init__(head, name)
        self.partitions = partitions

    @property
    @abstractmethod
    def _wanted(self) -> pl.Expr: ...

    def __len__(self) -> int:
        return int(collect(self._view().rows(None, self.kind == "media_set", self.name).select(pl.len())).item())

    def _view(self, mode: ReadMode | None = None) -> View:
        self._cached_view = self._cached_view or View.whole(_Filtered(**vars(self._listing()), wanted=self._wanted))
        return self._cached_view

    def _only_one(self, remedy: str) -> str:
        if len(self.partitions) != 1:
            raise InvalidInputError(f"{self.name}: this run is for {len(self.partitions)} partitions. {remedy}.")
        return self.partitions[0]


class MediaSetPartitions(_Partitions, MediaSet):
    @cached_property
    def _folders(self) -> tuple[str, ...]:
        return tuple(each.replace("%", "%25").replace("/", "%2F") + "/" for each in self.partitions)

    @property
    def _wanted(self) -> pl.Expr:
        return pl.col(KEY).str.extract("^([^/]*/)").is_in(self._folders)

    def get_media_item_by_path(self, path: str) -> Item:
        """The partition's folder may be left out."""
        return super().get_media_item_by_path(self._path(path))

    def request(self, given: Modify | Replace) -> Modify:
        """What to do to the whole set."""
        contents: Any = given.contents
        contents = {self._path(path): data for path, data in contents.items()}
        if isinstance(given, Modify):
            deleted: Any = [given.delete] if isinstance(given.delete, str) else given.delete
            return replace(given, contents=contents, delete=[self._path(path) for path in deleted])
        return Modify(contents, delete=self.dataframe()["path"].to_list() if self.exists() else (), key=given.key)

    def _path(self, path: str) -> str:
        if path.startswith(self._folders):
            return path
        self._only_one(f"Start each path with its partition's folder, which {path!r} lacks")
        return self._folders[0] + path


class TablePartitions(_Partitions, Table):
    @property
    def _wanted(self) -> pl.Expr:
        if COLUMN not in self._listing().columns:
            raise InvalidInputError(
                f"{self.name!r} was not written in partitions. Drop it, and materialize its partitions again."
            )
        return pl.col(COLUMN).is_in(self.partitions)

    def request(self, given: Modify | Replace) -> Modify | Replace:
        """What to do to the whole table. For a `Replace`, that holds only at the version that this shows."""
        key = as_columns(given.key) if given.key is not None else self.key if self.exists() else ()
        key = (COLUMN, *key) if key and COLUMN not in key else key
        before = self.dataframe() if self.exists() else pl.DataFrame()
        rows = before.clear() if isinstance(given.contents, Mapping) and not given.contents else given.contents
        rows = self._labelled(rows)
        if isinstance(given, Modify):
            return Modify(rows, delete=self._keys(given.delete, key), key=key)
        if self.exists() and key == self.key and (key or before.is_empty()):
            gone = before.join(rows, on=key, how="anti") if key and rows.height else before
            return Modify(rows, delete=gone, key=key)
        others = Table(self._head, self.name).dataframe().filter(~self._wanted) if self.exists() else before
        return Replace(pl.concat([others, rows], how="diagonal") if others.height else rows, key=key)

    def _keys(self, given: Any, key: tuple[str, ...]) -> Any:
        if key and len(given) and not isinstance(given, pl.DataFrame):
            values, rest = [given] if isinstance(given, str) else given, [each for each in key if each != COLUMN]
            given = pl.DataFrame(values if rest[1:] else [(each,) for each in values], rest, orient="row")
        return self._labelled(given) if isinstance(given, pl.DataFrame) else given

    def _labelled(self, rows: Writable) -> pl.DataFrame:
        if not isinstance(rows, pl.DataFrame | pl.LazyFrame):
            raise InvalidInputError(f"{self.name}: a {type(rows).__name__} cannot be written. Pass a Polars frame.")
        rows = rows.lazy().collect()
        if COLUMN not in rows.columns:
            value = self._only_one(f"Say which each row belongs to, in a column {COLUMN!r}")
            return rows.with_columns(pl.repeat(value, rows.height, dtype=pl.String).alias(COLUMN))
        for odd in set(rows[COLUMN]).difference(self.partitions):
            raise InvalidInputError(
                f"{self.name}: the column {COLUMN!r} holds {odd!r}, which this run is not for. Drop or rename it."
            )
        return rows
