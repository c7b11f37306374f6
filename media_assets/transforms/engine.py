"""The one engine under every transform: snapshot or incremental, the next batch, and its commit."""

import copy
import hashlib
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from dataclasses import replace as changed
from itertools import pairwise

from msgspec.structs import replace

from media_assets.errors import BuildError
from media_assets.limits import PARTITIONS
from media_assets.nodes.inputs import Input, Window
from media_assets.nodes.node import (
    FIRST_BUILD,
    Calls,
    Node,
    NodeOptions,
    Outcome,
    Pending,
    Proposal,
    Proposals,
    Request,
)
from media_assets.nodes.partition_keys import PartitionKey
from media_assets.store.documents import ItemProgress, Kind, Progress, WriteMode
from media_assets.store.head import Head
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.schema import Schema
from media_assets.store.transaction import Transaction, Write
from media_assets.transforms.signature import Parameters, named_resources
from media_assets.versioning.code import Code
from media_assets.versioning.resources import Resource
from media_assets.versioning.version import Version

MAX_ANNOUNCED = 1000
_UNBUILT = Progress("", "")
"""Stands for no progress while a first build is hidden."""


@dataclass(frozen=True)
class Increment:
    """One call and one commit. It advances `track`: the published progress, a hidden rebuild, or a fresh start."""

    head: Head
    version: Version
    published: Progress | None
    track: Progress
    hidden: bool
    snapshot_reason: str | None
    windows: Mapping[str, Window]

    @property
    def has_more(self) -> bool:
        return any(window.has_more for window in self.windows.values())

    @property
    def built_version(self) -> str | None:
        """The version behind what readers see. None in a first build."""
        return self.published.version if self.published and self.published.producer else None

    @property
    def key(self) -> PartitionKey:
        return PartitionKey(
            self.head.branch, self.head.pointers.incarnation, self.track.series, self.track.increments + 1
        )

    def output(self, name: str) -> Listing | None:
        """What an output holds on this track."""
        ledger = self.track.ledgers.get(_staged(name))
        if ledger is None and (manifest := self.head.manifest(name, own=True)):
            ledger = manifest.ledger
        return None if ledger is None else self.head.repository.listing(ledger)

    def ledger(self, name: str, columns: Schema) -> Listing:
        return self.head.repository.listing(self.track.ledgers.get(name), columns)


@dataclass(frozen=True)
class Computed:
    """What an increment wants committed."""

    outcome: Outcome
    outputs: Mapping[str, tuple[Listing, WriteMode]] = field(default_factory=dict)
    ledgers: Mapping[str, Listing] = field(default_factory=dict)
    items: ItemProgress = field(default_factory=ItemProgress)
    withhold: bool = False
    """Keep a rebuild hidden although its input is drained."""


Compute = Callable[[Increment, Transaction], Computed | None]
"""Does an increment's work. None means that there was none."""


class Engine(Node):
    code: Code
    parameters: Sequence[Parameters]
    """For each of the code's functions, those that may name a resource."""
    _last_copy: "Engine | None" = None

    def __init__(
        self,
        name: str,
        inputs: Mapping[str, Input],
        outputs: Mapping[str, Kind],
        options: NodeOptions,
        description: str | None,
    ) -> None:
        upstream = {source.name: source.node for source in inputs.values() if source.in_store}
        super().__init__(name, upstream, outputs, options, description)
        self.inputs = inputs
        self.batched = any(source.batch_limit for source in inputs.values())

    @abstractmethod
    def _session(self, request: Request, version: Version) -> AbstractContextManager[Compute]:
        """What lasts for all the increments of one build."""

    @abstractmethod
    def _waiting(self, increment: Increment) -> str | None:
        """Why an increment that is no snapshot has work, if it has."""

    @abstractmethod
    def _keeps_equal_outputs(self, version: Version) -> bool: ...

    def _settings(self, head: Head, version: Version) -> dict[str, str]:
        """Named things besides the version whose change needs a snapshot."""
        decoders = version.record.fingerprint.decoders
        return {"decoders": repr(sorted(decoders.items()))} if decoders else {}

    def _track_version(self, version: Version) -> str:
        """What a track must have been built at, to go on without a snapshot."""
        return version.id

    def _why_changed(self, version: Version) -> str:
        return version.why

    def _default_limit(self, track: Progress | None) -> int | None:
        """For an input with no `batch_limit`. A snapshot begins with no track."""
        return None

    def _is_read_whole(self, name: str) -> bool:
        return False

    def _is_transactionless(self, head: Head, name: str) -> bool:
        return False

    def _input_reason(self, head: Head, track: Progress) -> str | None:
        followed = {name: source for name, source in self.inputs.items() if not self._is_read_whole(name)}
        reasons = (source.snapshot_reason(head, track.positions[source.name]) for source in followed.values())
        return next(filter(None, reasons), None)

    def with_resources(self, resources: Mapping[str, Resource]) -> Node:
        if not (named := named_resources(self.name, self.parameters, resources)):
            return self
        # Kept, since its code knows what its last build did to a plain object, which is no new version.
        if not (self._last_copy and self._last_copy.code.resources == named):
            self._last_copy = copy.copy(self)
            self._last_copy.original, self._last_copy.code = self, self.code.with_resources(named)
        return self._last_copy

    def published(self, head: Head) -> Progress | None:
        return next(filter(None, map(head.progress, sorted(self.assets))), None)

    @property
    def version(self) -> str:
        return self.code.label()

    @property
    def looks_outside(self) -> bool:
        return not all(source.in_store for source in self.inputs.values())

    def version_on(self, head: Head) -> Version:
        return Version.of(self.code, head, self.published(head))

    def pending(self, head: Head) -> Pending:
        return self._pending(head, self.version_on(head))

    def pending_as_built(self, head: Head) -> Pending:
        return self._pending(head, self.version_on(head).as_built())

    def _pending(self, head: Head, version: Version) -> Pending:
        if missing := [name for name in self.upstream if head.manifest(name) is None]:
            first = FIRST_BUILD if self.published(head) is None else None
            return Pending(f"input {missing[0]!r} does not exist yet", snapshot_reason=first)
        pending = self._describe(self._next(head, version, None, limited=False))
        if not version.earlier or pending.snapshot_reason != version.why:
            return pending
        pending = changed(pending, drift=version.drift, lacks=version.lacks)
        if restless := version.restless:
            note = f"{restless} changed during each of the last two builds: keep it still, or pin version="
            return changed(pending, held=True, note=note)
        return changed(pending, note="; ".join(filter(None, (pending.note, version.advice))) or None)

    def _describe(self, whole: Increment) -> Pending:
        reason = whole.snapshot_reason or self._waiting(whole)
        if reason is None:
            return Pending()
        # Its own progress is left out, so that a build that keeps failing halfway is seen to be the same work.
        outputs = filter(None, (whole.head.manifest(name, own=True) for name in self.outputs))
        work = (
            whole.version.id,
            self._track_version(whole.version),
            self._settings(whole.head, whole.version),
            [window.position for window in whole.windows.values()],
            [manifest.id for manifest in outputs if manifest.producer != self.name],
        )
        refusal = self._refusal(whole)
        return Pending(
            reason,
            sum(w.added + (0 if whole.snapshot_reason else w.removed) for w in self._counted(whole).values()),
            whole.snapshot_reason,
            self._increments(whole) if self.batched and not refusal else {},
            held=bool(refusal),
            note=refusal,
            token=hashlib.sha256(repr(work).encode()).hexdigest()[:16],
        )

    def _counted(self, increment: Increment) -> dict[str, Window]:
        """The windows whose items are work. Outside a snapshot, an input that is read whole is only looked at."""
        windows = increment.windows.items()
        return {name: window for name, window in windows if increment.snapshot_reason or not self._is_read_whole(name)}

    def _batches(self, whole: Increment) -> tuple[int, list[tuple[int, int]]]:
        """How many increments wait, and each input's waiting items and limit."""
        sizes = [(window.added, self.inputs[name].batch_limit) for name, window in self._counted(whole).items()]
        batches = [(count, limit or count) for count, limit in sizes if count]
        return max((math.ceil(count / limit) for count, limit in batches), default=1), batches

    def _refusal(self, whole: Increment) -> str | None:
        if self.batched and (number := self._batches(whole)[0]) > PARTITIONS.value:
            return f"{number:,} increments wait, which is over {PARTITIONS}. Raise batch_limit or {PARTITIONS.variable}"
        return None

    def calls(self, request: Request, pending: Pending) -> Calls:
        count = max(1, len(pending.increments) and self._batches(self._whole(request))[0])
        return Calls(count, count, count)

    def _whole(self, request: Request, version: Version | None = None, *, limited: bool = False) -> Increment:
        version = version or self.version_on(request.head)
        return self._next(request.head, version, self.forced_reason(request), limited=limited)

    def _increments(self, whole: Increment) -> dict[str, int]:
        number, batches = self._batches(whole)
        return {
            str(whole.key.later(index)): sum(min(max(count - index * limit, 0), limit) for count, limit in batches)
            for index in range(min(number, MAX_ANNOUNCED))
        }

    def propose(self, request: Request) -> Proposals:
        return self._propose(request, self.version_on(request.head))

    def _propose(self, request: Request, version: Version) -> Proposals:
        head, forced, has_run = request.head, None if request.resumed else self.forced_reason(request), False
        last = PartitionKey.parse(request.partition) if request.partition else None
        if self.batched and (refusal := self._refusal(self._next(head, version, forced, limited=False))):
            raise BuildError(f"{self.name}: {refusal}.")
        version.record.begin()
        with self._session(request, version) as compute:
            while True:
                increment, transaction = self._next(head, version, forced, limited=True), Transaction(head)
                if (last and not increment.key.leads_to(last)) or not (computed := compute(increment, transaction)):
                    break
                if computed.outcome.aborted:
                    yield Proposal(Transaction(head), computed.outcome)
                    break
                with version.record.saving(transaction):
                    yield self._proposal(increment, computed, transaction)
                head, forced, has_run = transaction.head, None, True
                if not increment.has_more:
                    break
        if has_run:
            version.record.end(version.changed_reads)
            version.record.save(head)

    def _next(self, head: Head, version: Version, forced: str | None, *, limited: bool) -> Increment:
        published = self.published(head)
        reason = self._snapshot_reason(head, version, published)
        track, hidden = published, False
        if published and published.staged and not forced and not self._snapshot_reason(head, version, published.staged):
            track, hidden, reason = published.staged, True, None
        # Dropping a hidden snapshot undoes what it did to the outputs, but not what it did outside.
        abandoned = published.staged if published and not hidden and self.writes_outside else None
        reason = reason or forced or ("an unfinished snapshot has written outside the store" if abandoned else None)
        windows = {}
        for name, source in self.inputs.items():
            limit = (source.batch_limit or self._default_limit(None if reason else track)) if limited else None
            windows[name] = self._window(source, head, track, bool(reason) or self._is_read_whole(name), limit)
            if abandoned and source.name in abandoned.positions:
                windows[name] = windows[name].after_abandoned(abandoned.positions[source.name])
        if reason or track is None:
            track = self._fresh(head, version, windows)
            hidden = any(
                head.manifest(name, own=True) and not self._is_transactionless(head, name) for name in self.outputs
            )
        return Increment(head, version, published, track, hidden, reason, windows)

    def _window(self, source: Input, head: Head, track: Progress | None, restart: bool, limit: int | None) -> Window:
        return source.window(head, track.positions.get(source.name) if track else None, restart=restart, limit=limit)

    def _snapshot_reason(self, head: Head, version: Version, track: Progress | None) -> str | None:
        if track is None or not track.producer:
            return FIRST_BUILD
        if track.producer != self.name:
            return f"its outputs were last built by {track.producer!r}"
        if track.version != self._track_version(version):
            return self._why_changed(version)
        if set(track.positions) != {source.name for source in self.inputs.values()}:
            return "its set of inputs changed"
        if set(track.outputs) != set(self.outputs):
            return "its set of outputs changed"
        for setting, value in self._settings(head, version).items():
            if track.settings.get(setting, "") != value:
                return f"its {setting} changed"
        for name, written in track.outputs.items():
            manifest = head.manifest(name, own=True)
            if (manifest.id if manifest else None) != written and not self._is_transactionless(head, name):
                by = f"transform {manifest.producer!r}" if manifest and manifest.producer else "an upload or a deletion"
                return f"output {name!r} was changed by {by}"
        if any(head.progress(one) != head.progress(other) for one, other in pairwise(self.assets)):
            return "its outputs were last built by different transforms or builds"
        return self._input_reason(head, track)

    def _fresh(self, head: Head, version: Version, windows: Mapping[str, Window]) -> Progress:
        snapshots = 1 + max((progress.snapshots for progress in map(head.progress, self.assets) if progress), default=0)
        # Two snapshots that are due one after the other, with no commit between them, differ in one of these.
        followed = sorted(w.position.generation for name, w in windows.items() if not self._is_read_whole(name))
        at, settings = self._track_version(version), self._settings(head, version)
        series = f"{snapshots}-{hashlib.sha256(repr((at, followed)).encode()).hexdigest()[:4]}"
        return Progress(self.name, at, snapshots=snapshots, series=series, settings=settings)

    def _proposal(self, increment: Increment, computed: Computed, transaction: Transaction) -> Proposal:
        track, published = increment.track, increment.published
        stays_hidden = increment.hidden and (increment.has_more or computed.withhold)
        # While hidden, an output that was only ever modified still counts as modified.
        replaces = {*track.replaces, *(name for name, (_, mode) in computed.outputs.items() if mode == "replace")}
        listings = dict(computed.ledgers)
        writes, keeps = list[Write](), self._keeps_equal_outputs(increment.version)
        for name, (listing, _) in computed.outputs.items():
            if stays_hidden:
                listings[_staged(name)] = listing
            else:
                mode: WriteMode = "replace" if name in replaces else "modify"
                writes.append(
                    Write(transaction, name, self.outputs[name], listing, mode, self.name, unless_equal=keeps)
                )
        is_edited = track.code not in ("", increment.version.id) and not increment.version.is_upgrade
        progress = replace(
            track,
            edits=increment.version.why if is_edited else track.edits,
            code=increment.version.id,
            basis=increment.version.basis,
            increments=track.increments + 1,
            snapshots=max(track.snapshots, published.snapshots if published else 0),
            positions={source.name: increment.windows[name].position for name, source in self.inputs.items()},
            outputs={name: transaction.id_after(name) for name in self.outputs},
            ledgers={name: listing.save() for name, listing in listings.items() if stays_hidden},
            replaces=tuple(sorted(replaces)) if stays_hidden else (),
            writes_outside=self.writes_outside,
            items=computed.items,
            staged=None,
        )
        if stays_hidden:
            progress = replace(published or _UNBUILT, snapshots=progress.snapshots, staged=progress)
        partition = str(increment.key) if self.batched else None
        outcome = changed(computed.outcome, partition=partition, snapshot_reason=increment.snapshot_reason)
        return Proposal(
            transaction, outcome, writes, dict.fromkeys(self.assets, progress), {} if stays_hidden else listings
        )


def _staged(output: str) -> str:
    return f"output:{output}"
