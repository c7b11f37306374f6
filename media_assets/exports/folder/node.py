"""`folder_export`: a set mirrored to a folder or a bucket, as plain files."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl
from msgspec.structs import replace

from media_assets.exports.folder.base import FileExport
from media_assets.exports.folder.claims import CLAIM
from media_assets.exports.folder.destinations import Destination
from media_assets.exports.folder.files import Files, own_files, stored_files
from media_assets.exports.folder.publisher import PARQUET, WRITTEN, Publisher, with_export
from media_assets.exports.folder.record import record_name
from media_assets.failures import Failure
from media_assets.nodes.inputs import MediaSetInput, StoredWindow, TableInput
from media_assets.nodes.node import (
    Node,
    NodeOptions,
    Outcome,
    Pending,
    Proposals,
    Request,
)
from media_assets.sources.places import folder_place
from media_assets.sources.state import reporting
from media_assets.store.documents import FAILURES, Position, Progress
from media_assets.store.head import FAILURE_COLUMNS, Head
from media_assets.store.readers import MediaSetReader
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import KEY, collect

_INCREMENT_FILES, _INCREMENT_BYTES = 50_000, 1 << 30


@dataclass(frozen=True)
class _Backlog:
    """`paths` may differ from what the destination holds."""

    progress: Progress
    window: StoredWindow
    paths: pl.Series
    snapshot_reason: str | None


class FolderExport(FileExport):
    tag: str | None = None
    """If the set is exported as it is at a tag."""

    def _inputs(self, head: Head) -> Head:
        return head.at_tag(self.tag) if self.tag else head

    def _waiting(self, head: Head) -> Pending:
        backlog = self._backlog(head, *self._progress(head, force=False))
        count = backlog.paths.len()
        reason = backlog.snapshot_reason or (f"{count:,} files are to be written or deleted" if count else None)
        if not reason and record_name(self.name, self._source) not in (backlog.progress.export.record or ()):
            reason = "its destination has no record of its files yet"
        return Pending(reason, count, backlog.snapshot_reason, token=backlog.window.position.manifest)

    def _backlog(self, head: Head, progress: Progress, reason: str | None) -> _Backlog:
        force, head = progress.export.checks_all, self._inputs(head)
        manifest, position = head.manifest(self._source), progress.positions.get(self._source)
        source = (TableInput if manifest and manifest.kind == "table" else MediaSetInput)(self._source)
        window = source.window(head, position, restart=False, limit=None)
        written = head.repository.listing(progress.ledgers.get(WRITTEN), CLAIM)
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

    def _compared(self, head: Head, destination: Destination, files: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        manifest = self._inputs(head).manifest(self._source)
        if manifest and manifest.kind == "table":
            return files, pl.DataFrame({KEY: [self._table_file], "sha256": [""]})
        return files, collect(self._inputs(head).listing(self._source).live(newest=True).select(KEY, "sha256"))

    def _export(self, publisher: Publisher, request: Request, snapshot_reason: str | None) -> Proposals:
        backlog = self._backlog(publisher.head, publisher.progress, snapshot_reason)
        if (paths := backlog.paths).is_empty() and publisher.has_noted_record:
            return
        failures: dict[str, Failure] = {}
        stop = 0
        for batch in _increments(backlog.window, paths):
            start, stop = stop, stop + batch.len()
            with self._wanted(backlog.window, batch) as wanted:
                done = yield from publisher.publish(batch, wanted)
            failures |= done.failures
            progress, others = publisher.progress, {}
            # Until the last increment the position stays, so that whatever a crash interrupts is looked at again.
            if stop == paths.len():
                positions = {self._source: backlog.window.position}
                progress = replace(with_export(progress, checks_all=False), positions=positions)
                others[FAILURES] = reporting(publisher.ledger(FAILURES, FAILURE_COLUMNS), failures)
            publisher.progress = replace(progress, increments=progress.increments + bool(done.changes))
            request.report(stop, paths.len())
            outcome = Outcome(
                batch.len(),
                {self.name: done.changes},
                processed=done.changes.added + done.changes.changed,
                failed=len(done.failures),
                snapshot_reason=None if start else backlog.snapshot_reason,
            )
            yield from publisher.commit(outcome, **others)

    @contextmanager
    def _wanted(self, window: StoredWindow, paths: pl.Series) -> Iterator[Files]:
        source = window.reader("current")
        if isinstance(source, MediaSetReader):
            yield stored_files(window.repository, window.view.listing.live(paths, newest=True))
        elif self._table_file not in paths:
            yield own_files({})
        else:
            with tempfile.TemporaryDirectory(prefix="media-assets-") as folder:
                source.scan("current").sink_parquet(file := Path(folder, "table.parquet"))
                yield own_files({self._table_file: (file, PARQUET)})


def _increments(window: StoredWindow, paths: pl.Series) -> list[pl.Series]:
    """Deletions come first, since they may make way for other files."""
    if window.source.kind == "table" or paths.len() < 2:
        return [paths]
    sizes = collect(window.view.listing.live(paths, newest=True).select(KEY, "size"))
    files = paths.to_frame(KEY).join(sizes, on=KEY, how="left").sort(pl.col("size").is_not_null(), KEY)
    least = _INCREMENT_BYTES // _INCREMENT_FILES
    cost = pl.col("size").fill_null(0).clip(least)
    turns = files.group_by((cost.cum_sum() - cost) // (least * _INCREMENT_FILES), maintain_order=True)
    return [turn[KEY] for _, turn in turns]


def _differing(window: StoredWindow, written: Listing, position: Position | None, force: bool) -> pl.Series:
    """The paths at which the set and what was written of it may differ. It costs what changed."""
    listing = window.view.listing
    followed = position is not None and position.generation == window.position.generation
    keys = listing.keys_written(position.stop) if position and followed else None
    wanted, have = listing.live(keys, newest=True).select(KEY, "sha256"), written.live(keys).select(KEY, *CLAIM)
    both = wanted.join(have, on=KEY, how="full", coalesce=True)
    agree = pl.col("sha256").eq_missing(pl.col("sha256_right")) & pl.col("settled").fill_null(False)
    return collect((both if force else both.filter(~agree)).select(KEY))[KEY]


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
    return FolderExport(name, source, folder_place(name, destination), storage_options, asset)
