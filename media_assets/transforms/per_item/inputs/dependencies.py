"""Which results still hold, given what their calls looked up."""

import json
from collections.abc import Mapping
from functools import cached_property

import polars as pl

from media_assets.store.documents import FAILURES, RECORDS, LookupMark
from media_assets.store.head import Head
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import KEY, collect
from media_assets.transforms.per_item.inputs.input import ItemsOrRows, VirtualRows
from media_assets.transforms.per_item.worker.lookup_index import LookupIndex, Pin

LOOKUPS = "lookups"
"""The column that holds a call's trace."""


class Dependencies:
    """The sets in `lookups=` as one increment sees them. `sets` gives each one's reader and key column."""

    def __init__(self, head: Head, sets: Mapping[str, tuple[ItemsOrRows | VirtualRows, str | None]]) -> None:
        self._indexes = {}
        for alias, (source, column) in sets.items():
            progress = head.progress_behind(source.name) if source.in_store else None
            failures = progress.ledgers.get(FAILURES) if progress and RECORDS in progress.ledgers else None
            self._indexes[alias] = LookupIndex(source.name, source.contents(head), column, failures)
        self.marks = {alias: index.mark for alias, index in self._indexes.items()}
        self.columns = {alias: index.other_column for alias, index in self._indexes.items() if index.other_column}
        self.unknown = json.dumps([(alias, None, None) for alias in sets]) if sets else None
        """The trace of a call that was lost, which any change may cure."""

    @cached_property
    def pins(self) -> dict[str, Pin]:
        return {alias: index.pin() for alias, index in self._indexes.items()}

    def changed(self, marks: Mapping[str, LookupMark]) -> list[str]:
        return [alias for alias, mark in self.marks.items() if marks.get(alias) != mark]

    def stale(self, marks: Mapping[str, LookupMark], *ledgers: Listing) -> pl.Series:
        """The paths whose lookups give something else than they did at `marks`."""
        paths = [pl.Series(KEY, dtype=pl.String)]
        for alias in self.changed(marks):
            looks = _looks(pl.concat([ledger.live().select(KEY, LOOKUPS) for ledger in ledgers])).filter(alias=alias)
            keys = self._indexes[alias].changed_since(marks[alias]) if alias in marks else None
            if keys is not None:
                looks = looks.filter(pl.col("key").is_in(keys.implode()).fill_null(True))
            paths.append(self._broken(collect(looks))[KEY])
        return pl.concat(paths).unique().sort()

    def holding(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows whose trace would come out the same now."""
        if rows[LOOKUPS].null_count() == rows.height:
            return rows
        broken = self._broken(collect(_looks(rows.lazy().select(LOOKUPS).unique())))[LOOKUPS]
        return rows.filter(~pl.col(LOOKUPS).is_in(broken.implode()).fill_null(False))

    def _broken(self, looks: pl.DataFrame) -> pl.DataFrame:
        for alias, index in self._indexes.items():
            asked = looks.filter(alias=alias).select("alias", "key", "stamp").drop_nulls().unique()
            if asked.height:
                looks = looks.join(asked.filter(pl.Series(list(index.holds(asked)))), on=asked.columns, how="anti")
        return looks


def _looks(rows: pl.LazyFrame) -> pl.LazyFrame:
    """A row for each look in each trace."""
    looks = rows.drop_nulls(LOOKUPS).with_columns(look=pl.col(LOOKUPS).str.json_decode(pl.List(pl.List(pl.String))))
    parts = {name: pl.col("look").list.get(index) for index, name in enumerate(("alias", "key", "stamp"))}
    return looks.explode("look").with_columns(**parts).drop("look")
