"""What all exports share, and the base class of those that keep another system in step by key."""

import os
import uuid
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Unpack

import polars as pl
from msgspec.structs import replace

from media_assets.errors import BuildError, DefinitionError, MediaAssetsError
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
from media_assets.sources.deletion_guard import how_to_confirm, is_confirmed, is_too_much
from media_assets.sources.folder.source import FolderSource
from media_assets.sources.places import is_within
from media_assets.store import difference
from media_assets.store.documents import Changes, ExportProgress, Manifest, Position, Progress
from media_assets.store.head import Head
from media_assets.store.media import items
from media_assets.store.names import MAIN
from media_assets.store.rows.segments import CLEARS, DELETED, KEY, SEQ
from media_assets.store.sets import MediaSet, Table, open_set
from media_assets.store.transaction import Transaction
from media_assets.versioning.digest import digest

_UNSETTLED = "unsettled"
"""The keys that a build was about to write, which the destination may hold in any state until one succeeds."""
_MARKS = "marks"
"""Those that the destination may hold. Each is a random id and the number of rows."""


class BaseExport(Node):
    technique = "export"
    version = "export"
    is_folder = False
    """Whether the destination is a folder or a prefix, which a source could take in."""

    def __init__(self, name: str, source: Node | str, destination: str, **asset: Unpack[NodeOptions]) -> None:
        """It runs on `main` only, unless `destination` holds `{branch}`. The store keeps it: put no secret in."""
        if isinstance(source, Node) and len(source.outputs) != 1:
            raise DefinitionError(f"{name}: {source.name!r} has {len(source.outputs)} outputs. Name the set to export.")
        self._source, self._place = source.assets[0] if isinstance(source, Node) else defined_name(source), destination
        upstream = {self._source: source if isinstance(source, Node) else None}
        super().__init__(defined_name(name), upstream, {}, asset, f"Mirrors {self._source} to {destination}.")

    def validate_after(self, ancestors: Iterable[Node]) -> None:
        for origin in ancestors if self.is_folder else ():
            if not isinstance(origin, FolderSource):
                continue
            origin.exports.add(self._place)
            if origin.would_take_in(self._place):
                raise DefinitionError(
                    f"{self.name}: {self._place} is within the folder of {origin.name!r}, which would take in what is "
                    "exported. Export elsewhere, or exclude that folder from the source."
                )

    def runs_on(self, branch: str) -> bool:
        return branch == MAIN or "{branch}" in self._place

    def size(self, head: Head, name: str) -> tuple[int, str]:
        manifest = head.manifest(self._source) if head.progress(name) else None
        count = manifest.count - head.failures(name).height if manifest else 0
        return max(count, 0), "rows" if manifest and manifest.kind == "table" else "items"

    def pending(self, head: Head) -> Pending:
        if not self.runs_on(head.branch):
            return Pending()
        for name in (name for name in self.upstream if self._inputs(head).manifest(name) is None):
            return Pending(f"input {name!r} does not exist yet", snapshot_reason=FIRST_BUILD)
        return self._waiting(head)

    @abstractmethod
    def _waiting(self, head: Head) -> Pending: ...

    def _inputs(self, head: Head) -> Head:
        """Where its sets are read."""
        return head

    def _root(self, head: Head) -> str:
        return self._place.replace("{branch}", head.branch)

    def _writable_root(self, head: Head) -> str:
        root, store = self._root(head), head.repository.storage.root
        if self.is_folder and is_within(root if root.startswith("s3://") else os.path.realpath(root), store):
            raise BuildError(f"{self.name}: {root} is inside the store. Export to another folder.")
        return root


@dataclass(frozen=True)
class ExportChanges:
    """In a snapshot, empty the destination. Otherwise delete what it has under `keys`. Then add `rows`."""

    destination: str
    source: MediaSet | Table
    is_snapshot: bool
    keys: pl.DataFrame
    rows: pl.LazyFrame
    mark: str = ""
    """To keep at the destination, for `Export.mark` to give back."""
    erases: bool = False
    """Something was purged, so the destination should forget its own history too."""


class Export(BaseExport):
    """Subclass it and write `apply`. Changing the class's `version` makes the next build a snapshot."""

    @abstractmethod
    def apply(self, changes: ExportChanges) -> None:
        """After an error or a crash, the next build passes those keys again."""

    def mark(self, destination: str) -> str | None:
        """The `changes.mark` that the destination holds, or "" for none. If it is not expected, a snapshot follows.

        By default nothing is checked.
        """
        return None

    def locked(self, destination: str) -> AbstractContextManager[object]:
        """Keeps other builds away from the destination, for the whole of this one."""
        return nullcontext()

    def _waiting(self, head: Head) -> Pending:
        try:
            held = self.mark(self._root(head))
        except MediaAssetsError as error:  # the build reports it
            return Pending(str(error), token=head.readable()[self._source])
        reason, keys = self._changed(head, None, held)
        count = len(open_set(head, self._source)) if reason else keys.height
        waiting = reason or (f"{count:,} keys are to be written or deleted" if count else None)
        return Pending(waiting, count, reason, token=f"{head.readable()[self._source]}{self._marks(head)[-1:]}{held}")

    def propose(self, request: Request) -> Proposals:
        with self.locked(self._writable_root(request.head)):
            yield from self._export(request.head.refreshed(), request)  # another build may have had it until now

    def _export(self, head: Head, request: Request) -> Proposals:
        source, listing, root = open_set(head, self._source), head.listing(self._source), self._root(head)
        held, mark = self.mark(root), f"{uuid.uuid4().hex}:{len(source)}"
        reason, keys = self._changed(head, FORCED if request.force else None, held)
        if not (reason or keys.height):
            return
        if held and held not in self._marks(head) and not is_confirmed(self.name, request.confirm_delete):
            self._guard(head, int(held.partition(":")[2]), len(source))
        settings = self._settings(head) | {_MARKS: mark}
        fresh = Progress(self.name, self.version, settings=settings, export=ExportProgress(root))
        ahead = head.repository.listing(None, keys.drop(KEY, difference.CHANGE).schema).append(keys)
        known = head.progress(self.name) or fresh
        unsettled = replace(
            fresh if reason else known,
            settings=settings | {_MARKS: f"{held or mark} {mark}"},
            export=ExportProgress(root, checks_all=known.export.checks_all),
        )
        yield Proposal(before := Transaction(head), None, (), {self.name: unsettled}, {_UNSETTLED: ahead})
        rows = listing.live(None if reason else keys[KEY], newest=isinstance(source, MediaSet)).sort(KEY, SEQ)
        rows = rows.select(
            items.PUBLIC if isinstance(source, MediaSet) else pl.selectors.by_name(list(listing.columns))
        )
        values = keys.drop(KEY, difference.CHANGE)
        self.apply(ExportChanges(root, source, bool(reason), values, rows, mark, known.export.checks_all))
        manifest = head.require(self._source, source.kind)
        position = Position(manifest.generation, head.readable()[self._source], listing.stop, listing.stop)
        changes = Changes(added=len(source)) if reason else difference.tally(keys)
        count = changes.added + changes.changed
        outcome = Outcome(count + changes.removed, {self.name: changes}, processed=count, snapshot_reason=reason)
        yield Proposal(
            Transaction(before.head), outcome, (), {self.name: replace(fresh, positions={self._source: position})}
        )

    def _marks(self, head: Head) -> list[str]:
        progress = head.progress(self.name)
        return progress.settings.get(_MARKS, "").split() if progress else []

    def _guard(self, head: Head, held: int, wanted: int) -> None:
        if is_too_much(held, held - wanted, wanted):
            raise BuildError(
                f"{self.name}: {self._root(head)} has {held:,} rows that were exported from another store, or from "
                f"this one at another time, and {self._source!r} has {wanted:,}, so nothing was changed. Check that "
                f"{head.repository.storage.root} is the right store. {how_to_confirm(self.name)}"
            )

    def _settings(self, head: Head) -> dict[str, str]:
        listing = head.listing(self._source)
        layout = digest(repr((dict(listing.columns), listing.key)))
        return {"destination": self._root(head), "version": self.version, "input's columns": layout}

    def _changed(self, head: Head, forced: str | None, held: str | None) -> tuple[str | None, pl.DataFrame]:
        """Why it must be a snapshot, or else the keys that differ."""
        progress, now, source = head.progress(self.name), head.listing(self._source), open_set(head, self._source)
        nothing = pl.DataFrame(schema=dict.fromkeys((KEY, difference.CHANGE), pl.String))
        if not progress or not (position := progress.positions.get(self._source)):
            return "its last snapshot did not finish" if progress else FIRST_BUILD, nothing
        for name in (name for name, value in self._settings(head).items() if progress.settings.get(name) != value):
            return f"its {name} changed", nothing
        if held is not None and held not in self._marks(head):
            return "its destination is gone, or was written from elsewhere", nothing
        if progress.export.checks_all:
            return f"{self._source!r} was purged", nothing
        manifest, then = head.require(self._source, source.kind), head.repository.load(position.manifest, Manifest)
        if forced or not source.key:
            return forced or (f"{self._source!r} changed, and has no key" if manifest.id != then.id else None), nothing
        old = head.repository.listing(then.ledger)
        written = now.keys_written(old.stop) if manifest.generation == then.generation else None
        keys = difference.with_key_columns(
            source.kind, difference.changed_keys(source.kind, old, now, written), old, now
        )
        unsettled = head.repository.listing(progress.ledgers.get(_UNSETTLED)).get().drop(SEQ, CLEARS, DELETED)
        every = pl.concat([keys, unsettled], how="diagonal_relaxed").unique(KEY, keep="first", maintain_order=True)
        return None, every.with_columns(pl.col(difference.CHANGE).fill_null("changed"))
