"""Results of per-item functions, kept by version, content and whatever else of the item was looked at."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from media_assets.errors import ConflictError, StoreError
from media_assets.store.documents import READ, READ_SETS, Segment
from media_assets.store.head import Head
from media_assets.store.media.items import has_blobs
from media_assets.store.rows.portions import HEAVY_BYTES, WEIGHT
from media_assets.store.rows.results import HAS_ID, PLACE, RESULTS, numbered, own_rows, places_in
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY, RESULT, Segments, collect
from media_assets.store.transaction import Transaction
from media_assets.transforms.per_item.inputs.dependencies import LOOKUPS, Dependencies
from media_assets.transforms.per_item.inputs.subjects import VALUES, Rows, Subjects, row_hashes
from media_assets.transforms.per_item.worker.table_row import columns_read

ASPECTS = ("metadata", "mime", "path")
_ENTRY: Schema = {
    KEY: pl.String(),
    "seen": pl.String(),
    **dict.fromkeys(ASPECTS, pl.String()),
    LOOKUPS: pl.String(),
    "shape": pl.String(),
    **PLACE,
    "count": pl.Int64(),
    "at": pl.Int64(),
    WEIGHT: pl.Float64(),
}
TO_LOAD = (*PLACE, "shape", "count", WEIGHT)


@dataclass(frozen=True)
class Answers:
    """For some items: what the function looked at and the shape it gave, and its rows. Both are keyed by input path."""

    items: pl.DataFrame
    rows: pl.DataFrame


@dataclass(frozen=True)
class ResultCache:
    version: str
    subjects: Subjects
    dependencies: Dependencies
    accepted: Sequence[str] = ()
    """Earlier versions whose results count as this one's."""
    since: int = 0
    decoders: Mapping[str, str] = field(default_factory=dict)
    """What is added to the version for the items of a mime type, or with "*" for all."""

    def find(self, head: Head, calls: pl.DataFrame) -> pl.DataFrame:
        """The newest entry that holds for each of `calls`, keyed by the call."""
        aspects = calls.select("sha256", "metadata", "mime", pl.col(KEY).alias("path"))
        views = [aspects, *(aspects.with_columns(_as_read(calls, seen)) for seen in self._read_sets(head, calls))]
        wanted = pl.concat(
            view.select(self._key(version), *ASPECTS, pl.col("sha256").alias(READ))
            for version in (self.version, *self.accepted)
            for view in views
        )
        entries = head.look_up(RESULTS, wanted[KEY], _ENTRY).filter(pl.col("at") >= self.since)
        entries = entries.with_columns(pl.col(WEIGHT).fill_null(pl.col("size") / pl.len().over("location")))  # format 1
        matches = [
            wanted.with_columns(item=pl.col("path"))
            .join(group, on=[KEY, *(each for each in str(seen).split(",") if each in ASPECTS)])
            .select(pl.col("item").alias(KEY), *(column for column in _ENTRY if column not in (KEY, *ASPECTS)), READ)
            for (seen,), group in entries.group_by("seen")
        ]
        if not matches:
            return entries.drop(ASPECTS).with_columns(pl.lit(None, pl.String).alias(READ))
        return self.dependencies.holding(pl.concat(matches)).sort("at").unique(KEY, keep="last")

    def is_empty(self, head: Head) -> bool:
        ours = (pl.col(KEY).is_between(pl.lit(each), pl.lit(each + "~")) for each in (self.version, *self.accepted))
        return head.look_up(RESULTS, pl.any_horizontal(ours), {KEY: pl.String()}, limit=1).is_empty()

    def likeness(self, head: Head, calls: pl.DataFrame) -> pl.Series:
        """Calls that differ in it need a call each. Of the others, one call may do for all."""
        if not (read_sets := self._read_sets(head, calls)):
            return calls["sha256"]
        names = {name for seen in read_sets for name in columns_read(seen) or ()}
        return _columns(calls, names).hash_rows().cast(pl.String).alias("sha256")

    def _read_sets(self, head: Head, calls: pl.DataFrame) -> list[str]:
        """Each choice of columns that some call on a row has read."""
        if not isinstance(self.subjects, Rows) or calls.is_empty():
            return []
        keys = pl.Series([f"{version}:{READ_SETS}" for version in (self.version, *self.accepted)])
        return head.look_up(RESULTS, keys, _ENTRY).filter(pl.col("at") >= self.since)["seen"].unique().sort().to_list()

    def keep(self, transaction: Transaction, answers: Answers) -> pl.DataFrame:
        """`answers.items` must be in the order of `answers.rows`, and have a `count` of rows. Returns their entries."""
        total = answers.rows.estimated_size()
        is_heavy = total >= HEAVY_BYTES * answers.items.height and not has_blobs(answers.rows.schema)
        items = answers.items.with_columns(numbered(is_heavy=is_heavy))
        location, size = None, None
        if not answers.rows.is_empty():
            numbers = items.select(pl.col(RESULT).repeat_by("count").explode(empty_as_null=False))
            location, size = transaction.head.repository.segments.put(answers.rows.with_columns(numbers).drop(KEY))
        place = pl.when(pl.col("count") > 0).then(pl.lit(location, pl.String))
        weight = pl.col("count") * (total / max(answers.rows.height, 1))
        entries = items.with_columns(weight.alias(WEIGHT), location=place, size=pl.lit(size, pl.Int64))
        entries = entries.with_columns(pl.col("sha256").alias(READ), at=pl.lit(time.time_ns(), pl.Int64))
        if isinstance(self.subjects, Rows):
            entries = pl.concat(
                alike.with_columns(_as_read(alike, str(seen)).alias(READ))
                for (seen,), alike in entries.group_by("seen")
            )
            partial = entries.filter(pl.col(READ) != pl.col("sha256")).unique("seen")
            read_sets = partial.select(pl.lit(f"{self.version}:{READ_SETS}").alias(KEY), "seen", "at")
            transaction.index(RESULTS, pl.concat([pl.DataFrame(schema=_ENTRY), read_sets], how="diagonal"))
        self._index(transaction, entries)
        return entries

    def move(self, transaction: Transaction, entries: pl.DataFrame, segments: Iterable[Segment]) -> None:
        """Leave results to the new segments of a table that hold them too. `entries` are all those of their files."""
        found = places_in(transaction.head.repository.segments, segments)
        places = pl.concat([pl.DataFrame(schema=PLACE), *found], how="diagonal").unique(RESULT)
        moved = entries.drop("location", "size").join(places, on=RESULT)
        self._index(transaction, moved.with_columns(pl.col("at") + 1))
        staying = entries.join(places, on=RESULT, how="anti")
        transaction.vacated |= {*entries["location"].unique()} - {*staying["location"].unique()}

    def _index(self, transaction: Transaction, entries: pl.DataFrame) -> None:
        looked = {aspect: pl.col(KEY if aspect == "path" else aspect) for aspect in ASPECTS}
        aspects = (pl.when(pl.col("seen").str.contains(name)).then(value).alias(name) for name, value in looked.items())
        rows = entries.with_columns(sha256=READ).with_columns(self._key(self.version), *aspects)
        transaction.index(RESULTS, rows.select(*_ENTRY))

    def _key(self, version: str) -> pl.Expr:
        if not self.decoders:
            return (f"{version}:" + pl.col("sha256")).alias(KEY)
        own = pl.col("mime").replace_strict(dict(self.decoders), default="", return_dtype=pl.String)
        return (version + self.decoders.get("*", "") + own + ":" + pl.col("sha256")).alias(KEY)


def rows_of(files: Segments, entries: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The rows of found entries, keyed by input path. The frames may differ in their columns."""
    for (location, size), group in entries.drop_nulls("location").group_by("location", "size"):
        try:
            stored = own_rows(files.scan(location, size, None), group)
            rows = collect(stored.join(group.lazy().select(KEY, RESULT), on=RESULT, maintain_order="left"))
        except StoreError as error:
            if group.filter(HAS_ID).is_empty() or files.exists(location):
                raise
            raise ConflictError(str(error)) from error  # another build has moved them, which a new attempt will see
        yield rows.drop(RESULT)


def _as_read(calls: pl.DataFrame, seen: str) -> pl.Series:
    """A hash of what a call that has `seen` some columns would see of each row."""
    names = columns_read(seen)
    return calls["sha256"] if names is None else row_hashes(_columns(calls, names), seen)


def _columns(calls: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
    rows = calls[VALUES].struct.unnest()
    present = pl.selectors.by_name(sorted(set(names) & set(rows.columns)))
    return rows.with_columns(pl.lit(False).alias(KEY)).select(KEY, present)  # a frame needs a column to have rows
