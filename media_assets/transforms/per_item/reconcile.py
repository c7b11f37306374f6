"""Bringing a per-item output in line with its input, for some input keys. Doing it twice changes nothing."""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import polars as pl

from media_assets.errors import InvalidInputError
from media_assets.failures import COLLISION, TRANSIENT, Failure
from media_assets.store.documents import READ
from media_assets.store.head import FAILURE_COLUMNS
from media_assets.store.media.items import RID
from media_assets.store.media.origins import relinked
from media_assets.store.rows.keys import Keys, is_ascending
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.portions import WEIGHT, portions
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY, LARGE_ROWS, SEQ, collect
from media_assets.transforms.per_item import kept, layouts
from media_assets.transforms.per_item.collectors import SOURCE, Collector, MediaCollector, TableCollector
from media_assets.transforms.per_item.inputs.dependencies import LOOKUPS
from media_assets.transforms.per_item.inputs.subjects import CARRIED, INPUT, KEPT, VALUES, Items, Subjects
from media_assets.transforms.per_item.resolver import Resolved
from media_assets.transforms.per_item.results import ResultCache

_ITEM: Schema = dict.fromkeys(("sha256", "mime", "metadata"), pl.String())
RECORD: Schema = {
    **_ITEM,
    **dict.fromkeys(("seen", LOOKUPS, "shape", READ), pl.String()),
    "outputs": pl.List(pl.String),
}
FAILURE: Schema = {**FAILURE_COLUMNS, LOOKUPS: pl.String(), **_ITEM}
Resolve = Callable[[pl.DataFrame, ResultCache, Resolved], None]


@dataclass(frozen=True)
class ItemState:
    """An output, a record of each input that it was made from, the inputs that failed, and counts of shapes."""

    output: Listing
    records: Listing
    failures: Listing
    shapes: Mapping[str, int]

    def failed_by(self, *causes: str) -> pl.Series:
        return self.failed_where(pl.col("cause").is_in(causes) if causes else pl.lit(True))

    def failed_where(self, condition: pl.Expr) -> pl.Series:
        failures = self.failures.get()
        return (failures.filter(condition) if failures.height else failures)[KEY]

    def reshaped(self, collector: Collector, subjects: Subjects) -> Listing:
        """The output under the columns that its shapes make. A clash names the items that stand out."""
        try:
            return collector.shaped(self.output, self.shapes, subjects)
        except InvalidInputError as error:
            usual = [shape for shape, _ in sum(_shapes_in_parts(self.records), Counter()).most_common()]
            odd = usual[bisect(range(len(usual)), False, key=lambda n: _clash(collector, usual[: n + 1]))]
            paths = collect(self.records.live().filter(shape=odd).select(pl.col(KEY).unique().sort().head(3)))[KEY]
            raise InvalidInputError(
                f"{error} The results that stand out are those of {', '.join(map(repr, paths))}. All results are kept. "
                "With the column's type in schema=, an item that does not fit fails alone."
            ) from None


def _clash(collector: Collector, shapes: list[str]) -> bool:
    try:
        collector.columns(shapes)
    except InvalidInputError:
        return True
    return False


class Reconciliation:
    """`retried` picks the failures to try again."""

    def __init__(
        self, state: ItemState, collector: Collector, cache: ResultCache, retried: pl.Expr, resolve: Resolve
    ) -> None:
        self._state, self._collector, self._subjects = state, collector, cache.subjects
        self._resolve, self._cache, self._retried = resolve, cache, retried
        self.resolved = Resolved(may_unload=isinstance(collector, TableCollector))
        self._keys = pl.Series(KEY, dtype=pl.String)
        self._calls = _without_values(self._subjects.calls(self._subjects.stored(self._keys)))
        self._failed_before, self._read = self.resolved.failed(), pl.DataFrame()

    def resolve(self, keys: pl.Series, stop: int, again: pl.Series) -> None:
        """Get results for `keys`, but for those with something beyond row `stop`, and for `again` even if unchanged."""
        if again.len() or not is_ascending(keys):
            keys = pl.concat([keys, again]).unique(maintain_order=True)
        for portion in self._subjects.portions(keys):
            stored = self._subjects.stored(portion)
            skipped = stored.filter(pl.col(SEQ) >= stop)[KEY]
            if isinstance(self._subjects, Items):
                self._read = stored.filter(pl.col(SEQ) < stop)
                if not self._subjects.keep:
                    skipped = pl.concat([skipped, self._unchanged(stored.filter(self._subjects.accepts.taken))])
            self._take_on(portion.filter(~portion.is_in(skipped.implode()) | portion.is_in(again.implode())), stored)

    def run(self, keys: pl.Series, stop: int, again: pl.Series) -> ItemState:
        self.resolve(keys, stop, again)
        state = self._state if self._keys.is_empty() else self._written(self._collector)
        if isinstance(self._subjects, Items) and isinstance(self._collector, MediaCollector):
            state = self._relinked(state, self._read)
        return state

    @property
    def weight(self) -> float:
        """Of the results, and of the columns that they carry."""
        carried = self._calls[CARRIED].estimated_size() if self._subjects.keep and CARRIED in self._calls.columns else 0
        return self.resolved.weight + carried

    def by_call(self) -> pl.DataFrame:
        """In order: each call's input key, its `error` and `traceback`, and the keys of the `results` that it gave."""
        collector, calls = self._collector, self._calls.with_columns(pl.row_index().cast(pl.String).alias(RID))
        if isinstance(collector, MediaCollector):
            made = collector.place(self.resolved.loaded, calls, ()).select(
                pl.col("derived_from").alias(RID), results=KEY
            )
        else:
            frames = self.resolved.rows(self._state.output.files)
            keys = pl.concat([calls.select(KEY).clear(), *(rows.select(KEY) for rows in frames)])
            made = calls.join(keys, on=KEY).select(RID, results=INPUT)
        calls = calls.join(made.group_by(RID).agg("results"), on=RID, how="left", maintain_order="left")
        calls = calls.join(self.resolved.failed(), on=KEY, how="left", maintain_order="left")
        return calls.select(pl.col(INPUT).alias(KEY), "error", "traceback", "results")

    def _relinked(self, state: ItemState, inputs: pl.DataFrame) -> ItemState:
        """An input that was written again has a new id, even where its outputs stay as they are."""
        known = self._state.records.get(inputs[KEY])[KEY]
        if known.is_empty():
            return state
        settled = state.records.get(known).join(state.failures.get(known), on=KEY, how="anti")
        origins = settled.join(inputs, on=KEY).select(
            pl.col("outputs").alias(KEY), pl.col(KEY).alias(SOURCE), derived_from=RID
        )
        return replace(state, output=relinked(state.output, origins.explode(KEY, empty_as_null=False)))

    def _unchanged(self, items: pl.DataFrame) -> pl.Series:
        failures, records = self._state.failures.get(items[KEY]), self._state.records.get(items[KEY])
        if failures.is_empty() and records.is_empty():
            return items[KEY].clear()
        same_metadata = (pl.col("metadata") == pl.col("metadata_right")) | ~pl.col("seen").str.contains("metadata")
        succeeded = items.join(records, on=[KEY, "sha256", "mime"]).filter(same_metadata, ~Keys(failures[KEY]).filter)
        return pl.concat([succeeded[KEY], items.join(failures, on=[KEY, *_ITEM])[KEY]])

    def _take_on(self, keys: pl.Series, stored: pl.DataFrame | None = None) -> None:
        if not self._keys.is_empty():
            keys = keys.filter(~keys.is_in(self._keys.implode()))
        if keys.is_empty():
            return
        if stored is None:
            stored = self._subjects.stored(keys)
        elif not stored[KEY].equals(keys):
            stored = stored.filter(Keys(keys).filter)
        calls = self._subjects.calls(stored)
        self._keys, self._calls = pl.concat([self._keys, keys]), pl.concat([self._calls, _without_values(calls)])
        wanted = calls if isinstance(self._subjects, Items) else calls.unique(KEY, maintain_order=True)
        # What has failed is not tried again just because its neighbour changed.
        failures = self._state.failures.get(keys)
        if failures.height:
            lasting = self._cache.dependencies.holding(failures.filter(~self._retried, pl.col("cause") != COLLISION))
            known = wanted.join(lasting.rename({KEY: INPUT}), on=[INPUT, *_ITEM]).unique(KEY)
            self._failed_before = pl.concat([self._failed_before, known.select(self._failed_before.columns)])
            wanted = wanted.filter(~Keys(known[KEY]).filter)
        if refused := self._subjects.refused(wanted):
            self.resolved.failures |= refused
            wanted = wanted.filter(~pl.col(KEY).is_in(list(refused)))
        self._resolve(wanted, self._cache, self.resolved)

    def _claims(self, collector: MediaCollector) -> pl.DataFrame:
        """The output paths that are granted. Whoever holds or has disputed a path gets a say, from kept results."""
        self._take_on(self._state.failed_by(COLLISION))
        claims, involved = collector.place(self.resolved.loaded, self._calls, self._subjects.keep), self._keys.len()
        self._take_on(self._state.output.get(claims[KEY])[SOURCE].unique())
        if self._keys.len() > involved:
            claims = collector.place(self.resolved.loaded, self._calls, self._subjects.keep)
        refused = collector.refusals(claims)
        if refused.height:
            calls = self._calls.join(refused, left_on=INPUT, right_on=KEY).join(self.resolved.answers(), on=KEY)
            for key, error, trace in calls.select(KEY, "error", LOOKUPS).rows():
                self.resolved.failures[key] = Failure(error, COLLISION, lookups=trace)
        return claims.filter(~pl.col(SOURCE).is_in(refused[KEY].implode()))

    def _written(self, collector: Collector) -> ItemState:
        claims = self._claims(collector) if isinstance(collector, MediaCollector) else None
        state, answers, settled = self._state, self.resolved.answers(), self._keys
        failed = pl.concat([self.resolved.failed(), self._failed_before])
        answers = answers.filter(~Keys(failed[KEY]).filter) if failed.height else answers
        carried = [column for column in (CARRIED, KEPT) if column in self._calls.columns]
        new, failed = self._by_input(answers, *_ITEM, *carried), self._by_input(failed, *_ITEM)
        if isinstance(collector, TableCollector):
            new = kept.with_shapes(collector.owner, new, self._subjects.keep)
        new = new.drop(carried)
        if (waiting := failed.filter(cause=TRANSIENT)[KEY]).len():
            settled, new = settled.filter(~settled.is_in(waiting.implode())), new.filter(~Keys(waiting).filter)
        old = state.records.get(settled)
        if claims is not None:
            claims = claims.filter(~pl.col(SOURCE).is_in(waiting.implode()))
            produced = claims.group_by(pl.col(SOURCE).alias("input")).agg(pl.col(KEY).alias("outputs"))
            new = new.join(produced, left_on=KEY, right_on="input", how="left", maintain_order="left")
        records, change = state.records.sync(settled, new), _count_shapes(new)
        change.subtract(_count_shapes(old))
        shapes = layouts.counted(state.shapes, change, lambda: _shapes_in_parts(records))
        state = ItemState(state.output, records, state.failures.sync(self._keys, failed), dict(shapes))
        output = state.reshaped(collector, self._subjects)
        if isinstance(collector, TableCollector):
            layouts.check_fields(collector.owner, shapes)
            output = self._with_rows(collector, output, settled, _reshaped(old, new), carried)
        elif isinstance(collector, MediaCollector) and claims is not None:
            output = collector.write(output, claims, old)
        return replace(state, output=output)

    def _with_rows(
        self, collector: TableCollector, output: Listing, settled: pl.Series, reshaped: pl.Series, carried: list[str]
    ) -> Listing:
        """Only a portion of the old and the new rows is in memory at once."""
        weights = [self._by_input(entries[KEY, WEIGHT]) for entries in self.resolved.unloaded()]
        ids = pl.concat(self.resolved.ids) if self.resolved.ids else None
        for keys in portions(settled, output.weights(settled), *weights):
            calls = None if keys is settled else self._calls.filter(pl.col(INPUT).is_in(keys.implode()))[KEY]
            rows = collector.gather(output, self.resolved.rows(output.files, calls))
            rows = rows if ids is None else rows.join(ids, on=KEY, how="left", maintain_order="left")
            ended = reshaped.filter(reshaped.is_in(keys.implode())) if reshaped.len() else reshaped
            output = collector.write(output, self._by_input(rows, *carried), keys, ended).spilled()
        return output

    def _by_input(self, by_call: pl.DataFrame, *columns: str) -> pl.DataFrame:
        """Keyed by input instead, in the order of the calls, with some of their columns."""
        calls = self._calls[KEY, INPUT, *columns]
        if calls[KEY].equals(by_call[KEY]) and not calls[KEY].is_duplicated().any():
            joined = calls.hstack(by_call.drop(KEY))
        else:
            joined = calls.join(by_call, on=KEY, maintain_order="left_right")
        return joined.drop(KEY).rename({INPUT: KEY})


def _without_values(calls: pl.DataFrame) -> pl.DataFrame:
    """Only the function needs them, and they may be heavy."""
    return calls.with_columns(pl.lit(None).alias(VALUES)) if VALUES in calls.columns else calls


def _reshaped(old: pl.DataFrame, new: pl.DataFrame) -> pl.Series:
    """The keys whose results have other columns or types than before."""
    if old.is_empty():
        return old[KEY]
    before, after = (records.group_by(KEY).agg(pl.col("shape").str.join()) for records in (old, new))
    return before.join(after, on=KEY).filter(pl.col("shape") != pl.col("shape_right"))[KEY]


def _count_shapes(records: pl.DataFrame) -> Counter[str]:
    return Counter(dict(records["shape"].value_counts().rows()))


def _shapes_in_parts(records: Listing) -> Iterator[Counter[str]]:
    for start in range(0, records.stop, LARGE_ROWS):
        yield _count_shapes(collect(records.live(start=start, stop=start + LARGE_ROWS).select("shape")))
