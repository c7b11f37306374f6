"""`folder_source`: a media set that mirrors a local folder or a bucket."""

import copy
import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from typing import Any, Self, Unpack

import polars as pl

from media_assets.errors import DefinitionError, SourceError
from media_assets.failures import UNREADABLE, Failure
from media_assets.nodes.node import (
    NodeOptions,
    Outcome,
    Pending,
    Proposals,
    Request,
    check_at_least,
    defined_name,
)
from media_assets.nodes.watched import BRANCH, is_watched
from media_assets.sources.deletion_guard import DeletionGuard, emptied, how_to_confirm, is_confirmed
from media_assets.sources.fetch.local_files import SETTLE_S
from media_assets.sources.fetch.origin import Keeping, Scan
from media_assets.sources.fetch.s3 import REFERENCE_OPTIONS
from media_assets.sources.folder.bucket import BucketFolder
from media_assets.sources.folder.feedback import exported_folders
from media_assets.sources.folder.local import LocalFolder
from media_assets.sources.folder.selection import Globs, Selection
from media_assets.sources.folder.survey import Survey, held_files
from media_assets.sources.places import folder_place, is_within
from media_assets.sources.source import Source
from media_assets.sources.state import SourceState
from media_assets.store.documents import SourceProgress
from media_assets.store.head import Head
from media_assets.store.media import metadata
from media_assets.store.rows.keys import Keys
from media_assets.store.rows.segments import KEY

_BROKEN_LINK = Failure("It links to or into a folder that is not there. Mount that, or remove the link.", UNREADABLE)
_EMPTIED = "emptied"
_JUDGED_TOGETHER = timedelta(minutes=10)


class FolderSource(Source[Survey]):
    technique = "folder"

    def __init__(
        self,
        name: str,
        folder: LocalFolder | BucketFolder,
        *,
        copy: bool,
        prune: bool,
        expendable: bool,
        scan_every: float,
        asset: NodeOptions,
    ) -> None:
        super().__init__(name, scan_every, asset, f"Mirrors a folder{'' if copy else ', by reference'}.")
        self.folder, self._copy, self._prune, self._expendable = folder, copy, prune, expendable
        self.exports: set[str] = set()
        """Where the pipeline exports what is made of it."""
        self._seen: Survey | None = None

    def as_seen(self, head: Head, some: Scan | None = None) -> Self:
        """A copy that builds from a scan that is made now, or from `some` files alone."""
        other = copy.copy(self)
        other._seen = self._compare(self._state(head), some, reread=False)
        return other

    def look_at(self, head: Head, paths: Iterable[str]) -> tuple[Scan, bool]:
        """The plain files at or under some paths, and whether only a scan can tell what else has changed there."""
        assert isinstance(self.folder, LocalFolder)
        folder = replace(self.folder, exports=exported_folders(head, self.name, self.exports))
        scan, emptier = folder.look_at(paths, head.repository.storage.root)
        return scan, emptier is None or bool(emptier and self._state(head).may_know_of(emptier))

    @property
    def version(self) -> str:
        return hashlib.sha256(f"{self._copy}:{self.folder.identity!a}".encode()).hexdigest()[:16]

    @property
    def place(self) -> str:
        return self.folder.root

    def would_take_in(self, place: str) -> bool:
        """Whether a scan would find the files of that folder."""
        given = place, self.folder.root
        resolved = [each if each.startswith("s3://") else os.path.realpath(each) for each in given]
        inner = [folder[len(root) :].lstrip("/") for folder, root in (given, resolved) if is_within(folder, root)]
        return any(not path or not self.folder.selection.leaves_out(path) for path in inner)

    def _survey(self, state: SourceState, *, reread: bool) -> Survey:
        return self._seen.less_taken(state) if self._seen else self._compare(state, None, reread=reread)

    def _compare(self, state: SourceState, some: Scan | None, *, reread: bool) -> Survey:
        storage = state.head.repository.storage
        root, store = (
            self.folder.root,
            getattr(storage, "origin", storage.root),
        )  # a preview's storage stands for another
        if store in (root, os.path.realpath(root)):
            raise SourceError(f"{self.name}: the store is the source folder {root}. Keep the store elsewhere.")
        folder = self.folder
        if isinstance(folder, BucketFolder) and not reread:
            folder = folder.knowing(state.failures.get())
        if isinstance(folder, LocalFolder):
            folder = replace(folder, exports=exported_folders(state.head, self.name, self.exports))
        scan = some or folder.scan(store, first=not state.exists)
        among = pl.Series(scan.paths, dtype=pl.String) if some else None
        held = held_files(state, among)
        include = ascii(folder.selection.include) if folder.selection.include else None
        matched = include if scan.paths else state.progress.matched or (include if held.height else None)
        if include and include != matched and not scan.failures:
            self._check_include(folder, store)
        types = {KEY: pl.String, "stamp": pl.Int64, "size": pl.Int64}
        found = pl.DataFrame([scan.paths, scan.stamps, scan.sizes], schema=types, orient="col")
        if self._choose:
            found = found.filter(pl.col(KEY).is_in(self._choose(found[KEY]).implode()))
        compared = found.cast({"stamp": pl.String}).join(held, on=KEY, how="left")
        unread = (compared if reread else compared.filter(pl.col("stamp").ne_missing(pl.col("was")))).select(
            KEY,
            (f"{root}/" + pl.col(KEY)).alias("at"),
            "stamp",
            "size",
            pl.when(pl.col("was").is_not_null()).then("sha256").alias("held"),
        )
        if among is not None:
            return Survey(scan, held, unread.sort(KEY), among.clear(), {}, matched, among)
        missing = self._prune and compared["sha256"].count() < held.height
        gone = _really_gone(held.join(found, on=KEY, how="anti")[KEY], scan, root) if missing else held[KEY].clear()
        gone = gone.sort()
        # With no file left anywhere there is no rest to go on with, and the guard stops the build.
        doubtful = emptied(scan.empty_folders, gone) if scan.paths else {}
        certain = gone.filter(~gone.is_in(pl.concat([gone.clear(), *doubtful.values()]).implode()))
        return Survey(scan, held, unread.sort(KEY), certain, doubtful, matched)

    def _check_include(self, folder: LocalFolder | BucketFolder, store: str) -> None:
        others = replace(folder, selection=replace(folder.selection, include=None)).scan(store, first=False).paths
        if others:
            raise SourceError(
                f"{self.name}: include={folder.selection.include!r} matches none of the {len(others):,} files in "
                f"{folder.root}, such as {', '.join(map(repr, sorted(others)[:3]))}. Nothing was changed. Correct the "
                "glob, which is matched against paths within the folder."
            )

    def _waiting(self, state: SourceState, survey: Survey) -> Pending:
        reported = state.failures.get()
        # A file that failed is news once it may be readable: an outage ends, or access is given, without touching it.
        failed = survey.unread.join(reported.filter(cause=UNREADABLE), on=[KEY, "stamp"], how="semi")
        barred = failed.filter(~pl.Series(map(_opens_now, failed["at"]), dtype=pl.Boolean))
        unread = survey.unread.join(barred, on=KEY, how="anti")
        failures = {*survey.scan.failures, *survey.emptied}
        news = len((failures ^ set(reported[KEY])) - set(survey.unread[KEY] if reported.height else ()))
        note = " ".join(f"{each}: {self._emptied(paths).error}" for each, paths in survey.emptied.items()) or None
        if not (unread.height or survey.gone.len() or news):
            held = bool(note) and not is_confirmed(self.name, False)
            return Pending(note and "deletions wait for confirmation", held=held, note=note)
        reason = f"{unread.height:,} files are new or changed, and {survey.gone.len():,} are gone"
        token = f"{unread['stamp'].hash().sum():x}{survey.gone.hash().sum():x}{news}"
        count = unread.height + survey.gone.len()
        return Pending(reason if count else "what can be read has changed", count, note=note, token=token)

    def _emptied(self, paths: pl.Series) -> Failure:
        return Failure(
            f"It is empty, as a mount that dropped would be, so its {paths.len():,} items stay for now. Check the "
            f"mount. {how_to_confirm(self.name)}",
            _EMPTIED,
        )

    def _follow(self, state: SourceState, survey: Survey, request: Request) -> Proposals:
        confirmed = is_confirmed(self.name, request.confirm_delete or state.progress.is_expendable)
        guard = DeletionGuard(self.name, self.folder.root, survey.held, survey.gone, confirmed)
        # A watcher splits one change among several builds, some of which may be a sensor's.
        is_live = self._seen is not None or (request.automatic and is_watched(state.head, BRANCH))
        if is_live and survey.gone.len():
            guard = guard.with_earlier(state.held_within(_JUDGED_TOGETHER))
        failures, stamps = dict(survey.scan.failures), dict[str, str]()
        standing = None if survey.among is None else state.failures.get().filter(~Keys(survey.among).filter)
        for row in () if standing is None else standing.to_dicts():
            failures[row[KEY]], stamps[row[KEY]] = Failure(row["error"], row["cause"]), row["stamp"]
        reader = self.folder.reader(state.head.repository.storage, Keeping(self._copy), survey.scan)
        arrived = [survey.held["sha256"].clear()]
        if is_live and survey.emptied:
            leaving = Keys(pl.concat(survey.emptied.values()))
            arrived.append(state.added_within(_JUDGED_TOGETHER).filter(~leaving.filter)["sha256"])
        with closing(reader.batches(survey.unread, request.report, at_once=guard.at_risk)) as batches:
            for asked, read, failed, last in batches:
                guard.check(read)
                failures |= failed
                stamps |= dict(asked.filter(pl.col(KEY).is_in(list(failed))).select(KEY, "stamp").rows())
                keys = [read[KEY], survey.gone] if last else [read[KEY]]
                if survey.emptied:
                    arrived.append(read.join(survey.held, on=[KEY, "sha256"], how="anti")["sha256"])
                for folder, paths in survey.emptied.items() if last else ():
                    if confirmed or _have_moved(paths, survey.held, pl.concat(arrived)):
                        keys.append(paths)
                    else:
                        failures[folder] = failed[folder] = self._emptied(paths)
                state.progress = SourceProgress(self.place, self._expendable, survey.matched)
                outcome = Outcome(asked.height, processed=asked.height, failed=len(failed))
                rows = read.with_columns(metadata=pl.lit(metadata.EMPTY))
                yield from state.propose(outcome, pl.concat(keys), rows, failures, stamps)


def _have_moved(paths: pl.Series, held: pl.DataFrame, arrived: pl.Series) -> bool:
    """Whether most of their content has just turned up at other paths."""
    hashes = held.filter(pl.col(KEY).is_in(paths.implode()))["sha256"]
    return 2 * hashes.is_in(arrived.implode()).sum() > hashes.len()


def _opens_now(file: str) -> bool:
    if file.startswith("s3://"):  # there, a passing error has another cause
        return False
    try:
        os.close(os.open(file, os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def _really_gone(unseen: pl.Series, scan: Scan, root: str) -> pl.Series:
    """Not what lies under something unreadable, such as a link to a disk that is not mounted."""
    rooted = "\0" + unseen
    scan.failures |= {link: _BROKEN_LINK for link in scan.broken_links if rooted.str.starts_with(f"\0{link}/").any()}
    for link in unseen.filter(unseen.is_in(scan.broken_links)):
        if not os.path.isdir(os.path.dirname(os.path.realpath(f"{root}/{link}"))):
            scan.failures[link] = _BROKEN_LINK
    unknown = [f"\0{path.rstrip('/')}/" for path in scan.failures]
    return unseen.filter(~(rooted + "/").str.contains_any(unknown)) if unknown else unseen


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
    settle: float = SETTLE_S,
    scan_every: float = 30,
    storage_options: Mapping[str, Any] | None = None,
    **asset: Unpack[NodeOptions],
) -> FolderSource:
    """A media set that mirrors a folder or an `s3://` prefix. Unchanged files are not read.

    `copy=False` keeps each file's hash and place, not its bytes. `prune=False` never deletes. `expendable` lets a
    later scan delete all of today's files unconfirmed. A file is finished once it was still for `settle` seconds.
    `storage_options` go to s3fs.
    """
    name = defined_name(name)
    check_at_least(0, name, whole=False, settle=settle, scan_every=scan_every)
    if not prune and not copy:
        raise DefinitionError(f"{name}: prune=False keeps items whose files are gone, so it needs copy=True.")
    root, selection = folder_place(name, folder), Selection(include, exclude, skip_clutter)
    options = storage_options or {}
    if options and not root.startswith("s3://"):
        raise DefinitionError(f"{name}: storage_options are for an s3:// folder. Leave them out.")
    if not copy and (unkept := sorted(set(options) - set(REFERENCE_OPTIONS))):
        raise DefinitionError(
            f"{name}: with copy=False, items remember only the profile and endpoint_url of storage_options, and not "
            f"{', '.join(unkept)}. Move those to an AWS profile, or use copy=True."
        )
    return FolderSource(
        name,
        BucketFolder(name, root, selection, options)
        if root.startswith("s3://")
        else LocalFolder(name, root, selection, settle),
        copy=copy,
        prune=prune,
        expendable=expendable,
        scan_every=scan_every,
        asset=asset,
    )
