"""What all exports share, and the base class of those that keep another system in step by key."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Unpack

import polars as pl
from msgspec.structs import replace

from media_assets.errors import DefinitionError
from media_assets.nodes.node import (
    FIRST_BUILD,
    FORCED,
    Node,
    NodeOptions,
    Outcome,
    Pending,
    Proposal,
    Proposals,
    Request,
    defined_name,
)
from media_assets.store import difference
from media_assets.store.documents import Changes, ExportProgress, Manifest, Position, Progress
from media_assets.store.head import Head
from media_assets.store.media import items
from media_assets.store.names import MAIN
from media_assets.store.rows.segments import CLEARS, DELETED, KEY, SEQ
from media_assets.store.sets import MediaSet, Table
from media_assets.store.store import open_set
from media_assets.store.transaction import Transaction
from media_assets.versioning.digest import digest

_UNSETTLED = "unsettled"
"""The keys that a build was about to write, which the destination may hold in any state until one succeeds."""


class BaseExport(Node):
    technique = "export"
    version = "export"

    def __init__(self, name: str, source: Node | str, destination: str, **asset: Unpack[NodeOptions]) -> None:
        """It runs on `main` only, unless `destination` holds `{branch}`. The store keeps it: put no secret in."""
        if isinstance(source, Node) and len(source.outputs) != 1:
            raise DefinitionError(f"{name}: {source.name!r} has {len(source.outputs)} outputs. Name the set to export.")
        self._source, self._place = source.assets[0] if isinstance(source, Node) else defined_name(source), destination
        upstream = {self._source: source if isinstance(source, Node) else None}
        super().__init__(defined_name(name), upstream, {}, asset, f"Mirrors {self._source} to {destination}.")

    def runs_on(self, branch: str) -> bool:
        return branch == MAIN or "{branch}" in self._place

    def pending(self, head: Head) -> Pending:
        if not self.runs_on(head.branch):
            return Pending()
        if head.manifest(self._source) is None:
            return Pending(f"input {self._source!r} does not exist yet", snapshot_reason=FIRST_BUILD)
        return self._waiting(head)

    @abstractmethod
    def _waiting(self, head: Head) -> Pending: ...

    def _root(self, head: Head) -> str:
        return self._place.replace("{branch}", head.branch)


@dataclass(frozen=True)
class ExportChanges:
    """In a snapshot, empty the destination. Otherwise delete what it has under `keys`. Then add `rows`."""

    destination: str
    source: MediaSet | Table
    is_snapshot: bool
    keys: pl.DataFrame
    rows: pl.LazyFrame


class Export(BaseExport):
    """Subclass it and write `apply`. Changing the class's `version` makes the next build a snapshot."""

    @abstractmethod
    def apply(self, changes: ExportChanges) -> None:
        """After an error or a crash, the next build passes those keys again."""

    def _waiting(self, head: Head) -> Pending:
        reason, keys = self._changed(head, None)
        count = len(open_set(head, self._source)) if reason else keys.height
        waiting = reason or (f"{count:,} keys are to be written or deleted" if count else None)
        return Pending(waiting, count, reason, token=head.readable()[self._source])

    def propose(self, request: Request) -> Proposals:
        head, listing = request.head, request.head.listing(self._source)
        source, (reason, keys) = open_set(head, self._source), self._changed(head, FORCED if request.force else None)
        if not (reason or keys.height):
            return
        fresh = Progress(
            self.name, self.version, settings=self._settings(head), export=ExportProgress(self._root(head))
        )
        ahead = head.repository.listing(None, keys.drop(KEY, difference.CHANGE).schema).append(keys)
        unsettled = fresh if reason else head.progress(self.name) or fresh
        yield Proposal(before := Transaction(head), None, (), {self.name: unsettled}, {_UNSETTLED: ahead})
        rows = listing.live(None if reason else keys[KEY], newest=isinstance(source, MediaSet)).sort(KEY, SEQ)
        rows = rows.select(
            items.PUBLIC if isinstance(source, MediaSet) else pl.selectors.by_name(list(listing.columns))
        )
        self.apply(ExportChanges(self._root(head), source, bool(reason), keys.drop(KEY, difference.CHANGE), rows))
        manifest = head.require(self._source, source.kind)
        position = Position(manifest.generation, head.readable()[self._source], listing.stop, listing.stop)
        changes = Changes(added=len(source)) if reason else difference.tally(keys, 0, 0)
        count = changes.added + changes.changed
        outcome = Outcome(count + changes.removed, {self.name: changes}, processed=count, snapshot_reason=reason)
        yield Proposal(
            Transaction(before.head), outcome, (), {self.name: replace(fresh, positions={self._source: position})}
        )

    def _settings(self, head: Head) -> dict[str, str]:
        listing = head.listing(self._source)
        layout = digest(repr((dict(listing.columns), listing.key)))
        return {"destination": self._root(head), "version": self.version, "input's columns": layout}

    def _changed(self, head: Head, forced: str | None) -> tuple[str | None, pl.DataFrame]:
        """Why it must be a snapshot, or else the keys that differ."""
        progress, now, source = head.progress(self.name), head.listing(self._source), open_set(head, self._source)
        nothing = pl.DataFrame(schema=dict.fromkeys((KEY, difference.CHANGE), pl.String))
        if not progress or not (position := progress.positions.get(self._source)):
            return "its last snapshot did not finish" if progress else FIRST_BUILD, nothing
        for name in (name for name, value in self._settings(head).items() if progress.settings.get(name) != value):
            return f"its {name} changed", nothing
        manifest, then = head.require(self._source, source.kind), head.repository.load(position.manifest, Manifest)
        if forced or not source.key:
            return forced or (f"{self._source!r} changed, and has no key" if manifest.id != then.id else None), nothing
        if progress.export.checks_all:
            return f"{self._source!r} was purged", nothing
        old = head.repository.listing(then.ledger)
        written = now.keys_written(old.stop) if manifest.generation == then.generation else None
        keys = difference.with_key_columns(
            source.kind, difference.changed_keys(source.kind, old, now, written), old, now
        )
        unsettled = head.repository.listing(progress.ledgers.get(_UNSETTLED)).get().drop(SEQ, CLEARS, DELETED)
        every = pl.concat([keys, unsettled], how="diagonal_relaxed").unique(KEY, keep="first", maintain_order=True)
        return None, every.with_columns(pl.col(difference.CHANGE).fill_null("changed"))
