"""One build of a per-item transform: its increments, and the guards against bugs and outages."""

import math
import time
from functools import cached_property, partial
from typing import NoReturn

import polars as pl
from msgspec.structs import replace

from media_assets.compute.work import Pool
from media_assets.errors import BuildError
from media_assets.failures import DECODER, TRANSIENT
from media_assets.nodes.inputs import StoredWindow
from media_assets.nodes.node import Outcome, Proposal, Request
from media_assets.nodes.runner import commit
from media_assets.store.documents import FAILURES, MEMBERS, RECORDS, ItemProgress, Progress
from media_assets.store.rows.listing import key_ranges
from media_assets.store.rows.segments import FULL_ROWS, KEY, collect
from media_assets.store.transaction import Transaction
from media_assets.transforms.engine import Computed, Increment
from media_assets.transforms.observation import Observation
from media_assets.transforms.per_item.base import PerItemBase
from media_assets.transforms.per_item.inputs.dependencies import Dependencies
from media_assets.transforms.per_item.inputs.groups import Groups
from media_assets.transforms.per_item.inputs.subjects import INPUT, Subjects
from media_assets.transforms.per_item.reconcile import FAILURE, RECORD, ItemState, Reconciliation, Resolve
from media_assets.transforms.per_item.resolver import NOT_TRIED, Resolver
from media_assets.transforms.per_item.results import ResultCache

_IS_TRANSIENT = pl.col("cause") == TRANSIENT
_CANDIDATES = 1000
# After an increment of small results that were quick or kept, the next is larger: the store was most of its cost.
_USUAL_ITEMS, LIGHT_ITEMS = 50_000, FULL_ROWS // 2
_LIGHT_ITEM_S, _LIGHT_ITEM_BYTES = 100e-6, 400
_TOLERATED_SHARE = 0.1


def increment_limit(track: Progress | None) -> int:
    return LIGHT_ITEMS if track and track.items.is_light else _USUAL_ITEMS


def subjects_of(node: PerItemBase, increment: Increment) -> Subjects:
    return node.subjects(increment.head, window_of(increment).view.listing)


def item_state(node: PerItemBase, increment: Increment) -> ItemState:
    output = None if increment.snapshot_reason else increment.output(node.name)
    return ItemState(
        output or node.collector.shaped(increment.head.repository.listing(None), (), subjects_of(node, increment)),
        increment.ledger(RECORDS, RECORD).with_columns(RECORD),
        increment.ledger(FAILURES, FAILURE),
        increment.track.items.shapes,
    )


def window_of(increment: Increment) -> StoredWindow:
    (window,) = increment.windows.values()
    assert isinstance(window, StoredWindow)
    return window


def has_unread(increment: Increment) -> bool:
    then, now = increment.track.positions[window_of(increment).source.name], window_of(increment).position
    return (then.generation, then.stop) != (now.generation, now.stop)


def due_again(node: PerItemBase, increment: Increment) -> pl.Expr:
    """The failures that the next build tries again by itself."""
    if increment.track.items.is_upgraded:
        return pl.lit(True)
    limit = pl.col("error").str.extract(r"^The call was lost: it took more than (\S+) s").cast(pl.Float64)
    return _IS_TRANSIENT | (limit < float(f"{node.options.timeout or math.inf:g}")).fill_null(False)


def _built_item(increment: Increment, subjects: Subjects, failed: list[str]) -> pl.DataFrame | None:
    """One that is as it was when it succeeded, and that gave something if any did."""
    tracks = filter(None, (increment.track, increment.published))
    records = increment.head.repository.listing(
        next((each for each in (track.ledgers.get(RECORDS) for track in tracks) if each and each.stop), None), RECORD
    )
    some = collect(records.live().select(KEY, "sha256", "shape", "outputs").head(_CANDIDATES))
    some = some.sort(pl.col("shape") == "", pl.col("outputs").is_null(), maintain_order=True)
    current = subjects.at(some[KEY].unique()).filter(~pl.col(KEY).is_in(failed))
    found = some.select(pl.col(KEY).alias(INPUT), "sha256").join(current, on=[INPUT, "sha256"], maintain_order="left")
    return found.select(current.columns).head(1) if found.height else None


def _accepted(increment: Increment) -> tuple[str, ...]:
    """They go with the version, so a set that is renamed keeps them."""
    head, published = increment.head, increment.published
    if not increment.snapshot_reason:
        return increment.track.items.accepted
    tracks = [published] if published else map(head.progress, head.pointers.progress)
    alike = (each for each in tracks if each and each.version == increment.version.id)
    return next(filter(None, (each.items.accepted for each in alike)), ())


class Due:
    """What an increment has to settle: the `keys` that were written, and those to do `again`."""

    def __init__(self, node: PerItemBase, increment: Increment, request: Request, *, is_first: bool) -> None:
        self._node, self._increment = node, increment
        self.state, subjects, known = item_state(node, increment), subjects_of(node, increment), increment.track.items
        if is_first and node.reader.contents(increment.head).size and increment.snapshot_reason:
            subjects.require(f"{node.name}: keep=", subjects.keep)
        retry = is_first and request.retry_failed
        self.retried = pl.lit(True) if retry else due_again(node, increment) if is_first else _IS_TRANSIENT
        self._failed = self.state.failed_where(self.retried) if is_first else pl.Series(KEY, dtype=pl.String)
        since = time.time_ns() if increment.snapshot_reason and request.force else known.since
        dependencies, decoders = Dependencies(increment.head, node.lookups), node.decoders(increment.version, subjects)
        self.cache = ResultCache(increment.version.id, subjects, dependencies, _accepted(increment), since, decoders)

    def __bool__(self) -> bool:
        increment = self._increment
        looks = self.cache.dependencies.changed(increment.track.items.lookups)
        return bool(
            increment.snapshot_reason or increment.hidden or self._failed.len() or looks or has_unread(increment)
        )

    @cached_property
    def again(self) -> pl.Series:
        marks = self._increment.track.items.lookups
        return pl.concat([self._failed, self.cache.dependencies.stale(marks, self.state.records, self.state.failures)])

    @cached_property
    def keys(self) -> pl.Series:
        view = window_of(self._increment).view
        keys = view.listing.keys_written(view.start, view.stop)
        if view.seen and not view.seen.same_generation:  # a replaced input may drop keys without a tombstone
            ledgers = self.state.records, self.state.failures
            for some in key_ranges(*ledgers):
                known = collect(pl.concat([ledger.live(some).select(KEY) for ledger in ledgers]))
                gone = known.lazy().join(view.listing.written(known[KEY]), on=KEY, how="anti")
                keys = pl.concat([keys, collect(gone)[KEY]])
        return keys

    def reconciliation(self, resolve: Resolve) -> Reconciliation:
        return Reconciliation(self.state, self._node.collector, self.cache, self.retried, resolve)


class ItemBuild:
    def __init__(self, node: PerItemBase, request: Request, pool: Pool, observation: Observation) -> None:
        self._node, self._request = node, request
        self._resolver = Resolver(
            request.head, pool, node.collector, self._report, node.options.max_failures, observation, request.budget
        )
        self._first, self._done, self._total, self._withheld = True, 0, 0, 0

    def step(self, increment: Increment, transaction: Transaction) -> Computed | None:
        window = window_of(increment)
        if self._resolver.stopped or not (due := Due(self._node, increment, self._request, is_first=self._first)):
            return None
        view, cache, again = window.view, due.cache, due.again
        if self._first:
            failures = due.state.failures.get()
            lasting = () if self._request.retry_failed else failures.filter(~_IS_TRANSIENT)["sha256"]
            self._resolver.known_bad = frozenset(lasting)
            self._resolver.waiting = frozenset(failures.filter(_IS_TRANSIENT, pl.col("error") != NOT_TRIED)["sha256"])
        self._resolver.head, self._resolver.built = increment.head, partial(_built_item, increment, cache.subjects)
        self._total = self._done + view.listing.stop - view.start + again.len()
        work = due.reconciliation(self._resolver.resolve)
        was_busy_s = self._resolver.pool.busy_s
        state = work.run(due.keys, view.stop, again)
        if self._resolver.over_limit:
            self._fail(f"more than max_failures={self._resolver.max_failures} items failed, so the build stopped")
        if increment.hidden:
            self._check_recompute(increment, state)
        if self._request.on_calls:
            self._request.on_calls(work.by_call())
        output = state.output
        if work.resolved.movable:
            output, before = output.saved(), due.state.output.segments
            cache.move(transaction, pl.concat(work.resolved.movable), set(output.segments).difference(before))
        self._first, self._done = False, self._done + view.stop - view.start + again.len()
        busy_s, calls = self._resolver.pool.busy_s - was_busy_s, work.resolved.calls
        found = calls + work.resolved.reused
        is_light = increment.has_more and busy_s < found * _LIGHT_ITEM_S and work.weight < found * _LIGHT_ITEM_BYTES
        is_grouped = isinstance(cache.subjects, Groups)
        return Computed(
            Outcome(
                window.added,
                processed=calls,
                reused=work.resolved.reused,
                failed=len(work.resolved.failures),
                busy_s=busy_s,
            ),
            {self._node.name: (output, "replace" if increment.snapshot_reason else "modify")},
            {RECORDS: state.records, FAILURES: state.failures} | ({MEMBERS: view.listing} if is_grouped else {}),
            ItemProgress(
                dict(state.shapes),
                cache.dependencies.marks,
                tuple(cache.accepted),
                increment.track.items.shared,
                cache.since,
                is_light,
                busy_s / calls if calls else (increment.published or increment.track).items.call_s,
                {alias: source.name for alias, (source, _) in self._node.lookups.items()},
                cache.dependencies.columns,
                isinstance(cache.subjects, Groups) and cache.subjects.key != cache.subjects.members.key,
            ),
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
        succeeded = sum(published.items.shapes.values())
        if regressed.height - waiting > _TOLERATED_SHARE * succeeded:
            commit(Proposal(Transaction(increment.head), progress={self._node.name: replace(published, staged=None)}))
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
