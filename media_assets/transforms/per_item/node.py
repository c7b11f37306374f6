"""`map_media` and `map_rows`: a function of one item."""

import hashlib
import inspect
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace as changed
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar, Unpack, cast

import polars as pl

from media_assets.compute.backends import cluster_address, open_pool
from media_assets.compute.job import is_async
from media_assets.compute.rate_limit import interval_s
from media_assets.compute.shipping import Later, ship
from media_assets.compute.work import Pool, Work
from media_assets.errors import DefinitionError, InvalidInputError
from media_assets.failures import TRANSIENT
from media_assets.nodes.inputs import MediaSetInput
from media_assets.nodes.node import Node, Outcome, Pending, Request, defined_name
from media_assets.store.documents import Progress
from media_assets.store.head import Head
from media_assets.store.rows.segments import collect
from media_assets.store.transaction import Transaction
from media_assets.transforms.engine import Compute, Engine, Increment
from media_assets.transforms.observation import Observation, UnsuppliedError
from media_assets.transforms.per_item.accepts import Accepts
from media_assets.transforms.per_item.adoption import adopt, check, needs_check
from media_assets.transforms.per_item.build import ItemBuild, due_again, increment_limit, item_state, window_of
from media_assets.transforms.per_item.dependencies import LOOKUPS, RECORDS, Dependencies
from media_assets.transforms.per_item.destinations import Collector, MediaCollector, TableCollector
from media_assets.transforms.per_item.input import ItemsOrRows
from media_assets.transforms.per_item.options import ItemOptions, check_signature, checked, listed
from media_assets.transforms.per_item.reconcile import RECORD
from media_assets.transforms.per_item.spot_check import SAMPLE
from media_assets.transforms.per_item.worker.calling import Calling
from media_assets.transforms.per_item.worker.remote_checks import RemoteChecks
from media_assets.transforms.per_item.worker.table_row import columns_read
from media_assets.versioning.code import Code
from media_assets.versioning.handover import Handover, Supplies
from media_assets.versioning.version import Version

_P = ParamSpec("_P")
_R = TypeVar("_R")
# Each try on a cluster may find more that the function reads, which the next sends along.
_SUPPLY_TRIES = 10
_COLUMNS = "input's columns"


class PerItem(Engine, Generic[_P, _R]):
    lists_failures = True

    def __init__(
        self,
        technique: str,
        function: Callable[_P, _R],
        source: Node | str,
        destination: Callable[[str], Collector],
        given: ItemOptions,
        later_stages: Sequence[object] = (),
    ) -> None:
        name = defined_name(given.get("name") or getattr(function, "__name__", None) or _unnamed(function))
        self.technique, self.__wrapped__, self.destination = technique, function, destination(name)
        self.options = options = checked(name, given)
        self._check_functions(name)
        self.accepts = Accepts(listed(options.accepts))
        fixed = [technique, repr(getattr(self.destination, "declared", None)), sorted(options.lookups)]
        functions = [function, *later_stages, options.setup]
        self.code = Code(
            name, functions, fixed=fixed, pinned=options.version, depends_on=options.depends_on, in_workers=True
        )
        reader = (ItemsOrRows if self.destination.kind == "table" else MediaSetInput)(
            source, batch_limit=options.batch_limit
        )
        reader.counted = self.accepts.taken
        super().__init__(
            name, {"items": reader}, {name: self.destination.kind}, options.rebuild, inspect.getdoc(function)
        )
        self.lookups: dict[str, tuple[str, str]] = {}
        """For each of the function's lookups, its set and key column."""
        for alias, given_set in options.lookups.items():
            looked_in, column = given_set if isinstance(given_set, tuple) else (given_set, "path")
            side = ItemsOrRows(looked_in)
            self.lookups[alias] = side.name, column
            self.upstream = {**self.upstream, side.name: side.node or self.upstream.get(side.name)}

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        """The plain function, for tests and for other functions."""
        return self.__wrapped__(*args, **kwargs)

    def accept(self, head: Head) -> bool:
        """Adopt today's code for what is already built, with no calls. False if there was nothing to adopt."""
        published, version = self.published(head), self.version_on(head)
        if published is None or published.producer != self.name:
            raise InvalidInputError(f"{self.name!r} has not been built on branch {head.branch!r}. Build it first.")
        if version.earlier:
            adopt(self, head, version, Transaction.commit)
        return bool(version.earlier)

    def build(self, request: Request) -> Generator[Outcome, None, None]:
        for tries_left in reversed(range(_SUPPLY_TRIES)):
            version = self.version_on(request.head)
            try:
                if needs_check(self, request.head, version) and not request.force:
                    yield check(self, request, version)
                    request = changed(request, head=request.head.refreshed())
                    if request.automatic and self.pending(request.head).held:
                        return
                    version = self.version_on(request.head)
                yield from self._build(request, version)
                return
            except UnsuppliedError:
                if not tries_left:
                    raise
                request = changed(request, head=request.head.refreshed())

    def decoders(self, version: Version, *, is_table: bool) -> dict[str, str]:
        """With rows or lookups, an item's type does not tell what is decoded."""
        revisions = version.record.fingerprint.decoders
        if revisions and (is_table or self.lookups):
            return {"*": "+" + hashlib.sha256(repr(sorted(revisions.items())).encode()).hexdigest()[:8]}
        return revisions

    def has_unread(self, increment: Increment) -> bool:
        then, now = increment.track.positions[self.inputs["items"].name], window_of(increment).position
        return (then.generation, then.stop) != (now.generation, now.stop)

    def _check_functions(self, name: str) -> None:
        state = ["state"] if self.options.setup else []
        check_signature(name, self.__wrapped__, "item", *state, keywords=self.options.lookups)

    def _keeps_equal_outputs(self, version: Version) -> bool:
        return True

    def _pending(self, head: Head, version: Version) -> Pending:
        if not needs_check(self, head, version):
            return super()._pending(head, version)
        pending = super()._pending(head, version.as_built())
        reason = f"{version.why}, so up to {SAMPLE} items are spot-checked"
        return changed(pending, reason=reason, token=pending.token + version.id, drift=version.drift)

    def _describe(self, whole: Increment) -> Pending:
        pending = super()._describe(whole)
        if not pending.reason:
            return pending
        dependencies = Dependencies(whole.head, self.lookups)
        if self.lookups:
            token = hashlib.sha256(repr((pending.token, dependencies.marks)).encode()).hexdigest()[:16]
            pending = changed(pending, token=token)
        if pending.snapshot_reason == whole.version.why and pending.items > self.options.max_recompute:
            note = f"recomputing {pending.items:,} items is held: build it, or run `media-assets accept {self.name}`"
            return changed(pending, held=True, note=note)
        if (
            pending.snapshot_reason == f"its {_COLUMNS} changed"
            and (rows := self._reading_all(whole)) > self.options.max_recompute
        ):
            return changed(pending, held=True, note=f"recomputing {rows:,} rows is held: build it")
        if pending.snapshot_reason:
            return pending
        state = item_state(self, whole)
        stale = dependencies.stale(whole.track.notes.get(LOOKUPS, {}), state.records, state.failures)
        return changed(
            pending, items=pending.items + pl.concat([state.failed_where(due_again(self, whole)), stale]).n_unique()
        )

    def _reading_all(self, increment: Increment) -> int:
        """How many rows were gone through whole, so that any new column costs a call."""
        ledger = increment.published.ledgers.get(RECORDS) if increment.published else None
        counts = collect(increment.head.repository.listing(ledger, RECORD).live().group_by("seen").len()).rows()
        return sum(count for seen, count in counts if columns_read(seen) is None)

    def _waiting(self, increment: Increment) -> str | None:
        if self.has_unread(increment):
            return f"input {self.inputs['items'].name!r} has changes"
        for alias in Dependencies(increment.head, self.lookups).changed(increment.track.notes.get(LOOKUPS, {})):
            return f"{self.lookups[alias][0]!r}, in which it looks things up, has changes"
        if item_state(self, increment).failed_by(TRANSIENT).len():
            return "items wait after a transient error"
        if item_state(self, increment).failed_where(due_again(self, increment)).len():
            return "failed items are tried again, after an upgrade or with a longer timeout"
        return "a recompute is unfinished" if increment.hidden else None

    def _settings(self, head: Head, version: Version) -> dict[str, str]:
        settings, manifest = self.accepts.settings, head.manifest(self.inputs["items"].name)
        # A new or widened column changes every row that the function sees, though none was written.
        if manifest and manifest.kind == "table":
            columns = repr(dict(head.repository.listing(manifest.ledger).columns))
            settings[_COLUMNS] = hashlib.sha256(columns.encode()).hexdigest()  # a name may be a word to be purged
        return settings | super()._settings(head, version)

    def _default_limit(self, track: Progress | None) -> int:
        return increment_limit(track)

    def _input_reason(self, head: Head, track: Progress) -> str | None:
        return None  # a replaced input is compared item by item

    @contextmanager
    def _session(self, request: Request, version: Version) -> Iterator[Compute]:
        with self.workers(request, version) as (pool, observation):
            build = ItemBuild(self, request, pool, observation)
            yield build.step
        build.finish()

    @contextmanager
    def workers(self, request: Request, version: Version) -> Iterator[tuple[Pool, Observation]]:
        options, address, record = self.options, cluster_address(), version.record
        likely = [*record.inputs, *(version.earlier.inputs if version.earlier else ())]
        supplies = Supplies.of(self.code, record.fingerprint, likely) if address else None
        retry_on, shipper = tuple(listed(options.retry_on)), partial(ship, owner=self.name)
        calling = Calling(
            request.head.repository.storage,
            cast(Handover, Later(lambda: Handover.of(self.code, record.fingerprint, retry_on, shipper, supplies))),
            stage=0,
            runs_setup=True,
            retries=options.retries,
            timeout=options.timeout,
            concurrency=0,
            has_lookups=bool(self.lookups),
            remote=RemoteChecks.of(self.name, request.head, self.code) if address else None,
        )
        work = changed(
            self._work(calling),
            timeout=options.timeout,
            interval_s=None if options.rate is None else interval_s(options.rate, self.name),
            project=self.code.project,
        )
        try:
            with open_pool(work, address) as pool:
                yield pool, Observation(self.name, record, supplies)
        except UnsuppliedError:
            record.save(request.head, request.commit)
            raise

    def _work(self, calling: Calling) -> Work:
        demand, lanes = self.options.spread(is_async(self.__wrapped__), on_cluster=bool(calling.remote))
        return Work(self.name, (self.destination.job(calling._replace(concurrency=lanes)),), (), demand)


def _unnamed(function: object) -> str:
    raise DefinitionError(f"{function!r} has no name to give its set. Pass name=.")


def map_media(source: Node | str, **options: Unpack[ItemOptions]) -> Callable[[Callable[_P, _R]], PerItem[_P, _R]]:
    """Make a media set by calling a function on each item of another.

    It returns bytes, text, a stream, a `Path`, an `Item` or an `ma.File`; several of those; or None to drop the item.
    """
    return lambda function: PerItem("map_media", function, source, lambda name: MediaCollector(), options)


def map_rows(
    source: Node | str, *, schema: Mapping[str, Any] | None = None, **options: Unpack[ItemOptions]
) -> Callable[[Callable[_P, _R]], PerItem[_P, _R]]:
    """Make a table by calling a function on each item of a media set, or each row of a per-item table.

    It returns a dict, several, or None. Each row gets the item's `path`. `schema` fixes the types of some columns.
    """
    return lambda function: PerItem("map_rows", function, source, lambda name: TableCollector(name, schema), options)
