"""One build of a per-item transform: its increments, and the guards against bugs and outages."""

import math
import time
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import polars as pl
from msgspec.structs import replace

from media_assets.compute.work import Pool
from media_assets.errors import BuildError, InvalidInputError
from media_assets.failures import DECODER, TRANSIENT
from media_assets.nodes.inputs import StoredWindow
from media_assets.nodes.node import Outcome, Request
from media_assets.store.documents import Manifest, Progress
from media_assets.store.head import FAILURES
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import FULL_ROWS, KEY, collect
from media_assets.store.transaction import Transaction
from media_assets.transforms.engine import Computed, Increment
from media_assets.transforms.observation import Observation
from media_assets.transforms.per_item.dependencies import LOOKUPS, RECORDS, Dependencies
from media_assets.transforms.per_item.reconcile import FAILURE, RECORD, ItemState, Reconciliation
from media_assets.transforms.per_item.resolver import NOT_TRIED, Resolver
from media_assets.transforms.per_item.results import ResultCache
from media_assets.transforms.per_item.row_reconcile import RowReconciliation, current_items

if TYPE_CHECKING:
    from media_assets.transforms.per_item.node import PerItem

ACCEPTED = "accepted"
UPGRADED = "upgraded"
"""What runs the code has changed, which may have cured its failures."""
_IS_TRANSIENT = pl.col("cause") == TRANSIENT
_CANDIDATES = 1000
_SHAPES, _SINCE, _IS_LIGHT = "shapes", "since", "light"
# After an increment of quick calls with small results, the next is larger: committing was most of its cost.
_USUAL_ITEMS, _LIGHT_ITEMS = 50_000, FULL_ROWS // 2
_LIGHT_ITEM_S, _LIGHT_ITEM_BYTES = 100e-6, 400
_TOLERATED_SHARE = 0.1


def increment_limit(track: Progress | None) -> int:
    return _LIGHT_ITEMS if track and track.notes.get(_IS_LIGHT) else _USUAL_ITEMS


def item_state(node: "PerItem[..., Any]", increment: Increment) -> ItemState:
    output = None if increment.snapshot_reason else increment.output(node.name)
    return ItemState(
        output or increment.head.repository.listing(None, node.destination.columns(())),
        increment.ledger(RECORDS, RECORD),
        increment.ledger(FAILURES, FAILURE),
        increment.track.notes.get(_SHAPES, {}),
    )


def window_of(increment: Increment) -> StoredWindow:
    (window,) = increment.windows.values()
    assert isinstance(window, StoredWindow)
    return window


def due_again(node: "PerItem[..., Any]", increment: Increment) -> pl.Expr:
    """The failures that the next build tries again by itself."""
    if increment.track.notes.get(UPGRADED):
        return pl.lit(True)
    limit = pl.col("error").str.extract(r"^The call was lost: it took more than (\S+) s").cast(pl.Float64)
    return _IS_TRANSIENT | (limit < float(f"{node.options.timeout or math.inf:g}")).fill_null(False)


def _built_item(increment: Increment, source: Listing, is_table: bool, failed: list[str]) -> pl.DataFrame | None:
    """One that is as it was when it succeeded, and that gave something if any did."""
    tracks = filter(None, (increment.track, increment.published))
    records = increment.head.repository.listing(
        next((each for each in (track.ledgers.get(RECORDS) for track in tracks) if each and each.stop), None), RECORD
    )
    some = collect(records.live().select(KEY, "sha256", "shape", "outputs").head(_CANDIDATES))
    some = some.sort(pl.col("shape") == "", pl.col("outputs").is_null(), maintain_order=True)
    current = current_items(source, some[KEY].unique(), is_table=is_table)
    current = current.filter(~pl.col(KEY).is_in(failed))
    path = pl.col(KEY).str.split("\0").list.first()
    found = some.select("sha256", _path=KEY).join(
        current.with_columns(_path=path), on=["_path", "sha256"], maintain_order="left"
    )
    return found.select(current.columns).head(1) if found.height else None


def _as_last_read(increment: Increment) -> Listing | None:
    published, repository = increment.published, increment.head.repository
    for position in published.positions.values() if published else ():
        if (manifest := repository.load(position.manifest, Manifest)).kind == "table":
            return repository.listing(manifest.ledger)
    return None


class ItemBuild:
    def __init__(self, node: "PerItem[..., Any]", request: Request, pool: Pool, observation: Observation) -> None:
        self._node, self._request = node, request
        self._resolver = Resolver(
            request.head, pool, node.destination, request.commit, self._report, node.options.max_failures, observation
        )
        self._first, self._done, self._total, self._withheld = True, 0, 0, 0

    def step(self, increment: Increment, transaction: Transaction) -> Computed | None:
        state, window, request = item_state(self._node, increment), window_of(increment), self._request
        view = window.view
        if self._resolver.stopped:
            return None
        retry, is_table = self._first and request.retry_failed, window.source.kind == "table"
        retried = pl.lit(True) if retry else due_again(self._node, increment) if self._first else _IS_TRANSIENT
        again = state.failed_where(retried) if self._first else pl.Series(KEY, dtype=pl.String)
        if self._first:
            failures = state.failures.get()
            self._resolver.known_bad = frozenset(() if retry else failures.filter(~_IS_TRANSIENT)["sha256"])
            self._resolver.waiting = frozenset(failures.filter(_IS_TRANSIENT, pl.col("error") != NOT_TRIED)["sha256"])
        self._resolver.built = partial(_built_item, increment, view.listing, is_table)
        dependencies, marks = Dependencies(increment.head, self._node.lookups), increment.track.notes.get(LOOKUPS, {})
        is_due = increment.snapshot_reason or increment.hidden or again.len() or dependencies.changed(marks)
        if not (is_due or self._node.has_unread(increment)):
            return None
        again = pl.concat([again, dependencies.stale(marks, state.records, state.failures)])
        paths = view.listing.keys_written(view.start, view.stop)
        if view.seen and not view.seen.same_generation:  # a replaced input has no tombstones for what it dropped
            known = pl.concat([ledger.live().select(KEY) for ledger in (state.records, state.failures)])
            paths = pl.concat([paths, collect(known.join(view.listing.live(), on=KEY, how="anti"))[KEY]])
        notes: dict[str, Any] = {_SINCE: increment.track.notes.get(_SINCE, 0), ACCEPTED: self._accepted(increment)}
        notes[UPGRADED] = False
        if increment.snapshot_reason and request.force:
            notes[_SINCE] = time.time_ns()
        self._total = self._done + view.listing.stop - view.start + again.len()
        self._resolver.head = increment.head
        decoders = self._node.decoders(increment.version, is_table=is_table)
        cache = ResultCache(increment.version.id, dependencies, notes[ACCEPTED], notes[_SINCE], decoders)
        work: Reconciliation | RowReconciliation
        if is_table:
            self._check_rows(window.source.name, paths)
            work = RowReconciliation(state, view.listing, _as_last_read(increment), self._resolver, cache, retried)
        else:
            work = Reconciliation(state, view.listing, self._node.accepts, self._resolver, cache)
        was_busy_s = self._resolver.pool.busy_s
        state = work.run(paths, view.stop, again)
        if self._resolver.over_limit:
            self._fail(f"more than max_failures={self._resolver.max_failures} items failed, so the build stopped")
        if increment.hidden:
            self._check_recompute(increment, state)
        self._first, self._done = False, self._done + view.stop - view.start + again.len()
        busy_s, calls = self._resolver.pool.busy_s - was_busy_s, work.resolved.calls
        weight = sum(rows.estimated_size() for rows in work.resolved.rows)
        notes[_IS_LIGHT] = increment.has_more and busy_s < calls * _LIGHT_ITEM_S and weight < calls * _LIGHT_ITEM_BYTES
        return Computed(
            Outcome(
                window.added,
                processed=calls,
                reused=work.resolved.reused,
                failed=work.failed.height,
                busy_s=busy_s,
            ),
            {self._node.name: (state.output, "replace" if increment.snapshot_reason else "modify")},
            {RECORDS: state.records, FAILURES: state.failures},
            notes | {_SHAPES: state.shapes, LOOKUPS: dependencies.marks},
            withhold=self._withheld > 0,
        )

    def finish(self) -> None:
        if self._resolver.stopped:
            self._fail(self._resolver.stopped)
        if self._withheld:
            self._fail(
                f"{self._withheld:,} items that used to succeed cannot be reached, so the recompute is not published "
                "yet. The next build tries them again"
            )

    def _check_rows(self, table: str, paths: pl.Series) -> None:
        if paths.has_nulls():
            raise InvalidInputError(
                f"{self._node.name}: the table {table!r} was not written by map_rows or map_batches, so its rows "
                "belong to no item. Read it with @ma.transform, or through lookups=."
            )
        if self._node.options.accepts:
            raise InvalidInputError(f"{self._node.name}: the rows of {table!r} have no mime type. Drop accepts=.")

    def _accepted(self, increment: Increment) -> list[str]:
        """They go with the version, so a set that is renamed keeps them."""
        head, published = increment.head, increment.published
        if not increment.snapshot_reason:
            return list(increment.track.notes.get(ACCEPTED, []))
        tracks = [published] if published else map(head.progress, head.pointers.progress)
        alike = (each for each in tracks if each and each.version == increment.version.id)
        return next(filter(None, (list(each.notes.get(ACCEPTED, [])) for each in alike)), [])

    def _check_recompute(self, increment: Increment, state: ItemState) -> None:
        """Drop a recompute in which too many items that used to succeed fail, and hold one in which any are waiting."""
        published = increment.published
        if published is None or RECORDS not in published.ledgers:
            return
        before = increment.head.repository.listing(published.ledgers[RECORDS])
        failures = state.failures.get()
        if published.version == increment.version.id or increment.version.is_upgrade:
            failures = failures.filter(pl.col("cause") != DECODER)  # the function is the same, so it has no new bug
        regressed = failures.join(before.get(failures[KEY]), on=[KEY, "sha256", "mime"], how="semi")
        waiting = regressed.filter(cause=TRANSIENT).height
        self._withheld = 0 if increment.has_more else waiting
        succeeded = sum(published.notes[_SHAPES].values())
        if regressed.height - waiting > _TOLERATED_SHARE * succeeded:
            transaction = Transaction(increment.head)
            self._node.remember(transaction, replace(published, staged=None))
            self._request.commit(transaction)
            path, error, traceback = regressed.select(KEY, "error", "traceback").row(0)
            raise BuildError(
                f"{self._node.name}: {regressed.height:,} of the {succeeded:,} items that used to succeed now fail, so "
                "nothing was published. Fix the function, or return None for items that it should drop. "
                f"{path!r}: {error}\n{traceback}"
            )

    def _fail(self, what: str) -> NoReturn:
        first = self._resolver.first_failure
        detail = f" {first[0]!r}: {first[1].error}\n{first[1].traceback}" if first else ""
        raise BuildError(f"{self._node.name}: {what}.{detail}")

    def _report(self, done: int) -> None:
        self._request.report(self._done + done, self._total)
