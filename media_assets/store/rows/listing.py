"""The rows of a set, or of a producer's bookkeeping, as an immutable value.

Rows are only ever appended. Each has a key and a sequence number. One that *clears* ends all earlier rows with its
key, and one that is also *deleted* is a tombstone. Merging drops ended rows and keeps tombstones, so the keys that
changed since any position can always be found.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from media_assets.store.documents import Ledger, Segment
from media_assets.store.rows import schema
from media_assets.store.rows.forks import require_polars
from media_assets.store.rows.keys import Keys, is_ascending
from media_assets.store.rows.portions import WEIGHT, WEIGHTS, heavy
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import (
    CLEARS,
    DELETED,
    KEY,
    RESULT,
    SEQ,
    Segments,
    collect,
    describe,
    is_full,
    weight_of,
)

SYSTEM: Schema = {KEY: pl.String(), SEQ: pl.Int64(), CLEARS: pl.Boolean(), DELETED: pl.Boolean()}
_RESULT_ID: Schema = {RESULT: pl.UInt64()}
_CUTOFF, _DIGEST = "__cutoff", "__digest"
_RANGE_ROWS, _SAMPLES = 500_000, 50


@dataclass(frozen=True)
class Listing:
    files: Segments
    columns: Schema
    segments: tuple[Segment, ...] = ()
    stop: int = 0
    key: tuple[str, ...] = ()
    unsaved: tuple[tuple[Segment, pl.DataFrame], ...] = ()

    @classmethod
    def open(cls, files: Segments, ledger: Ledger) -> "Listing":
        return cls(files, schema.decode(ledger.schema), ledger.segments, ledger.stop, ledger.key)

    @property
    def schema(self) -> Schema:
        return {**SYSTEM, **self.columns}

    def emptied(self) -> "Listing":
        return Listing(self.files, self.columns, key=self.key)

    def with_columns(self, columns: Schema) -> "Listing":
        return replace(self, columns=columns)

    def keys_written(self, start: int, stop: int | None = None) -> pl.Series:
        """The keys of all rows in a range, tombstones included."""
        keys = collect(self._rows(None, start, stop).select(KEY))[KEY]
        return keys if is_ascending(keys) else keys.unique(maintain_order=True)

    def written(self, keys: pl.Series | None) -> pl.LazyFrame:
        """All rows with these keys, ended ones and tombstones included."""
        return self._rows(None if keys is None else Keys(keys), 0, None)

    def may_have(self, keys: pl.Series, start: int) -> bool:
        """Whether any of them may have been written from a row on. It reads no rows."""
        return bool(self._overlapping(Keys(keys), start, None))

    @property
    def is_heavy(self) -> bool:
        return bool(heavy(self._overlapping(None, 0, None), self.stop))

    def weights(self, keys: pl.Series) -> pl.DataFrame:
        """About how many bytes it takes to read each of these keys, where that matters. It reads only keys."""
        wanted, bare = Keys(keys), self.with_columns({})
        parts = [
            bare._rows(wanted, 0, None, [each])
            .group_by(KEY)
            .agg((pl.len() * (weight_of(each) / each.rows)).alias(WEIGHT))
            for each in (heavy(self._overlapping(wanted, 0, None), keys.len()) if self.is_heavy else ())
        ]
        return pl.concat([pl.DataFrame(schema=WEIGHTS), *map(collect, parts)])

    def live(
        self, keys: pl.Series | None = None, start: int = 0, stop: int | None = None, *, newest: bool = False
    ) -> pl.LazyFrame:
        """The rows in a range that nothing has ended, in no set order; with `newest`, only the last of each key."""
        require_polars()
        wanted = None if keys is None else Keys(keys)
        rows = self._rows(wanted, start, stop)
        # The oldest segment ends nothing: what it cleared went when it was written.
        clearing = [s for s in (*self.segments[1:], *dict(self.unsaved)) if s.clears and s.stop > start]
        if clearing:
            if wanted is None and stop is not None and stop < self.stop:
                wanted = Keys(self.keys_written(start, stop))
            rows = _not_cleared(rows, self._rows(wanted, start, None, clearing))
        rows = rows.filter(~pl.col(DELETED))
        return rows.filter(pl.col(SEQ) == pl.col(SEQ).max().over(KEY)) if newest else rows

    def get(self, keys: pl.Series | None = None, *, newest: bool = False) -> pl.DataFrame:
        """The live rows with these keys, in key order."""
        if not self._overlapping(None if keys is None else Keys(keys), 0, None):
            return pl.DataFrame(schema=self.schema)
        rows = collect(self.live(keys))
        if is_ascending(rows[KEY]):  # as it is after most bulk loads
            return rows
        rows = rows.sort(KEY, SEQ)
        return rows.filter(pl.col(KEY).is_last_distinct()) if newest else rows

    def append(self, rows: pl.DataFrame) -> "Listing":
        """Add rows, which have a key and may have the flags."""
        if rows.is_empty():
            return self
        flags = [pl.lit(False).alias(flag) for flag in (CLEARS, DELETED) if flag not in rows.columns]
        rows = rows.with_columns(*flags, pl.int_range(self.stop, self.stop + rows.height).alias(SEQ))
        return replace(self, stop=self.stop + rows.height, unsaved=(*self.unsaved, (describe(rows), rows)))

    def delete(self, keys: pl.Series) -> "Listing":
        return self.with_tombstones(keys.to_frame(KEY))

    def with_tombstones(self, rows: pl.DataFrame) -> "Listing":
        if rows.is_empty():
            return self
        return self.append(rows.with_columns(pl.lit(True).alias(CLEARS), pl.lit(True).alias(DELETED)))

    def sync(
        self, keys: pl.Series, rows: pl.DataFrame, compare: Sequence[str] | None = None, lasting: Sequence[str] = ()
    ) -> "Listing":
        """Make `keys` hold exactly `rows`. A key whose rows are equal in the `compare` columns is left alone.

        A tombstone keeps the `lasting` columns of the row that it ends.
        """
        old = self.get(keys)
        if old.is_empty():
            return self.append(rows)
        want = {KEY: pl.String(), **self.columns, **(_RESULT_ID if RESULT in rows.columns else {})}
        rows = collect(schema.conform(rows.lazy(), rows.schema, want))
        compare = list(self.columns) if compare is None else compare
        same = collect(digests(old.lazy(), compare).join(digests(rows.lazy(), compare), on=[KEY, _DIGEST]))[KEY]
        replaces = pl.col(KEY).is_in(old[KEY].implode()) & pl.col(KEY).is_first_distinct()
        written = rows.filter(~Keys(same).filter).with_columns(replaces.alias(CLEARS))
        gone = old.select(KEY, *lasting).filter(~Keys(rows[KEY]).filter).unique(KEY, maintain_order=True)
        return self.with_tombstones(gone).append(written)

    def amended(self, rows: pl.DataFrame) -> "Listing":
        """With other values in some saved rows, which `rows` name by key and number. Readers see no change."""
        keys, segments = Keys(rows[KEY]), list(self.segments)
        for at, segment in enumerate(self.segments):
            if keys.may_be_in(segment) and rows[SEQ].is_between(segment.start, segment.stop - 1).any():
                updated = self.files.read(segment.location).update(rows, on=[KEY, SEQ], include_nulls=True)
                segments[at] = describe(updated, *self.files.put(updated))
        return replace(self, segments=tuple(segments))

    def spilled(self) -> "Listing":
        """With its unsaved rows out of memory, once they fill a segment."""
        return self.saved() if is_full(0, sum(segment.weight for segment, _ in self.unsaved)) else self

    def saved(self) -> "Listing":
        return replace(self, segments=self.save().segments, unsaved=())

    def save(self) -> Ledger:
        segments = self.segments
        if self.unsaved:
            every = (*segments, *dict(self.unsaved))
            clears, has_results = any(each.clears for each in every), any(each.has_results for each in every)
            stored = self.with_columns({**self.columns, **_RESULT_ID}) if has_results else self
            rows = collect(stored._rows(None, 0, None, list(dict(self.unsaved))))
            segments = self.files.extend(segments, rows, lambda new: _sorted(_not_cleared(new, new) if clears else new))
        return Ledger(schema.encode(self.columns), segments, self.stop, self.key)

    def _overlapping(
        self, keys: Keys | None, start: int, stop: int | None, among: Sequence[Segment] | None = None
    ) -> list[Segment]:
        return [
            segment
            for segment in ((*self.segments, *dict(self.unsaved)) if among is None else among)
            if segment.stop > start
            and (stop is None or segment.start < stop)
            and (keys is None or keys.may_be_in(segment))
        ]

    def _rows(
        self, keys: Keys | None, start: int, stop: int | None, among: Sequence[Segment] | None = None
    ) -> pl.LazyFrame:
        want = self.schema
        unsaved: Mapping[Segment, pl.DataFrame] = dict(self.unsaved)
        segments = self._overlapping(keys, start, stop, among)
        parts = self.files.narrowed([segment for segment in segments if segment not in unsaved], keys, want)
        parts += [schema.conform(unsaved[s].lazy(), unsaved[s].schema, want) for s in segments if s in unsaved]
        rows = pl.concat(parts) if parts else pl.LazyFrame(schema=want)
        if start:
            rows = rows.filter(pl.col(SEQ) >= start)
        if stop is not None and stop < self.stop:
            rows = rows.filter(pl.col(SEQ) < stop)
        return rows if keys is None else keys.among(rows)


def key_ranges(*listings: Listing) -> Iterator[pl.Series | None]:
    """All their keys, in ranges whose rows fit in memory. If there are few rows, None stands for all keys."""
    parts = [(each.with_columns({}), segment) for each in listings for segment in each._overlapping(None, 0, None)]
    if sum(segment.rows for _, segment in parts) <= _RANGE_ROWS:
        yield None
        return

    def keys(part: tuple[Listing, Segment]) -> pl.LazyFrame:
        return part[0]._rows(None, 0, None, [part[1]]).select(KEY).drop_nulls()

    # As a list, since a series would keep each segment's texts in memory.
    sample = [key for part in parts for key in collect(keys(part).gather_every(_RANGE_ROWS // _SAMPLES))[KEY]]
    bounds = sorted({"", *sorted(sample)[_SAMPLES::_SAMPLES]})
    for low, high in zip(bounds, [*bounds[1:], None], strict=True):
        within = (pl.col(KEY) >= low) & (pl.lit(True) if high is None else pl.col(KEY) < high)
        span = Keys(pl.Series([low, high or max(segment.last_key or "" for _, segment in parts)]))
        found = [keys(part).filter(within) for part in parts if span.may_be_in(part[1])]
        if found:
            yield collect(pl.concat(found).unique())[KEY]


def _sorted(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Rows that are in order already are not copied."""
    found = collect(rows)
    order = found.select(pl.arg_sort_by(KEY, SEQ)).to_series()
    return (found if order.is_sorted() else found[order]).lazy()


def _not_cleared(rows: pl.LazyFrame, later: pl.LazyFrame) -> pl.LazyFrame:
    cutoffs = later.filter(CLEARS).group_by(KEY).agg(pl.col(SEQ).max().alias(_CUTOFF))
    return rows.join(cutoffs, on=KEY, how="left").filter(pl.col(SEQ) >= pl.col(_CUTOFF).fill_null(0)).drop(_CUTOFF)


def row_hash(columns: Sequence[str], *extra: pl.Expr) -> pl.Expr:
    """Comparable within one process only, so it is never stored."""
    return pl.struct(KEY, pl.selectors.by_name(columns), *extra).hash().alias(_DIGEST)


def digests(ordered_rows: pl.LazyFrame, columns: Sequence[str]) -> pl.LazyFrame:
    """For each key, one number that stands for its rows and their order."""
    ordinal = pl.int_range(pl.len()).over(KEY).alias(SEQ)
    return ordered_rows.select(KEY, row_hash(columns, ordinal)).group_by(KEY).agg(pl.col(_DIGEST).sum())
