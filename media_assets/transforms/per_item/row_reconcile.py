"""Bringing a table in line with a per-item table that it is made from, row by row."""

import hashlib
import pickle
from collections import Counter
from typing import Any

import polars as pl

from media_assets.failures import TRANSIENT
from media_assets.store.rows.keys import Keys
from media_assets.store.rows.listing import SYSTEM, Listing
from media_assets.store.rows.segments import KEY, SEQ
from media_assets.transforms.per_item.destinations import TableCollector
from media_assets.transforms.per_item.reconcile import FAILURE, ItemState, count_shapes
from media_assets.transforms.per_item.resolver import ROW, Resolved, Resolver
from media_assets.transforms.per_item.results import ResultCache
from media_assets.transforms.per_item.row_reuse import carried_over

_PATH = "__path"


class RowReconciliation:
    """Outputs are replaced a path at a time, but each row is an item to the resolver: only new rows cost a call.

    The state have a record or a failure for each row, under its path.
    """

    def __init__(
        self,
        state: ItemState,
        source: Listing,
        earlier: Listing | None,
        resolver: Resolver,
        cache: ResultCache,
        retried: pl.Expr,
    ) -> None:
        """`earlier` is the source as the last build saw it. `retried` picks the failures to try again."""
        self._state, self._source, self._earlier = state, source, earlier
        self._resolver, self._cache, self._retried = resolver, cache, retried
        self.resolved = Resolved()
        self.failed = self.resolved.failed()

    def run(self, paths: pl.Series, stop: int, again: pl.Series) -> ItemState:
        """Settle `again`, and `paths` but for those with a row beyond `stop`."""
        state, destination = self._state, self._resolver.destination
        assert isinstance(destination, TableCollector)
        later = self._source.get(paths).filter(pl.col(SEQ) >= stop)[KEY]
        paths = pl.concat([paths.filter(~paths.is_in(later.implode())), again]).unique()
        rows = as_items(self._source.get(paths))
        known = self._known_failures(paths).join(rows, on=KEY, how="semi")
        wanted = rows.unique(KEY, maintain_order=True).filter(~Keys(known[KEY]).filter)
        self._carry_over(wanted)
        self._resolver.resolve(wanted, self._cache, self.resolved)
        self.failed = self.resolved.failed()

        def by_path(outcomes: pl.DataFrame, *columns: str) -> pl.DataFrame:
            joined = rows.select(KEY, _PATH, *columns).join(outcomes, on=KEY, maintain_order="left_right")
            return joined.with_columns(pl.col(_PATH).alias(KEY)).drop(_PATH)

        failed = by_path(pl.concat([self.failed, known.select(self.failed.columns)]), "sha256", "mime", "metadata")
        settled = paths.filter(~paths.is_in(failed.filter(cause=TRANSIENT)[KEY].implode()))
        old = state.records.get(settled)
        new = by_path(self.resolved.answers(), "sha256", "mime", "metadata").filter(Keys(settled).filter)
        shapes = Counter(state.shapes) + count_shapes(new) - count_shapes(old)
        output = state.output_for(destination, shapes, new)
        before, after = (records.group_by(KEY).agg(pl.col("shape").str.join()) for records in (old, new))
        reshaped = before.join(after, on=KEY).filter(pl.col("shape") != pl.col("shape_right"))[KEY]
        results = by_path(destination.gather(output, self.resolved.rows))
        return ItemState(
            destination.write(output, [results], settled, reshaped),
            state.records.sync(settled, new),
            state.failures.sync(paths, failed),
            dict(shapes),
        )

    def _carry_over(self, wanted: pl.DataFrame) -> None:
        if self._earlier and not (before := self._earlier.get(wanted[_PATH].unique())).is_empty():
            head, earlier = self._resolver.head, as_items(before).unique(KEY)
            missing = wanted.filter(~Keys(self._cache.find(head, wanted)[KEY]).filter)
            self._resolver.keep(self._cache, carried_over(head, self._cache, missing, earlier))

    def _known_failures(self, paths: pl.Series) -> pl.DataFrame:
        """A row that failed is not tried again just because its neighbour changed."""
        failures = self._cache.dependencies.holding(self._state.failures.get(paths).filter(~self._retried))
        return failures.select(_identity(KEY), *FAILURE).unique(KEY)


def _identity(path: str) -> pl.Expr:
    return (pl.col(path) + "\0" + pl.col("sha256")).alias(KEY)


def current_items(source: Listing, paths: pl.Series, *, is_table: bool) -> pl.DataFrame:
    """What the function would be called on at these paths."""
    return as_items(source.get(paths)).unique(KEY, maintain_order=True) if is_table else source.get(paths, newest=True)


def as_items(rows: pl.DataFrame) -> pl.DataFrame:
    """Each row pickled, with a hash of all that a function can see of it but its path."""
    values = rows.drop(*SYSTEM)
    arrays = [name for name, dtype in values.schema.items() if _is_numeric_array(dtype)]
    dicts = values.with_columns(pl.lit(None).alias(name) for name in arrays).to_dicts()
    hashes = [hashlib.sha256(repr(row | {"path": None}).encode()) for row in dicts]
    for name in arrays:
        column = values.get_column(name)
        for place, array in zip(column.is_not_null().arg_true(), column.drop_nulls().to_numpy(), strict=True):
            dicts[place][name] = array.copy()
            hashes[place].update(repr((name, array.dtype.name, array.shape)).encode() + array.tobytes())
    items = {_PATH: rows[KEY], "sha256": [each.hexdigest() for each in hashes], ROW: list(map(pickle.dumps, dicts))}
    frame = pl.DataFrame(items, schema={_PATH: pl.String, "sha256": pl.String, ROW: pl.Binary})
    return frame.with_columns(_identity(_PATH), mime=pl.lit(""), metadata=pl.lit(""))


def _is_numeric_array(dtype: Any) -> bool:
    if not isinstance(dtype, pl.Array):
        return False
    return _is_numeric_array(dtype.inner) or dtype.inner.is_float() or dtype.inner.is_integer()
