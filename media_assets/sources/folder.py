"""`folder_source`: a media set that mirrors a local folder or a bucket."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import polars as pl

from media_assets.errors import DefinitionError, SourceError
from media_assets.sources.bucket import BucketFolder
from media_assets.sources.deletion_guard import DeletionGuard
from media_assets.sources.holdings import Holdings
from media_assets.sources.local_files import SETTLE_S
from media_assets.sources.local_folder import LocalFolder
from media_assets.sources.origin import UNREADABLE, Keeping, Problem, Scan
from media_assets.sources.places import folder_place, is_within
from media_assets.sources.s3 import REFERENCE_OPTIONS
from media_assets.sources.selection import Globs, Selection
from media_assets.sources.source import Source
from media_assets.store import metadata
from media_assets.store.segments import KEY, collect
from media_assets.transforms.node import FIRST_BUILD, Outcome, Pending, Rebuild, Request, check_at_least, defined_name

_BROKEN_LINK = Problem("It links to or into a folder that is not there. Mount that, or remove the link.", UNREADABLE)


@dataclass(frozen=True)
class _Survey:
    scan: Scan
    held: pl.DataFrame
    unread: pl.DataFrame
    gone: pl.Series


class FolderSource(Source[_Survey]):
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
        rebuild: Rebuild,
    ) -> None:
        super().__init__(name, scan_every, rebuild, f"Mirrors a folder{'' if copy else ', by reference'}.")
        self.folder, self._copy, self._prune, self._expendable = folder, copy, prune, expendable

    @property
    def version(self) -> str:
        return hashlib.sha256(f"{self._copy}:{self.folder.identity!a}".encode()).hexdigest()[:16]

    def would_take_in(self, place: str) -> bool:
        """Whether a scan would find the files of that folder."""
        given = place, self.folder.root
        resolved = [each if each.startswith("s3://") else os.path.realpath(each) for each in given]
        inner = [folder[len(root) :].lstrip("/") for folder, root in (given, resolved) if is_within(folder, root)]
        return any(not path or not self.folder.selection.leaves_out(path) for path in inner)

    def _survey(self, holdings: Holdings, *, reread: bool) -> _Survey:
        storage = holdings.head.repository.storage
        root, store = (
            self.folder.root,
            getattr(storage, "origin", storage.root),
        )  # a preview's storage stands for another
        if store in (root, os.path.realpath(root)):
            raise SourceError(f"{self.name}: the store is the source folder {root}. Keep the store elsewhere.")
        folder = self.folder
        if isinstance(folder, BucketFolder) and not reread:
            folder = folder.knowing(holdings.problems.get())
        scan = folder.scan(store, first=not holdings.exists)
        held = collect(holdings.files.live().select(KEY, pl.col("stamp").alias("was"), "sha256"))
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
        missing = self._prune and compared["sha256"].count() < held.height
        gone = _really_gone(held.join(found, on=KEY, how="anti")[KEY], scan, root) if missing else held[KEY].clear()
        return _Survey(scan, held, unread.sort(KEY), gone.sort())

    def _waiting(self, holdings: Holdings, survey: _Survey) -> Pending:
        reported = holdings.problems.get()
        # A file that failed is news once it may be readable: an outage ends, or access is given, without touching it.
        failed = survey.unread.join(reported.filter(cause=UNREADABLE), on=[KEY, "stamp"], how="semi")
        barred = failed.filter(~pl.Series(map(_opens_now, failed["at"]), dtype=pl.Boolean))
        unread = survey.unread.join(barred, on=KEY, how="anti")
        news = len(
            (set(survey.scan.problems) ^ set(reported[KEY])) - set(survey.unread[KEY] if reported.height else ())
        )
        if not (unread.height or survey.gone.len() or news):
            return Pending()
        reason = f"{unread.height:,} files are new or changed, and {survey.gone.len():,} are gone"
        token = f"{unread['stamp'].hash().sum():x}{survey.gone.hash().sum():x}{news}"
        count = unread.height + survey.gone.len()
        return Pending(reason if count else "what can be read has changed", count, token=token)

    def _follow(self, holdings: Holdings, survey: _Survey, request: Request) -> Iterator[Outcome]:
        confirmed = request.confirm_delete or bool(holdings.notes.get("expendable"))
        guard = DeletionGuard(self.name, self.folder.root, survey.held, survey.gone, confirmed)
        problems, stamps = dict(survey.scan.problems), dict[str, str]()
        reader = self.folder.reader(holdings.head.repository.storage, Keeping(self._copy), survey.scan)
        with closing(reader.batches(survey.unread, request.report, at_once=guard.at_risk)) as batches:
            for asked, read, failed, last in batches:
                guard.check(read)
                problems |= failed
                stamps |= dict(asked.filter(pl.col(KEY).is_in(list(failed))).select(KEY, "stamp").rows())
                snapshot_reason = None if holdings.exists else FIRST_BUILD
                changes = holdings.commit(
                    request.commit,
                    pl.concat([read[KEY], survey.gone]) if last else read[KEY],
                    read.with_columns(metadata=pl.lit(metadata.EMPTY)),
                    problems,
                    stamps=stamps,
                    notes={"expendable": self._expendable},
                )
                if changes is not None or read.height:
                    yield Outcome(
                        asked.height,
                        {self.name: changes} if changes else {},
                        processed=asked.height,
                        failed=len(failed),
                        snapshot_reason=snapshot_reason,
                    )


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
    scan.problems |= {link: _BROKEN_LINK for link in scan.broken_links if rooted.str.starts_with(f"\0{link}/").any()}
    for link in unseen.filter(unseen.is_in(scan.broken_links)):
        if not os.path.isdir(os.path.dirname(os.path.realpath(f"{root}/{link}"))):
            scan.problems[link] = _BROKEN_LINK
    unknown = [f"\0{path.rstrip('/')}/" for path in scan.problems]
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
    rebuild: Rebuild = "normal",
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
        rebuild=rebuild,
    )
