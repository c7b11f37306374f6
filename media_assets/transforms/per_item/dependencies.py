"""Which results still hold, given what their calls looked up."""

import json
from collections.abc import Mapping

import polars as pl

from media_assets.store.documents import FAILURES, RECORDS, LookupMark
from media_assets.store.head import Head
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import KEY, collect
from media_assets.transforms.per_item.worker.lookup_index import LookupIndex

LOOKUPS = "lookups"
"""The column that holds a call's trace."""


class Dependencies:
    """The sets in `lookups=` as one increment sees them. `sets` gives each one's name and key column."""

    def __init__(self, head: Head, sets: Mapping[str, tuple[str, str]]) -> None:
        self._indexes = {}
        for alias, (name, column) in sets.items():
            if head.manifest(name) is None:
                head.require(name, "media_set")
            ledgers = progress.ledgers if (progress := head.progress_behind(name)) else {}
            failures = ledgers.get(FAILURES) if RECORDS in ledgers else None
            self._indexes[alias] = LookupIndex(head.repository, name, head.readable()[name], column, failures)
        self.pins = {alias: index.pin for alias, index in self._indexes.items()}
        self.marks = {alias: index.mark for alias, index in self._indexes.items()}
        self.unknown = json.dumps([(alias, None, None) for alias in sets]) if sets else None
        """The trace of a call that was lost, which any change may cure."""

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
            keys = looks.filter(alias=alias)["key"].drop_nulls().unique()
            if keys.len():
                now = keys.to_frame().with_columns(alias=pl.lit(alias), stamp=pl.Series(list(index.stamps(keys))))
                looks = looks.join(now, on=["alias", "key", "stamp"], how="anti")
        return looks


def _looks(rows: pl.LazyFrame) -> pl.LazyFrame:
    """A row for each look in each trace."""
    looks = rows.drop_nulls(LOOKUPS).with_columns(look=pl.col(LOOKUPS).str.json_decode(pl.List(pl.List(pl.String))))
    parts = {name: pl.col("look").list.get(index) for index, name in enumerate(("alias", "key", "stamp"))}
    return looks.explode("look").with_columns(**parts).drop("look")
