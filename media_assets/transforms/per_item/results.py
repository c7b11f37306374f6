"""Results of per-item functions, kept by version, content and whatever else of the item was looked at."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from media_assets.store.head import Head
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY, collect
from media_assets.store.transaction import Transaction
from media_assets.transforms.per_item.dependencies import LOOKUPS, Dependencies

ASPECTS = ("metadata", "mime", "path")
_INDEX = "results"
_NUMBER = "__result"
_ENTRY: Schema = {
    KEY: pl.String(),
    "seen": pl.String(),
    **dict.fromkeys(ASPECTS, pl.String()),
    LOOKUPS: pl.String(),
    "shape": pl.String(),
    "location": pl.String(),
    "size": pl.Int64(),
    _NUMBER: pl.UInt32(),
    "at": pl.Int64(),
}


@dataclass(frozen=True)
class Answers:
    """For some items: what the function looked at and the shape it gave, and its rows. Both are keyed by input path."""

    items: pl.DataFrame
    rows: pl.DataFrame


@dataclass(frozen=True)
class ResultCache:
    version: str
    dependencies: Dependencies
    accepted: Sequence[str] = ()
    """Earlier versions whose results count as this one's."""
    since: int = 0
    decoders: Mapping[str, str] = field(default_factory=dict)
    """What is added to the version for the items of a mime type, or with "*" for all."""

    def find(self, head: Head, items: pl.DataFrame) -> pl.DataFrame:
        """The newest entry that holds for each of `items`, keyed by input path."""
        wanted = pl.concat(
            items.select(self._key(version), "metadata", "mime", pl.col(KEY).alias("path"))
            for version in (self.version, *self.accepted)
        )
        entries = head.look_up(_INDEX, wanted[KEY], _ENTRY).filter(pl.col("at") >= self.since)
        matches = [
            wanted.with_columns(item=pl.col("path"))
            .join(group, on=[KEY, *(each for each in str(seen).split(",") if each in ASPECTS)])
            .select(pl.col("item").alias(KEY), *(column for column in _ENTRY if column not in (KEY, *ASPECTS)))
            for (seen,), group in entries.group_by("seen")
        ]
        if not matches:
            return entries.drop(ASPECTS)
        return self.dependencies.holding(pl.concat(matches)).sort("at").unique(KEY, keep="last")

    def rows(self, head: Head, entries: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The rows of found entries, keyed by input path. The frames may differ in their columns."""
        for (location, size), group in entries.drop_nulls("location").group_by("location", "size"):
            stored = head.repository.segments.scan(location, size, None)
            stored = stored.filter(pl.col(_NUMBER).is_in(group[_NUMBER].implode()))
            yield collect(
                stored.join(group.lazy().select(KEY, _NUMBER), on=_NUMBER, maintain_order="left").drop(_NUMBER)
            )

    def keep(self, transaction: Transaction, answers: Answers) -> None:
        """`answers.items` must be in the order of `answers.rows`, and have a `count` of rows."""
        items = answers.items.with_row_index(_NUMBER)
        location, size = None, None
        if not answers.rows.is_empty():
            numbers = items.select(pl.col(_NUMBER).repeat_by("count").explode(empty_as_null=False))
            location, size = transaction.head.repository.segments.put(answers.rows.with_columns(numbers).drop(KEY))
        looked = {aspect: pl.col(KEY if aspect == "path" else aspect) for aspect in ASPECTS}
        transaction.index(
            _INDEX,
            items.select(
                self._key(self.version),
                "seen",
                *(pl.when(pl.col("seen").str.contains(name)).then(value).alias(name) for name, value in looked.items()),
                LOOKUPS,
                "shape",
                pl.when(pl.col("count") > 0).then(pl.lit(location, pl.String)).alias("location"),
                pl.lit(size, pl.Int64).alias("size"),
                _NUMBER,
                pl.lit(time.time_ns(), pl.Int64).alias("at"),
            ),
        )

    def _key(self, version: str) -> pl.Expr:
        if not self.decoders:
            return (f"{version}:" + pl.col("sha256")).alias(KEY)
        own = pl.col("mime").replace_strict(dict(self.decoders), default="", return_dtype=pl.String)
        return (version + self.decoders.get("*", "") + own + ":" + pl.col("sha256")).alias(KEY)
