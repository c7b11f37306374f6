"""`folder_export`: a set mirrored to a folder or a bucket, as plain files."""

import hashlib
import os
import tempfile
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import polars as pl
from msgspec.structs import replace

from media_assets.errors import BuildError, ConflictError, DefinitionError
from media_assets.exports.folder.claims import CLAIM, Claims, export_files
from media_assets.exports.folder.destinations import BucketDestination, Destination, LocalDestination, is_cleared
from media_assets.exports.folder.record import ExportRecord, record_name
from media_assets.failures import Failure
from media_assets.nodes.inputs import MediaSetInput, StoredWindow, TableInput
from media_assets.nodes.node import FIRST_BUILD, Node, Outcome, Pending, Rebuild, Request, defined_name
from media_assets.sources.deletion_guard import DeletionGuard
from media_assets.sources.folder.feedback import DESTINATION
from media_assets.sources.folder.source import FolderSource
from media_assets.sources.places import folder_place, is_within
from media_assets.sources.state import reporting
from media_assets.store.documents import Position, Progress
from media_assets.store.head import FAILURE_COLUMNS, FAILURES, Head
from media_assets.store.media import items, metadata
from media_assets.store.media.item import Blob, Item
from media_assets.store.names import MAIN
from media_assets.store.readers import TableReader
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import KEY, collect
from media_assets.store.transaction import Transaction

_WRITTEN = "written"
_FROM_STORE, _CHECKING_ALL = "from the store", "checking all"
_RECORD, _RECORD_DIGEST = "record", "record digest"
_INCREMENT_FILES = 5_000
_PARQUET = "application/vnd.apache.parquet"


@dataclass(frozen=True)
class _Backlog:
    """`paths` may differ from what the destination holds."""

    progress: Progress
    window: StoredWindow
    paths: pl.Series
    snapshot_reason: str | None


class FolderExport(Node):
    technique = "export"
    version = "export"
    lists_failures = True

    def __init__(self, name: str, source: Node | str, place: str, options: Mapping[str, Any], rebuild: Rebuild) -> None:
        self._source = source.assets[0] if isinstance(source, Node) else defined_name(source)
        upstream = {self._source: source if isinstance(source, Node) else None}
        super().__init__(name, upstream, {}, rebuild, f"Mirrors {self._source} to {place}.")
        self._place, self._options = place, options

    def runs_on(self, branch: str) -> bool:
        return branch == MAIN or "{branch}" in self._place

    def validate_after(self, ancestors: Iterable[Node]) -> None:
        for origin in ancestors:
            if not isinstance(origin, FolderSource):
                continue
            origin.exports.add(self._place)
            if origin.would_take_in(self._place):
                raise DefinitionError(
                    f"{self.name}: {self._place} is within the folder of {origin.name!r}, which would take in what is "
                    "exported. Export elsewhere, or exclude that folder from the source."
                )

    def pending(self, head: Head) -> Pending:
        if not self.runs_on(head.branch):
            return Pending()
        if head.manifest(self._source) is None:
            return Pending(f"input {self._source!r} does not exist yet", snapshot_reason=FIRST_BUILD)
        backlog = self._backlog(head, *self._progress(head, force=False))
        count = backlog.paths.len()
        reason = backlog.snapshot_reason or (f"{count:,} files are to be written or deleted" if count else None)
        if not reason and backlog.progress.notes.get(_RECORD) != record_name(self.name, self._source):
            reason = "its destination has no record of its files yet"
        return Pending(reason, count, backlog.snapshot_reason, token=backlog.window.position.manifest)

    def build(self, request: Request) -> Generator[Outcome, None, None]:
        head = request.head
        while self.runs_on(head.branch):
            try:
                with self._destination(head) as destination:
                    head = head.refreshed()  # another build may have had the folder until now
                    yield from self._export(head, request, destination)
                return
            except ConflictError:
                before, head = head, head.refreshed()
                if before.state.number == head.state.number:
                    raise

    def _root(self, head: Head) -> str:
        return self._place.replace("{branch}", head.branch)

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
        where = {DESTINATION: root, _FROM_STORE: os.path.relpath(os.path.realpath(root), store) if on_disk else root}
        if progress is None or all(progress.notes.get(note) != place for note, place in where.items()):
            series = hashlib.sha256(os.fsencode(root)).hexdigest()[:8]
            reason = "its destination changed" if progress else FIRST_BUILD
            return Progress(self.name, self.version, series=series, notes=where | {_CHECKING_ALL: False}), reason
        doubt = force or progress.notes.get(_CHECKING_ALL) or progress.notes[DESTINATION] != root or is_cleared(root)
        return replace(progress, notes=progress.notes | where | {_CHECKING_ALL: doubt}), None

    def _backlog(self, head: Head, progress: Progress, reason: str | None) -> _Backlog:
        force = progress.notes[_CHECKING_ALL]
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

    def _recover(self, head: Head, progress: Progress, record: ExportRecord, request: Request) -> tuple[Head, Progress]:
        """Take over the files that only the destination's records know of, and bring its own record up to date."""
        written = head.repository.listing(progress.ledgers.get(_WRITTEN), CLAIM)
        predecessors = record.predecessors(request.neighbours)
        files = record.files_besides(written.get(), predecessors)
        if files.height:
            self._guard(head, files, request)
        transaction = Transaction(head)
        for name in head.pointers.progress:
            if record_name(name, self._source) in predecessors:  # if that name comes back, it must look here again
                transaction.remember(name, Progress(name, self.version))
        if not transaction.is_empty:
            request.commit(transaction)
        written = written.sync(files[KEY], files.with_columns(settled=True))
        record.rewrite(written.get(), predecessors)
        # If the record was once the store's, someone else has been at work here, and may have deleted files too.
        notes = progress.notes | ({_CHECKING_ALL: True} if _RECORD_DIGEST in progress.notes else {})
        ledgers = progress.ledgers | {_WRITTEN: written.save()}
        return transaction.head, replace(progress, positions={}, ledgers=ledgers, notes=notes)

    def _guard(self, head: Head, files: pl.DataFrame, request: Request) -> None:
        manifest = head.manifest(self._source)
        if manifest and manifest.kind == "table":
            wanted = pl.DataFrame({KEY: [self._table_file], "sha256": [""]})
        else:
            listing = head.repository.listing(head.require(self._source, "media_set").ledger)
            wanted = collect(listing.live(newest=True).select(KEY, "sha256"))
        gone = files.join(wanted, on=KEY, how="anti")[KEY]
        origin = f"{self._source!r} in the store at {head.repository.storage.root}"
        suspects = f"that this is the right store to publish to {self._root(head)}"
        DeletionGuard(self.name, origin, files, gone, request.confirm_delete, suspects).check(wanted)

    def _export(self, head: Head, request: Request, destination: Destination) -> Iterator[Outcome]:
        progress, reason = self._progress(head, force=request.force)
        record = ExportRecord(destination, self.name, self._source)
        is_known = (progress.notes.get(_RECORD), progress.notes.get(_RECORD_DIGEST)) == (record.name, record.digest)
        if not is_known:
            head, progress = self._recover(head, progress, record, request)
        backlog = self._backlog(head, progress, reason)
        progress, paths, repository = backlog.progress, backlog.paths, head.repository
        if paths.is_empty() and is_known:
            return

        def commit(ledgers: Mapping[str, Listing], **changes: Any) -> None:
            nonlocal head, progress
            record.update(batch, ledgers[_WRITTEN].get(batch))
            saved = {name: listing.save() for name, listing in ledgers.items()}
            progress, transaction = replace(progress, ledgers=progress.ledgers | saved, **changes), Transaction(head)
            progress = replace(progress, notes=progress.notes | {_RECORD: record.name, _RECORD_DIGEST: record.digest})
            transaction.remember(self.name, progress)
            request.commit(transaction)
            head = transaction.head

        if paths.len() > _INCREMENT_FILES:  # deletions come first, since they may make way for other files
            wanted_paths = collect(backlog.window.view.listing.live(paths).select(KEY))[KEY]
            stays = paths.is_in(wanted_paths.implode())
            paths = pl.concat([paths.filter(~stays), paths.filter(stays)])
        failures: dict[str, Failure] = {}
        for start in range(0, max(paths.len(), 1), _INCREMENT_FILES):
            batch = paths.slice(start, _INCREMENT_FILES)
            claims = Claims(repository.listing(progress.ledgers.get(_WRITTEN), CLAIM), batch)
            with self._wanted(backlog.window, batch) as wanted:
                done = export_files(destination, wanted, claims, lambda listing: commit({_WRITTEN: listing}))
            failures |= done.failures
            last = start + _INCREMENT_FILES >= paths.len()
            reported = reporting(repository.listing(progress.ledgers.get(FAILURES), FAILURE_COLUMNS), failures)
            # Until the last increment the position stays, so that whatever a crash interrupts is looked at again.
            commit(
                {_WRITTEN: claims.settled(repository.listing(progress.ledgers.get(_WRITTEN), CLAIM))}
                | ({FAILURES: reported} if last else {}),
                positions={self._source: backlog.window.position} if last else progress.positions,
                notes=progress.notes | {_CHECKING_ALL: False} if last else progress.notes,
                increments=progress.increments + bool(done.changes),
            )
            request.report(start + batch.len(), paths.len())
            yield Outcome(
                batch.len(),
                {self.name: done.changes},
                processed=done.changes.added + done.changes.changed,
                failed=len(done.failures),
                snapshot_reason=None if start else backlog.snapshot_reason,
            )

    @contextmanager
    def _wanted(self, window: StoredWindow, paths: pl.Series) -> Iterator[dict[str, Item]]:
        table = window.reader("current")
        if not isinstance(table, TableReader):
            rows = collect(window.view.listing.live(paths, newest=True).select(items.HANDLE))
            yield {row[0]: Item(row, window.repository.blobs) for row in rows.iter_rows()}
        elif self._table_file not in paths:
            yield {}
        else:
            with tempfile.TemporaryDirectory(prefix="media-assets-") as folder:
                table.scan("current").sink_parquet(file := f"{folder}/table.parquet")
                with open(file, "rb") as stream:
                    blob = Blob(hashlib.file_digest(stream, "sha256").hexdigest(), stream.tell(), url=file)
                yield {
                    self._table_file: Item((self._table_file, _PARQUET, metadata.EMPTY, *blob), window.repository.blobs)
                }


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
    rebuild: Rebuild = "normal",
) -> FolderExport:
    """Mirror a set to a folder or an `s3://` prefix: a media set as plain files, and a table as one Parquet file.

    It overwrites and deletes only what it wrote itself, and keeps a hidden record of that at the destination. It runs
    on `main` only, unless `destination` holds `{branch}`. `storage_options` go to s3fs.
    """
    name = defined_name(name)
    if isinstance(source, Node) and len(source.outputs) != 1:
        raise DefinitionError(f"{name}: {source.name!r} has {len(source.outputs)} outputs. Name the set to export.")
    export = FolderExport(name, source, folder_place(name, destination), storage_options or {}, rebuild)
    export.validate_after(_ancestors(export))
    return export
