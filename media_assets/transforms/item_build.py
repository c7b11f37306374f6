"""One build of a per-item transform: its increments, and the guards against bugs and outages."""

import time
from typing import TYPE_CHECKING, Any, NoReturn

import polars as pl
from msgspec.structs import replace

from media_assets.compute.work import Pool
from media_assets.errors import BuildError, InvalidInputError
from media_assets.store.documents import Progress
from media_assets.store.head import FAILURES
from media_assets.store.segments import FULL_ROWS, KEY, collect
from media_assets.store.transaction import Transaction
from media_assets.transforms.calling import TRANSIENT
from media_assets.transforms.dependencies import LOOKUPS, Dependencies
from media_assets.transforms.engine import Increment, Result
from media_assets.transforms.inputs import StoredWindow
from media_assets.transforms.node import Outcome, Request
from media_assets.transforms.observation import Observation
from media_assets.transforms.reconcile import FAILURE, RECORD, Books, Reconciliation
from media_assets.transforms.resolver import Resolver
from media_assets.transforms.results import ResultCache
from media_assets.transforms.row_reconcile import RowReconciliation

if TYPE_CHECKING:
    from media_assets.transforms.per_item import PerItem

RECORDS, ACCEPTED = "records", "accepted"
_SHAPES, _SINCE, _IS_LIGHT = "shapes", "since", "light"
# After an increment of quick calls with small results, the next is larger: committing was most of its cost.
_USUAL_ITEMS, _LIGHT_ITEMS = 50_000, FULL_ROWS // 2
_LIGHT_ITEM_S, _LIGHT_ITEM_BYTES = 100e-6, 400
_TOLERATED_SHARE = 0.1


def increment_limit(track: Progress | None) -> int:
    return _LIGHT_ITEMS if track and track.notes.get(_IS_LIGHT) else _USUAL_ITEMS


def open_books(node: "PerItem[..., Any]", increment: Increment) -> Books:
    output = None if increment.snapshot_reason else increment.output(node.name)
    return Books(
        output or increment.head.repository.listing(None, node.destination.columns(())),
        increment.ledger(RECORDS, RECORD),
        increment.ledger(FAILURES, FAILURE),
        increment.track.notes.get(_SHAPES, {}),
    )


def window_of(increment: Increment) -> StoredWindow:
    (window,) = increment.windows.values()
    assert isinstance(window, StoredWindow)
    return window


class ItemBuild:
    def __init__(self, node: "PerItem[..., Any]", request: Request, pool: Pool, observation: Observation) -> None:
        self._node, self._request = node, request
        self._resolver = Resolver(
            request.head, pool, node.destination, request.commit, self._report, node.options.max_failures, observation
        )
        self._first, self._done, self._total, self._withheld = True, 0, 0, 0

    def step(self, increment: Increment, transaction: Transaction) -> Result | None:
        books, window, request = open_books(self._node, increment), window_of(increment), self._request
        view = window.view
        retry = self._first and request.retry_failed
        again = pl.Series(KEY, dtype=pl.String)
        if self._first:
            again = books.failed_by() if retry else books.failed_by(TRANSIENT)
            known_bad = books.failures.get().filter(pl.col("cause") != TRANSIENT)["sha256"]
            self._resolver.known_bad = frozenset(() if retry else known_bad)
        dependencies, marks = Dependencies(increment.head, self._node.lookups), increment.track.notes.get(LOOKUPS, {})
        is_due = increment.snapshot_reason or increment.hidden or again.len() or dependencies.changed(marks)
        if not (is_due or self._node.has_unread(increment)):
            return None
        again = pl.concat([again, dependencies.stale(marks, books.records, books.failures)])
        paths = view.listing.keys_written(view.start, view.stop)
        if view.seen and not view.seen.same_generation:  # a replaced input has no tombstones for what it dropped
            known = pl.concat([ledger.live().select(KEY) for ledger in (books.records, books.failures)])
            paths = pl.concat([paths, collect(known.join(view.listing.live(), on=KEY, how="anti"))[KEY]])
        notes: dict[str, Any] = {_SINCE: increment.track.notes.get(_SINCE, 0), ACCEPTED: self._accepted(increment)}
        if increment.snapshot_reason and request.force:
            notes[_SINCE] = time.time_ns()
        self._total = self._done + view.listing.stop - view.start + again.len()
        self._resolver.head = increment.head
        decoders = self._node.decoders(increment.version, is_table=window.source.kind == "table")
        cache = ResultCache(increment.version.id, dependencies, notes[ACCEPTED], notes[_SINCE], decoders)
        work: Reconciliation | RowReconciliation
        if window.source.kind == "table":
            self._check_rows(window.source.name, paths)
            work = RowReconciliation(books, view.listing, self._resolver, cache, retry)
        else:
            work = Reconciliation(books, view.listing, self._node.accepted_items, self._resolver, cache)
        was_busy_s = self._resolver.pool.busy_s
        books = work.run(paths, view.stop, again)
        if self._resolver.over_limit:
            self._fail(f"more than max_failures={self._resolver.max_failures} items failed, so the build stopped")
        if increment.hidden:
            self._check_recompute(increment, books)
        self._first, self._done = False, self._done + view.stop - view.start + again.len()
        busy_s, calls = self._resolver.pool.busy_s - was_busy_s, work.resolved.calls
        weight = sum(rows.estimated_size() for rows in work.resolved.rows)
        notes[_IS_LIGHT] = increment.has_more and busy_s < calls * _LIGHT_ITEM_S and weight < calls * _LIGHT_ITEM_BYTES
        return Result(
            Outcome(
                window.added,
                processed=calls,
                reused=work.resolved.reused,
                failed=work.failed.height,
                busy_s=busy_s,
            ),
            {self._node.name: (books.output, "replace" if increment.snapshot_reason else "modify")},
            {RECORDS: books.records, FAILURES: books.failures},
            notes | {_SHAPES: books.shapes, LOOKUPS: dependencies.marks},
            withhold=self._withheld > 0,
        )

    def finish(self) -> None:
        resolver = self._resolver
        if self._withheld:
            self._fail(
                f"{self._withheld:,} items that used to succeed cannot be reached, so the recompute is not published "
                "yet. The next build tries them again"
            )
        if resolver.failures == resolver.calls > resolver.repeats and not resolver.verdicts:
            self._fail(
                f"all {resolver.calls:,} calls failed, which looks like a bug or an outage. They are recorded as "
                "failures: fix the function, or build again with retry_failed"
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

    def _check_recompute(self, increment: Increment, books: Books) -> None:
        """Drop a recompute in which too many items that used to succeed fail, and hold one in which any are waiting."""
        published = increment.published
        if published is None or RECORDS not in published.ledgers:
            return
        before = increment.head.repository.listing(published.ledgers[RECORDS])
        failures = books.failures.get()
        regressed = failures.join(before.get(failures[KEY]), on=[KEY, "sha256"], how="semi")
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
