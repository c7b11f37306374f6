"""The samples of a shard export as its sets are now, and which of them may differ from what it last saw."""

import polars as pl

from media_assets.exports.shards.formats import Shard, feature_of
from media_assets.store import difference
from media_assets.store.datasets.samples import check_columns
from media_assets.store.documents import Manifest, Position
from media_assets.store.head import Head
from media_assets.store.readers import table_rows
from media_assets.store.rows.keys import Keys
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import KEY, collect
from media_assets.store.sets import MediaSet

_PATH = pl.col("path").fill_null("").alias(KEY)


class Inputs:
    def __init__(self, owner: str, head: Head, media: str, rows: str | None) -> None:
        self._head, self._media, self._table = head, MediaSet(head, media), None
        self._manifests = {media: head.require(media, "media_set")}
        if rows:
            self._manifests[rows] = head.require(rows, "table")
            self._table = head.listing(rows)
            if self._manifests[rows].count:  # a per-item table has no columns until it has a row
                check_columns(owner, self._table.columns)

    @property
    def positions(self) -> dict[str, Position]:
        return {
            name: Position(now.generation, self._head.readable()[name], now.ledger.stop, now.ledger.stop)
            for name, now in self._manifests.items()
        }

    @property
    def columns(self) -> str:
        return repr(dict(self._table.columns)) if self._table else ""

    def touched(self, positions: dict[str, Position]) -> pl.Series:
        """The paths whose item or rows may have changed since then."""
        repository, parts = self._head.repository, [pl.Series(KEY, dtype=pl.String)]
        for name, now in self._manifests.items():
            if (then := repository.load(positions[name].manifest, Manifest)).id != now.id:
                old, new = repository.listing(then.ledger), repository.listing(now.ledger)
                written = new.keys_written(old.stop).drop_nulls() if then.generation == now.generation else None
                if now.kind == "media_set":
                    parts.append(difference.changed_keys(now.kind, old, new, written)[KEY])
                elif "path" in new.columns:
                    parts.append(_paths_of_changed_rows(old, new, written))
        return pl.concat(parts).unique()

    def wanted(self, paths: pl.Series | None) -> pl.DataFrame:
        """For each of these paths, or of all: how many `samples` it has, and its item's `size`, if it has an item."""
        items = self._head.listing(self._media.name).live(paths, newest=True)
        items = items.select(KEY, "size", feature=feature_of(pl.col("mime")))
        if self._table is None:
            return collect(items.with_columns(samples=pl.lit(1, pl.Int64)).sort(KEY))
        counts = self._rows(self._table, paths).group_by(_PATH).agg(samples=pl.len().cast(pl.Int64))
        return collect(counts.join(items, on=KEY, how="left").sort(KEY))

    def shards(self, members: pl.DataFrame, feature: str) -> dict[str, Shard]:
        """`members` gives the `file` of some paths."""
        items = {item.path: item for item in self._media.items(members[KEY])}
        rows = members.select(path=KEY) if self._table is None else collect(self._rows(self._table, members[KEY]))
        rows = rows.select("path", pl.exclude("path")).sort("path", maintain_order=True)
        files = rows["path"].replace_strict(members[KEY], members["file"])
        return {file: Shard(rows.filter(files == file), items, feature) for file in files.unique()}

    def _rows(self, table: Listing, paths: pl.Series | None) -> pl.LazyFrame:
        if "path" not in table.columns:
            return pl.LazyFrame(schema={"path": pl.String})
        if paths is None or table.key == ("path",):
            return table_rows(table.live(paths), table, sort=True)
        return table_rows(Keys(paths).among(table.live().with_columns(_PATH)), table, sort=True)


def _paths_of_changed_rows(old: Listing, new: Listing, written: pl.Series | None) -> pl.Series:
    if written is None:
        return difference.changed_rows(old, new).select(_PATH).to_series()
    return collect(pl.concat(rows.select(_PATH) for rows in (old.live(written), new.live(start=old.stop))))[KEY]
