"""`folder_export`: a set mirrored to a folder or a bucket, as plain files."""

import hashlib
import os
import tempfile
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Unpack

import polars as pl
from msgspec.structs import replace

from media_assets.errors import BuildError
from media_assets.exports.export import BaseExport
from media_assets.exports.folder.claims import CLAIM, Claims, export_files
from media_assets.exports.folder.destinations import BucketDestination, Destination, LocalDestination, is_cleared
from media_assets.exports.folder.record import ExportRecord, record_name
from media_assets.failures import Failure
from media_assets.nodes.inputs import MediaSetInput, StoredWindow, TableInput
from media_assets.nodes.node import (
    FIRST_BUILD,
    Node,
    NodeOptions,
    Outcome,
    Pending,
    Proposal,
    Proposals,
    Request,
)
from media_assets.sources.deletion_guard import DeletionGuard
from media_assets.sources.places import folder_place, is_within
from media_assets.sources.state import reporting
from media_assets.store.documents import FAILURES, ExportProgress, Position, Progress
from media_assets.store.head import FAILURE_COLUMNS, Head
from media_assets.store.media import metadata
from media_assets.store.media.item import Blob, Item
from media_assets.store.readers import MediaSetReader
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import KEY, collect
from media_assets.store.transaction import Transaction

_WRITTEN = "written"
_INCREMENT_FILES = 5_000
_PARQUET = "application/vnd.apache.parquet"


@dataclass(frozen=True)
class _Backlog:
    """`paths` may differ from what the destination holds."""

    progress: Progress
    window: StoredWindow
    paths: pl.Series
    snapshot_reason: str | None


class FolderExport(BaseExport):
    lists_failures = is_folder = True

    def __init__(
        self, name: str, source: Node | str, place: str, options: Mapping[str, Any], asset: NodeOptions
    ) -> None:
        super().__init__(name, source, place, **asset)
        self._options = options

    def _waiting(self, head: Head) -> Pending:
        backlog = self._backlog(head, *self._progress(head, force=False))
        count = backlog.paths.len()
        reason = backlog.snapshot_reason or (f"{count:,} files are to be written or deleted" if count else None)
        if not reason and record_name(self.name, self._source) not in (backlog.progress.export.record or ()):
            reason = "its destination has no record of its files yet"
        return Pending(reason, count, backlog.snapshot_reason, token=backlog.window.position.manifest)

    def propose(self, request: Request) -> Proposals:
        with self._destination(request.head) as destination:
            head = request.head.refreshed()  # another build may have had the folder until now
            yield from self._export(head, request, destination)

    @contextmanager
    def _destination(self, head: Head) -> Iterator[Destination]:
        root, store = self._root(head), head.repository.storage.root
        local = not root.startswith("s3://")
        if is_within(os.path.realpath(root) if local else root, store):
            raise BuildError(f"{self.name}: {root} is inside the store. Export to another folder.")
        destination = LocalDestination(self.name, root) if local else BucketDestination(self.name, root, self._options)
        with destination.opened():
            yield destination

    def _progress(self, head: Head, *, force: bool) -> tuple[Progress, str | None]:
        """What is known of today's destination, or else why nothing is."""
        progress, root, store = head.progress(self.name), self._root(head), head.repository.storage.root
        on_disk = not (root.startswith("s3://") or store.startswith("s3://"))
        # A folder that has moved along with the store, as when a project is renamed, still holds the export's files.
        from_store = os.path.relpath(os.path.realpath(root), store) if on_disk else root
        if progress is None or (progress.export.destination != root and progress.export.from_store != from_store):
            reason = "its destination changed" if progress else FIRST_BUILD
            return Progress(self.name, self.version, export=ExportProgress(root, from_store)), reason
        doubt = force or progress.export.checks_all or progress.export.destination != root or is_cleared(root)
        return _with(progress, destination=root, from_store=from_store, checks_all=doubt), None

    def _backlog(self, head: Head, progress: Progress, reason: str | None) -> _Backlog:
        force = progress.export.checks_all
        manifest, position = head.manifest(self._source), progress.positions.get(self._source)
        source = (TableInput if manifest and manifest.kind == "table" else MediaSetInput)(self._source)
        window = source.window(head, position, restart=False, limit=None)
        written = head.repository.listing(progress.ledgers.get(_WRITTEN), CLAIM)
        failed = head.repository.listing(progress.ledgers.get(FAILURES), FAILURE_COLUMNS).get()[KEY]
        if source.kind == "table":
            changed = force or position is None or source.has_changed(head, position)
            paths = pl.concat([pl.Series([self._table_file]), written.get()[KEY]]) if changed else failed
        else:
            paths = _differing(window, written, None if force else position, force)
        return _Backlog(progress, window, pl.concat([paths, failed]).unique().sort(), reason)

    @property
    def _table_file(self) -> str:
        return f"{self._source.rpartition('/')[2]}.parquet"

    def _recover(
        self, head: Head, progress: Progress, record: ExportRecord, request: Request
    ) -> Generator[Proposal, None, tuple[Head, Progress]]:
        """Take over the files that only the destination's records know of, and bring its own record up to date."""
        written = head.repository.listing(progress.ledgers.get(_WRITTEN), CLAIM)
        predecessors = record.predecessors(request.neighbours)
        files = record.files_besides(written.get(), predecessors)
        if files.height:
            self._guard(head, files, request)
        # If one of those names comes back, it must look here again.
        former = (name for name in head.pointers.progress if record_name(name, self._source) in predecessors)
        yield Proposal(
            transaction := Transaction(head), progress={name: Progress(name, self.version) for name in former}
        )
        written = written.sync(files[KEY], files.with_columns(settled=True))
        record.rewrite(written.get(), predecessors)
        # If the record was once the store's, someone else has been at work here, and may have deleted files too.
        progress = _with(progress, checks_all=True) if progress.export.record else progress
        return transaction.head, replace(progress, positions={}, ledgers=progress.ledgers | {_WRITTEN: written.save()})

    def _guard(self, head: Head, files: pl.DataFrame, request: Request) -> None:
        manifest = head.manifest(self._source)
        if manifest and manifest.kind == "table":
            wanted = pl.DataFrame({KEY: [self._table_file], "sha256": [""]})
        else:
            wanted = collect(head.listing(self._source).live(newest=True).select(KEY, "sha256"))
        gone = files.join(wanted, on=KEY, how="anti")[KEY]
        origin = f"{self._source!r} in the store at {head.repository.storage.root}"
        suspects = f"that this is the right store to publish to {self._root(head)}"
        DeletionGuard(self.name, origin, files, gone, request.confirm_delete, suspects).check(wanted)

    def _export(self, head: Head, request: Request, destination: Destination) -> Proposals:
        progress, reason = self._progress(head, force=request.force)
        record = ExportRecord(destination, self.name, self._source)
        is_known = progress.export.record == (record.name, record.digest)
        if not is_known:
            head, progress = yield from self._recover(head, progress, record, request)
        backlog = self._backlog(head, progress, reason)
        progress, paths, repository = backlog.progress, backlog.paths, head.repository
        if paths.is_empty() and is_known:
            return

        def propose(written: Listing, outcome: Outcome | None = None, **others: Listing) -> Proposals:
            nonlocal head, progress
            record.update(batch, written.get(batch))
            progress, transaction = _with(progress, record=(record.name, record.digest)), Transaction(head)
            yield Proposal(transaction, outcome, (), {self.name: progress}, {_WRITTEN: written, **others})
            head, progress = transaction.head, transaction.head.progress(self.name) or progress

        if paths.len() > _INCREMENT_FILES:  # deletions come first, since they may make way for other files
            wanted_paths = collect(backlog.window.view.listing.live(paths).select(KEY))[KEY]
            stays = paths.is_in(wanted_paths.implode())
            paths = pl.concat([paths.filter(~stays), paths.filter(stays)])
        failures: dict[str, Failure] = {}
        for start in range(0, max(paths.len(), 1), _INCREMENT_FILES):
            batch = paths.slice(start, _INCREMENT_FILES)
            claims = Claims(repository.listing(progress.ledgers.get(_WRITTEN), CLAIM), batch)
            with self._wanted(backlog.window, batch) as wanted:
                done = yield from export_files(destination, wanted, claims, propose)
            failures |= done.failures
            others = {}
            # Until the last increment the position stays, so that whatever a crash interrupts is looked at again.
            if start + _INCREMENT_FILES >= paths.len():
                progress = replace(_with(progress, checks_all=False), positions={self._source: backlog.window.position})
                others[FAILURES] = reporting(
                    repository.listing(progress.ledgers.get(FAILURES), FAILURE_COLUMNS), failures
                )
            progress = replace(progress, increments=progress.increments + bool(done.changes))
            request.report(start + batch.len(), paths.len())
            outcome = Outcome(
                batch.len(),
                {self.name: done.changes},
                processed=done.changes.added + done.changes.changed,
                failed=len(done.failures),
                snapshot_reason=None if start else backlog.snapshot_reason,
            )
            yield from propose(
                claims.settled(repository.listing(progress.ledgers.get(_WRITTEN), CLAIM)), outcome, **others
            )

    @contextmanager
    def _wanted(self, window: StoredWindow, paths: pl.Series) -> Iterator[dict[str, Item]]:
        source = window.reader("current")
        if isinstance(source, MediaSetReader):
            yield {item.path: item for item in source.items(paths)}
        elif self._table_file not in paths:
            yield {}
        else:
            with tempfile.TemporaryDirectory(prefix="media-assets-") as folder:
                source.scan("current").sink_parquet(file := f"{folder}/table.parquet")
                with open(file, "rb") as stream:
                    blob = Blob(hashlib.file_digest(stream, "sha256").hexdigest(), stream.tell(), url=file)
                yield {
                    self._table_file: Item((self._table_file, _PARQUET, metadata.EMPTY, *blob), window.repository.blobs)
                }


def _with(progress: Progress, **changes: Any) -> Progress:
    return replace(progress, export=replace(progress.export, **changes))


def _differing(window: StoredWindow, written: Listing, position: Position | None, force: bool) -> pl.Series:
    """The paths at which the set and what was written of it may differ. It costs what changed."""
    listing = window.view.listing
    followed = position is not None and position.generation == window.position.generation
    keys = listing.keys_written(position.stop) if position and followed else None
    wanted, have = listing.live(keys, newest=True).select(KEY, "sha256"), written.live(keys).select(KEY, *CLAIM)
    both = wanted.join(have, on=KEY, how="full", coalesce=True)
    agree = pl.col("sha256").eq_missing(pl.col("sha256_right")) & pl.col("settled").fill_null(False)
    return collect((both if force else both.filter(~agree)).select(KEY))[KEY]


def _ancestors(node: Node) -> Iterator[Node]:
    for upstream in filter(None, node.upstream.values()):
        yield upstream
        yield from _ancestors(upstream)


def folder_export(
    name: str,
    source: Node | str,
    destination: str | os.PathLike[str],
    *,
    storage_options: Mapping[str, Any] | None = None,
    **asset: Unpack[NodeOptions],
) -> FolderExport:
    """Mirror a set to a folder or an `s3://` prefix: a media set as plain files, and a table as one Parquet file.

    It overwrites and deletes only what it wrote itself, and keeps a hidden record of that at the destination. It runs
    on `main` only, unless `destination` holds `{branch}`. `storage_options` go to s3fs.
    """
    export = FolderExport(name, source, folder_place(name, destination), storage_options or {}, asset)
    export.validate_after(_ancestors(export))
    return export
