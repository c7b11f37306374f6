"""`folder_source`: a media set that mirrors a folder."""

import hashlib
import os
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from media_assets.compute.job import Lost
from media_assets.compute.pool import WorkerPool, run_here
from media_assets.errors import ConflictError, DefinitionError, SourceError
from media_assets.sources import deletion_guard
from media_assets.sources.local_folder import UNREADABLE, Problem, ReadFiles, Scan, scan_folder
from media_assets.sources.selection import Globs, Selection
from media_assets.store import items, metadata
from media_assets.store.documents import Progress
from media_assets.store.head import FAILURE_COLUMNS, FAILURES, Head, check_kind
from media_assets.store.listing import Listing
from media_assets.store.schema import Schema
from media_assets.store.segments import KEY, Keys, collect
from media_assets.store.transaction import Transaction
from media_assets.transforms.node import (
    FIRST_BUILD,
    Node,
    Outcome,
    Pending,
    Rebuild,
    Request,
    check_at_least,
    defined_name,
)

_FILES = "files"
_FILE: Schema = {"stamp": pl.String(), "sha256": pl.String()}
_PROBLEM: Schema = {**FAILURE_COLUMNS, "stamp": pl.String()}
_READ: Schema = {KEY: pl.String(), "stamp": pl.String(), "mime": pl.String(), **items.BLOB}
_INCREMENT_FILES, _INCREMENT_BYTES = 50_000, 4 << 30
_WORTH_WORKERS_FILES, _WORTH_WORKERS_BYTES = 5_000, 128 << 20


@dataclass(frozen=True)
class _Survey:
    """A scan, set against what the store holds."""

    scan: Scan
    exists: bool
    guarded: bool
    output: Listing
    files: Listing
    problems: Listing
    held: pl.DataFrame
    unread: pl.DataFrame
    gone: pl.Series


class FolderSource(Node):
    technique = "folder"
    lists_failures = True

    def __init__(
        self,
        name: str,
        folder: str,
        selection: Selection,
        *,
        copy: bool,
        prune: bool,
        expendable: bool,
        settle: float,
        scan_every: float,
        rebuild: Rebuild,
    ) -> None:
        super().__init__(name, {}, {name: "media_set"}, rebuild, f"Mirrors a folder{'' if copy else ', by reference'}.")
        self._root, self._selection, self._settle, self.scan_every = folder, selection, settle, scan_every
        self._copy, self._prune, self._expendable = copy, prune, expendable

    @property
    def version(self) -> str:
        return hashlib.sha256(os.fsencode(f"{self._copy}:{self._root}")).hexdigest()[:16]

    def pending(self, head: Head) -> Pending:
        survey = self._survey(head, reread=False)
        reported = survey.problems.get().filter(cause=UNREADABLE)
        unread = survey.unread.join(reported, on=[KEY, "stamp"], how="anti")
        news = set(survey.scan.problems) ^ set(reported.filter(pl.col("stamp").is_null())[KEY])
        count = unread.height + survey.gone.len()
        if survey.exists and not count and not news:
            return Pending()
        reason = f"{unread.height:,} files are new or changed, and {survey.gone.len():,} are gone"
        token = f"{unread['stamp'].hash().sum():x}{survey.gone.hash().sum():x}{len(news)}"
        return Pending(
            reason if survey.exists else FIRST_BUILD, count, None if survey.exists else FIRST_BUILD, token=token
        )

    def build(self, request: Request) -> Generator[Outcome, None, None]:
        head = request.head
        while True:
            try:
                yield from self._follow(head, request)
                return
            except ConflictError:  # another build got there first, so less is left
                head = head.refreshed()

    def _survey(self, head: Head, *, reread: bool) -> _Survey:
        repository = head.repository
        if repository.storage.root == os.path.realpath(self._root):
            raise SourceError(f"{self.name}: the store is the source folder {self._root}. Keep the store elsewhere.")
        scan = scan_folder(self.name, self._root, self._selection, repository.storage.root, self._settle)
        manifest, progress = head.manifest(self.name, own=True), head.progress(self.name)
        output = repository.listing(
            check_kind(self.name, manifest, "media_set").ledger if manifest else None, items.COLUMNS
        )
        ledgers = progress.ledgers if progress and _FILES in progress.ledgers else {}
        files, problems = (
            repository.listing(ledgers.get(_FILES), _FILE),
            repository.listing(ledgers.get(FAILURES), _PROBLEM),
        )
        intact = progress is not None and manifest is not None and progress.outputs.get(self.name) == manifest.id
        current = intact and progress is not None and progress.version == self.version
        if not current:  # someone else wrote to the set, or the source was redefined: compare every file again
            files = files.emptied().append(collect(output.live(newest=True).select(KEY, "sha256")))
        known = collect(files.live().select(KEY, *_FILE))
        found = pl.DataFrame(
            {KEY: scan.paths, "stamp": scan.stamps, "size": scan.sizes},
            schema={KEY: pl.String, "stamp": pl.String, "size": pl.Int64},
        )
        compared = found.join(known, on=KEY, how="left")
        unread = compared if reread else compared.filter(pl.col("stamp").ne_missing(pl.col("stamp_right")))
        gone = known.clear()
        if self._prune and compared["sha256"].count() < known.height:
            gone = known.join(found, on=KEY, how="anti")
            unknown = pl.Series([path.rstrip("/") + "/" for path in scan.problems], dtype=pl.String)
            gone = (
                gone.filter(~("\0" + pl.col(KEY) + "/").str.contains_any(("\0" + unknown).to_list()))
                if unknown.len()
                else gone
            )
        stored = pl.when(pl.col("stamp_right").is_not_null()).then("sha256")
        unread = unread.select(KEY, "stamp", "size", stored.alias("held")).sort(KEY)
        guarded = not (progress and progress.notes.get("expendable"))
        return _Survey(scan, manifest is not None, guarded, output, files, problems, known, unread, gone[KEY].sort())

    def _follow(self, head: Head, request: Request) -> Iterator[Outcome]:
        survey = self._survey(head, reread=request.force)
        held, gone = survey.held.height, survey.gone.len()
        guarded = survey.guarded and not (request.confirm_delete or deletion_guard.is_confirmed(self.name))
        # Whether the content turns up elsewhere is known only once all is read, and until then nothing may commit.
        at_risk = guarded and deletion_guard.is_mass_deletion(held, gone, held - gone)
        batches = [survey.unread] if at_risk else _increments(survey.unread)
        if survey.unread.height:
            time.sleep(max(0.0, survey.scan.readable_at - time.monotonic()))
        output, files, exists, done = survey.output, survey.files, survey.exists, 0
        problems = [(path, error, "", cause, None) for path, (error, cause) in survey.scan.problems.items()]
        job = ReadFiles(self._root, head.repository.storage, self._copy)
        with WorkerPool(job, self.name) as pool:
            for batch in batches:
                last, failed_before = batch is batches[-1], len(problems)
                read = _read(batch, job, pool, problems, partial(_report, request, done, survey.unread.height))
                if at_risk:
                    self._check_deletions(survey, read)
                transaction = Transaction(head)
                read = transaction.adopt(read)
                keys = pl.concat([read[KEY], survey.gone]) if last else read[KEY]
                rows = items.stamped(read.drop("stamp").with_columns(metadata=pl.lit(metadata.EMPTY)))
                output = output.sync(keys, rows, items.IDENTITY)
                changes = transaction.write(self.name, "media_set", output, "modify", producer=self.name)
                files = files.sync(keys, read.select(KEY, *_FILE))
                ledgers = {_FILES: files.save(), FAILURES: _replaced(survey.problems, problems).save()}
                outputs = {self.name: transaction.id_after(self.name)}
                notes = {"expendable": self._expendable}
                transaction.remember(
                    self.name, Progress(self.name, self.version, outputs=outputs, ledgers=ledgers, notes=notes)
                )
                if transaction.is_empty and batch.is_empty():
                    return
                request.commit(transaction)
                head, done = transaction.head, done + batch.height
                output = head.repository.listing(head.require(self.name, "media_set").ledger)
                files = head.repository.listing(ledgers[_FILES])
                yield Outcome(
                    batch.height,
                    {self.name: changes},
                    processed=batch.height,
                    failed=len(problems) - failed_before,
                    snapshot_reason=None if exists else FIRST_BUILD,
                )
                exists = True

    def _check_deletions(self, survey: _Survey, read: pl.DataFrame) -> None:
        gone = Keys(survey.gone).filter
        staying = pl.concat([survey.held.filter(~gone, ~Keys(read[KEY]).filter)["sha256"], read["sha256"]])
        lost = survey.held.filter(gone, ~pl.col("sha256").is_in(staying.implode())).height
        if deletion_guard.is_mass_deletion(survey.held.height, lost, staying.len()):
            raise deletion_guard.refusal(self.name, self._root, survey.held.height, lost)


def _increments(unread: pl.DataFrame) -> list[pl.DataFrame]:
    cost = (pl.col("size") / _INCREMENT_BYTES).clip(lower_bound=1 / _INCREMENT_FILES)
    numbered = unread.with_columns(increment=(cost.cum_sum() - cost / 2).floor())
    return numbered.partition_by("increment", include_key=False, maintain_order=True) or [unread]


def _read(
    batch: pl.DataFrame, job: ReadFiles, pool: WorkerPool, problems: list[Any], report: Callable[[int], None]
) -> pl.DataFrame:
    tasks, rows, done = batch.rows(), [], 0
    small = batch.height < _WORTH_WORKERS_FILES and batch["size"].sum() < _WORTH_WORKERS_BYTES
    for indexes, outcomes in run_here(job, tasks) if small else pool.run(tasks):
        for index, outcome in zip(indexes, outcomes, strict=True):
            if type(outcome) is tuple:
                rows.append(tasks[index][:2] + outcome)
            else:
                error, cause = Problem(outcome.reason, UNREADABLE) if isinstance(outcome, Lost) else outcome
                problems.append((tasks[index][0], error, "", cause, tasks[index][1]))
        report(done := done + len(outcomes))
    return pl.DataFrame(rows, schema=_READ, orient="row").sort(KEY)


def _report(request: Request, before: int, total: int, done: int) -> None:
    request.report(before + done, total)


def _replaced(listing: Listing, problems: list[Any]) -> Listing:
    rows = pl.DataFrame(problems, schema={KEY: pl.String(), **_PROBLEM}, orient="row")
    return listing.sync(pl.concat([listing.get()[KEY], rows[KEY]]), rows)


def folder_source(
    name: str,
    folder: str | os.PathLike[str],
    *,
    include: Globs = None,
    exclude: Globs = None,
    copy: bool = True,
    prune: bool = True,
    skip_clutter: bool = True,
    expendable: bool = False,
    settle: float = 0.25,
    scan_every: float = 30,
    rebuild: Rebuild = "normal",
) -> FolderSource:
    """A media set that mirrors a folder: added, changed and deleted files. Unchanged files are not read.

    `copy=False` keeps each file's hash and place, not its bytes. `prune=False` never deletes. `expendable` lets a
    later scan delete all of today's files unconfirmed. A file is finished once it was still for `settle` seconds.
    """
    name, place = defined_name(name), os.fspath(folder).removeprefix("file://")
    check_at_least(0, name, whole=False, settle=settle, scan_every=scan_every)
    if not prune and not copy:
        raise DefinitionError(f"{name}: prune=False keeps items whose files are gone, so it needs copy=True.")
    if not place or "://" in place:
        raise DefinitionError(f"{name}: {place!r} is not a local folder. Give the folder's path.")
    return FolderSource(
        name,
        os.path.abspath(os.path.expanduser(place)),
        Selection(include, exclude, skip_clutter),
        copy=copy,
        prune=prune,
        expendable=expendable,
        settle=settle,
        scan_every=scan_every,
        rebuild=rebuild,
    )
