"""What exports of files share: the destination, and how they know their own files there after any event."""

import os
from abc import abstractmethod
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import polars as pl
from msgspec.structs import replace

from media_assets.exports.export import BaseExport
from media_assets.exports.folder.claims import CLAIM
from media_assets.exports.folder.destinations import BucketDestination, Destination, LocalDestination, is_cleared
from media_assets.exports.folder.publisher import WRITTEN, Publisher, with_export
from media_assets.exports.folder.record import ExportRecord, record_name
from media_assets.nodes.node import FIRST_BUILD, Node, NodeOptions, Proposal, Proposals, Request
from media_assets.sources.deletion_guard import DeletionGuard
from media_assets.store.documents import ExportProgress, Progress
from media_assets.store.head import Head
from media_assets.store.rows.segments import KEY
from media_assets.store.transaction import Transaction


class FileExport(BaseExport):
    lists_failures = is_folder = True

    def __init__(
        self, name: str, source: Node | str, place: str, options: Mapping[str, Any] | None, asset: NodeOptions
    ) -> None:
        super().__init__(name, source, place, **asset)
        self._options = options or {}
        self.validate_after(_ancestors(self))

    @abstractmethod
    def _export(self, publisher: Publisher, request: Request, snapshot_reason: str | None) -> Proposals: ...

    @abstractmethod
    def _compared(self, head: Head, destination: Destination, files: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """For the deletion guard, the key and hash of what some recovered files hold, and of what is to be exported."""

    def propose(self, request: Request) -> Proposals:
        with self._destination(request.head) as destination:
            head = request.head.refreshed()  # another build may have had the folder until now
            progress, reason = self._progress(head, force=request.force)
            record = ExportRecord(destination, self.name, self._source)
            if progress.export.record != (record.name, record.digest):
                head, progress = yield from self._recover(head, progress, record, request)
            yield from self._export(Publisher(head, progress, record), request, reason)

    @contextmanager
    def _destination(self, head: Head) -> Iterator[Destination]:
        root = self._writable_root(head)
        local = not root.startswith("s3://")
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
        return with_export(progress, destination=root, from_store=from_store, checks_all=doubt), None

    def _recover(
        self, head: Head, progress: Progress, record: ExportRecord, request: Request
    ) -> Generator[Proposal, None, tuple[Head, Progress]]:
        """Take over the files that only the destination's records know of, and bring its own record up to date."""
        written = head.repository.listing(progress.ledgers.get(WRITTEN), CLAIM)
        predecessors = record.predecessors(request.neighbours)
        files = record.files_besides(written.get(), predecessors)
        if files.height:
            self._guard(head, *self._compared(head, record.destination, files), request)
        # If one of those names comes back, it must look here again.
        former = (name for name in head.pointers.progress if record_name(name, self._source) in predecessors)
        yield Proposal(
            transaction := Transaction(head), progress={name: Progress(name, self.version) for name in former}
        )
        written = written.sync(files[KEY], files.with_columns(settled=True))
        record.rewrite(written.get(), predecessors)
        # If the record was once the store's, someone else has been at work here, and may have deleted files too.
        progress = with_export(progress, checks_all=True) if progress.export.record else progress
        return transaction.head, replace(progress, positions={}, ledgers=progress.ledgers | {WRITTEN: written.save()})

    def _guard(self, head: Head, held: pl.DataFrame, wanted: pl.DataFrame, request: Request) -> None:
        gone = held.join(wanted, on=KEY, how="anti")[KEY]
        origin = f"{self._source!r} in the store at {head.repository.storage.root}"
        suspects = f"that this is the right store to publish to {self._root(head)}"
        DeletionGuard(self.name, origin, held, gone, request.confirm_delete, suspects).check(wanted)


def _ancestors(node: Node) -> Iterator[Node]:
    for upstream in filter(None, node.upstream.values()):
        yield upstream
        yield from _ancestors(upstream)
