"""`map_groups`: a function of all the rows or items that agree in some columns."""

from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar, Unpack

import polars as pl

from media_assets.errors import DefinitionError
from media_assets.limits import GROUP
from media_assets.nodes.inputs import Input, Window
from media_assets.store.documents import MEMBERS, Progress
from media_assets.store.head import Head
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import SEQ, collect
from media_assets.store.rows.table_keys import KeyColumns, as_columns
from media_assets.transforms.per_item.collectors import TableCollector
from media_assets.transforms.per_item.inputs.groups import INDEX, Groups, ItemGroups, RowGroups
from media_assets.transforms.per_item.inputs.input import Readable, window_over
from media_assets.transforms.per_item.inputs.subjects import Items
from media_assets.transforms.per_item.node import PerItem
from media_assets.transforms.per_item.options import ItemOptions
from media_assets.transforms.per_item.worker.calling import GroupsJob
from media_assets.transforms.per_item.worker.contents import Contents
from media_assets.versioning.version import Version

_P = ParamSpec("_P")
_R = TypeVar("_R")


class _GroupCollector(TableCollector):
    job = GroupsJob


class PerGroup(PerItem[_P, _R]):
    """It reads the index of its groups as others read their input."""

    def __init__(
        self, function: Callable[_P, _R], source: Readable, by: KeyColumns, schema: Any, given: ItemOptions
    ) -> None:
        super().__init__("map_groups", function, source, lambda name: _GroupCollector(name, schema), given)
        self.by = as_columns(by)
        self.reader.counted = None
        if not self.by or len(set(self.by)) < len(self.by) or not all(isinstance(name, str) for name in self.by):
            raise DefinitionError(f"{self.name}: by={by!r} cannot be used. Name one column, or several different ones.")

    def subjects(self, head: Head, listing: Listing) -> Groups:
        members = super().subjects(head, self.reader.contents(head).listing)
        return (ItemGroups if isinstance(members, Items) else RowGroups)(self.name, members, self.by, listing)

    def _window(self, source: Input, head: Head, track: Progress | None, restart: bool, limit: int | None) -> Window:
        contents, position = self.reader.contents(head), track.positions[source.name] if track and not restart else None
        groups = self.subjects(
            head, head.repository.listing(track.ledgers.get(MEMBERS) if track and position else None, INDEX)
        )
        if position is None or position.generation != contents.generation:
            index, start = self._indexed_afresh(groups, contents), position.stop if position else 0
        else:
            earlier = Contents.at(head.repository, position.manifest) if position.manifest else contents
            index, start = groups.indexed_since(earlier.listing), position.stop
        if limit and not source.batch_limit and index.stop > start:  # then it bounds the members, not the groups
            sizes = collect(index.live(start=start, stop=start + limit).sort(SEQ).select(pl.col(MEMBERS).list.len()))
            limit = max(1, int((sizes[MEMBERS].cum_sum() <= limit).sum())) if sizes[MEMBERS].sum() > limit else limit
        return window_over(source, head, contents, index, start, limit)

    def sample(self, head: Head, choose: Callable[[pl.LazyFrame], pl.DataFrame]) -> pl.DataFrame:
        """The input's rows of the groups that `choose` picks from the index."""
        groups = self.subjects(head, head.repository.listing(None, INDEX))
        return groups.rows_of(choose(self._indexed_afresh(groups, self.reader.contents(head)).live()))

    def _indexed_afresh(self, groups: Groups, contents: Contents) -> Listing:
        groups.require(f"{self.name}: by=", self.by if contents.size else ())
        return groups.indexed_afresh()

    def _settings(self, head: Head, version: Version) -> dict[str, str]:
        return super()._settings(head, version) | {"by=": repr(self.by), GROUP.variable: str(GROUP.value)}


def map_groups(
    source: Readable, *, by: KeyColumns, schema: Mapping[str, Any] | None = None, **options: Unpack[ItemOptions]
) -> Callable[[Callable[_P, _R]], PerGroup[_P, _R]]:
    """Make a table by calling a function on each group of a keyed table's rows, or of a media set's items.

    It gets a Polars frame without the `by` columns, or a list of items. It returns what `map_rows` does, and each
    row gets the `by` columns.
    """
    return lambda function: PerGroup(function, source, by, schema, options)
