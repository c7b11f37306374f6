"""What a source has in the store: its set, a stamp of each file that it read, and its failures."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import reduce
from operator import or_

import msgspec
import polars as pl

from media_assets import formats
from media_assets.failures import Failure
from media_assets.nodes.node import FIRST_BUILD, Outcome, Proposal, Proposals
from media_assets.store.documents import FAILURES, Manifest, Progress, SourceProgress
from media_assets.store.head import FAILURE_COLUMNS, UPLOAD_PREFIX, Head, check_kind, failure_rows
from media_assets.store.media import items
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY, collect
from media_assets.store.transaction import Transaction, Write

FILE: Schema = {"stamp": pl.String(), "sha256": pl.String(), "sha1": pl.String()}
_FAILURE: Schema = {**FAILURE_COLUMNS, "stamp": pl.String()}
_FILES = "files"
_PATHS_LOOKED_UP = 32


class SourceState:
    """An `upload` writes to the set as a person would: it is not the set's producer, and its progress is kept apart.

    A source that `adopts` builds on whatever the set holds, so a stamp is good for as long as the bytes are there.
    """

    def __init__(self, head: Head, name: str, version: str, *, adopts: bool = False, upload: bool = False) -> None:
        self._name, self._version, self._adopts = name, version, adopts
        self._producer = None if upload else name
        self._key = UPLOAD_PREFIX + name if upload else name
        self._follow(head)

    def _follow(self, head: Head) -> None:
        self.head, listing = head, head.repository.listing
        manifest, progress = head.manifest(self._name, own=self._producer is not None), head.progress(self._key)
        known = progress or head.progress(self._name)
        ledgers = known.ledgers if known and _FILES in known.ledgers else {}
        self.exists, self._transactionless = manifest is not None, bool(manifest and manifest.transactionless)
        self.output = listing(check_kind(self._name, manifest, "media_set").ledger if manifest else None, items.COLUMNS)
        self.files = listing(ledgers.get(_FILES), FILE).with_columns(FILE)
        self.failures = listing(ledgers.get(FAILURES), _FAILURE)
        self.progress = progress.source if progress else SourceProgress()
        written = (progress.outputs.get(self._name), progress.version) if progress else None
        if manifest is None or written != (manifest.id, self._version):
            # Someone else wrote to the set, or the source was redefined. A file with no stamp is read again.
            now = self.output.live(newest=True).select(KEY, "sha256")
            if self._adopts:
                now = now.join(self.files.live().select(KEY, *FILE), on=[KEY, "sha256"], how="left")
            self.files = self.files.emptied().append(collect(now))
        if known and known.source.formats != formats.REVISION:
            self._doubt_types()

    def _doubt_types(self) -> None:
        """Files whose type may now be known better get a stamp that no file has, so that they are read again."""
        is_text = pl.col(KEY).str.ends_with(".txt") & (pl.col("mime") == "text/plain")
        doubted = self.output.live(newest=True).filter(pl.col("mime").is_in(formats.FORMER_TYPES), ~is_text)
        rows = self.files.get(collect(doubted.select(KEY))[KEY]).drop_nulls("stamp").with_columns(stamp=pl.lit(""))
        self.files = self.files.sync(rows[KEY], rows.select(KEY, *FILE))

    def may_know_of(self, paths: Collection[str]) -> bool:
        """Whether it has a file or a failure at or under one of them. For very many, it says so without looking."""
        if len(paths) > _PATHS_LOOKED_UP:
            return True
        key = pl.col(KEY)  # in sorted paths, those under `a/` lie before `a0`
        wanted = [(key == path) | key.is_between(pl.lit(f"{path}/"), pl.lit(f"{path}0"), "left") for path in paths]
        known = (listing.live().filter(reduce(or_, wanted)).head(1) for listing in (self.failures, self.files))
        return any(collect(rows.select(KEY)).height for rows in known)

    def held_within(self, time: timedelta) -> pl.DataFrame:
        """The path and hash of each item, at the moment of the last `time` at which the set had the most."""
        fullest = self.head.repository.listing(max(self._versions_within(time), key=lambda each: each.count).ledger)
        return collect(fullest.live(newest=True).select(KEY, "sha256"))

    def added_within(self, time: timedelta) -> pl.DataFrame:
        """The path and hash of each item that was written in the last `time`, but not by the first build."""
        start = self._versions_within(time)[-1].ledger.stop
        return collect(self.output.live(start=start, newest=True).select(KEY, "sha256"))

    def _versions_within(self, time: timedelta) -> list[Manifest]:
        """Newest first. Not those from before a loss of over half, which someone must have confirmed."""
        versions, since = [], datetime.now(UTC) - time
        for manifest in self.head.ancestry(newest := self.head.require(self._name, "media_set")):
            if manifest.count > 2 * newest.count or manifest.generation != newest.generation:
                break
            versions.append(manifest)
            if manifest.committed_at < since:
                break
        return versions

    def propose(
        self,
        outcome: Outcome,
        keys: pl.Series,
        rows: pl.DataFrame,
        failures: Mapping[str, Failure],
        stamps: Mapping[str, str] = {},
    ) -> Proposals:
        """Make `keys` hold `rows`, which are items with their files' stamps.

        `failures` take the place of those reported before; `stamps` say which state of a file had the failure.
        """
        transaction = Transaction(self.head)
        rows = transaction.adopt(rows)
        output = self.output.sync(keys, items.stamped(rows.drop("stamp", "sha1")), items.IDENTITY)
        write = Write(transaction, self._name, "media_set", output, "modify", self._producer, self._transactionless)
        ledgers = {
            _FILES: self.files.sync(keys, rows.select(KEY, *FILE)),
            FAILURES: reporting(self.failures, failures, stamps),
        }
        source = msgspec.structs.replace(self.progress, formats=formats.REVISION)
        progress = Progress(self._name, self._version, source=source)
        outcome = outcome if self.exists else replace(outcome, snapshot_reason=FIRST_BUILD)
        yield Proposal(transaction, outcome, [write], {self._key: progress}, ledgers, is_routine=rows.is_empty())
        self._follow(transaction.head)


def reporting(listing: Listing, failures: Mapping[str, Failure], stamps: Mapping[str, str] = {}) -> Listing:
    """`listing` with exactly these failures."""
    rows = failure_rows(failures).with_columns(stamp=pl.Series(list(map(stamps.get, failures)), dtype=pl.String))
    return listing.with_columns(_FAILURE).sync(pl.concat([listing.get()[KEY], rows[KEY]]), rows)
