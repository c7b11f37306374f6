"""Bringing a per-item output in line with its input, for some input paths. Doing it twice changes nothing."""

from bisect import bisect
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from media_assets.errors import InvalidInputError
from media_assets.failures import COLLISION, TRANSIENT, Failure
from media_assets.store.head import FAILURE_COLUMNS
from media_assets.store.media.items import RID
from media_assets.store.media.origins import relinked
from media_assets.store.rows.keys import Keys, is_ascending
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY, SEQ, collect
from media_assets.transforms.per_item.accepts import Accepts
from media_assets.transforms.per_item.dependencies import LOOKUPS
from media_assets.transforms.per_item.destinations import SOURCE, Collector, MediaCollector, TableCollector
from media_assets.transforms.per_item.resolver import Resolved, Resolver
from media_assets.transforms.per_item.results import ResultCache

_ITEM: Schema = dict.fromkeys(("sha256", "mime", "metadata"), pl.String())
RECORD: Schema = {**_ITEM, **dict.fromkeys(("seen", LOOKUPS, "shape"), pl.String()), "outputs": pl.List(pl.String)}
FAILURE: Schema = {**FAILURE_COLUMNS, LOOKUPS: pl.String(), **_ITEM}


@dataclass(frozen=True)
class ItemState:
    """An output, a record of each input that it was made from, the inputs that failed, and a count of each shape."""

    output: Listing
    records: Listing
    failures: Listing
    shapes: Mapping[str, int]

    def failed_by(self, *causes: str) -> pl.Series:
        return self.failed_where(pl.col("cause").is_in(causes) if causes else pl.lit(True))

    def failed_where(self, condition: pl.Expr) -> pl.Series:
        failures = self.failures.get()
        return (failures.filter(condition) if failures.height else failures)[KEY]

    def output_for(self, destination: Collector, shapes: Counter[str], new: pl.DataFrame) -> Listing:
        """The output under the columns that results of these shapes make. A clash names the items that stand out."""
        try:
            return self.output.with_columns(destination.columns(shapes))
        except InvalidInputError as error:
            usual = [shape for shape, _ in shapes.most_common()]
            odd = usual[bisect(range(len(usual)), False, key=lambda n: _clash(destination, usual[: n + 1]))]
            known = pl.concat([new.lazy().select(KEY, "shape"), self.records.live().select(KEY, "shape")])
            paths = collect(known.filter(shape=odd).select(pl.col(KEY).unique(maintain_order=True).head(3)))[KEY]
            raise InvalidInputError(
                f"{error} The results that stand out are those of {', '.join(map(repr, paths))}. All results are kept. "
                "With the column's type in schema=, an item that does not fit fails alone."
            ) from None


def _clash(destination: Collector, shapes: list[str]) -> bool:
    try:
        destination.columns(shapes)
    except InvalidInputError:
        return True
    return False


class Reconciliation:
    def __init__(
        self, state: ItemState, source: Listing, accepts: Accepts, resolver: Resolver, cache: ResultCache
    ) -> None:
        self._state, self._source, self._accepts, self._resolver, self._cache = state, source, accepts, resolver, cache
        self.resolved = Resolved()
        self._inputs = pl.DataFrame(schema=source.schema)
        self._paths = pl.Series(KEY, dtype=pl.String)
        self.failed = pl.DataFrame(schema={KEY: pl.String(), **FAILURE})

    def run(self, paths: pl.Series, stop: int, again: pl.Series) -> ItemState:
        """Settle `paths`, but for those whose item lies beyond row `stop`, and `again` even if they are unchanged."""
        if again.len() or not is_ascending(paths):
            paths = pl.concat([paths, again]).unique(maintain_order=True)
        current = self._source.get(paths, newest=True)
        later = current.filter(pl.col(SEQ) >= stop)[KEY]
        skipped = pl.concat([later, self._unchanged(current.filter(self._accepts.taken))])
        self._take_on(paths.filter(~paths.is_in(skipped.implode()) | paths.is_in(again.implode())), current)
        destination = self._resolver.destination
        claims = self._settle_claims(destination) if isinstance(destination, MediaCollector) else None
        state = self._state if self._paths.is_empty() else self._written(claims)
        if isinstance(destination, MediaCollector):
            state = self._relinked(state, current.filter(pl.col(SEQ) < stop))
        return state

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

    def _unchanged(self, current: pl.DataFrame) -> pl.Series:
        failures, records = self._state.failures.get(current[KEY]), self._state.records.get(current[KEY])
        if failures.is_empty() and records.is_empty():
            return current[KEY].clear()
        same_metadata = (pl.col("metadata") == pl.col("metadata_right")) | ~pl.col("seen").str.contains("metadata")
        succeeded = current.join(records, on=[KEY, "sha256", "mime"]).filter(same_metadata, ~Keys(failures[KEY]).filter)
        failed = current.join(failures, on=[KEY, *_ITEM])
        return pl.concat([succeeded[KEY], failed[KEY]])

    def _take_on(self, paths: pl.Series, current: pl.DataFrame | None = None) -> None:
        if not self._paths.is_empty():
            paths = paths.filter(~paths.is_in(self._paths.implode()))
        if paths.is_empty():
            return
        if current is None:
            current = self._source.get(paths, newest=True)
        elif not current[KEY].equals(paths):
            current = current.filter(Keys(paths).filter)
        wanted = current.filter(self._accepts.taken)
        self._paths, self._inputs = pl.concat([self._paths, paths]), pl.concat([self._inputs, wanted])
        self.resolved.failures |= self._accepts.failures(wanted)
        self._resolver.resolve(wanted.filter(~self._accepts.misnamed), self._cache, self.resolved)

    def _settle_claims(self, destination: MediaCollector) -> pl.DataFrame | None:
        """The output paths that are granted. Whoever holds or has disputed a path gets a say, from kept results."""
        if self._paths.is_empty():
            return None
        self._take_on(self._state.failed_by(COLLISION))
        claims, involved = destination.place(self.resolved.rows, self._inputs), self._paths.len()
        self._take_on(self._state.output.get(claims[KEY])[SOURCE].unique())
        if self._paths.len() > involved:
            claims = destination.place(self.resolved.rows, self._inputs)
        refused = destination.refusals(claims)
        traced = refused.join(self.resolved.answers(), on=KEY).select(KEY, "error", LOOKUPS)
        self.resolved.failures |= {path: Failure(error, COLLISION, "", trace) for path, error, trace in traced.rows()}
        return claims.filter(~pl.col(SOURCE).is_in(refused[KEY].implode()))

    def _written(self, claims: pl.DataFrame | None) -> ItemState:
        state, destination = self._state, self._resolver.destination
        identities = self._inputs.select(KEY, *_ITEM)
        answers, settled = self.resolved.answers(), self._paths
        if self.resolved.failures:
            self.failed = self.resolved.failed().join(identities, on=KEY)
            answers = answers.filter(~Keys(self.failed[KEY]).filter)
            settled = settled.filter(~settled.is_in(self.failed.filter(cause=TRANSIENT)[KEY].implode()))
        old, new = state.records.get(settled), _joined(identities, answers)
        shapes = Counter(state.shapes) + count_shapes(new) - count_shapes(old)
        output = state.output_for(destination, shapes, new)
        if isinstance(destination, TableCollector):
            reshaped = old.join(new, on=KEY).filter(pl.col("shape") != pl.col("shape_right"))[KEY]
            output = destination.write(output, self.resolved.rows, settled, reshaped)
        elif isinstance(destination, MediaCollector) and claims is not None:
            output = destination.write(output, claims, old)
            produced = claims.group_by(pl.col(SOURCE).alias("input")).agg(pl.col(KEY).alias("outputs"))
            new = new.join(produced, left_on=KEY, right_on="input", how="left", maintain_order="left")
        return ItemState(
            output, state.records.sync(settled, new), state.failures.sync(self._paths, self.failed), dict(shapes)
        )


def _joined(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    if left[KEY].equals(right[KEY]):
        return left.hstack(right.drop(KEY))
    return left.join(right, on=KEY, maintain_order="left")


def count_shapes(records: pl.DataFrame) -> Counter[str]:
    return Counter(dict(records["shape"].value_counts().rows()))
