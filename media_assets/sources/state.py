"""What a source has in the store: its set, a stamp of each file that it read, and its failures."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from media_assets import formats
from media_assets.failures import Failure
from media_assets.store.documents import Changes, Progress
from media_assets.store.head import FAILURE_COLUMNS, FAILURES, UPLOAD_PREFIX, Head, check_kind, failure_rows
from media_assets.store.media import items
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY, collect
from media_assets.store.transaction import Transaction

FILE: Schema = {"stamp": pl.String(), "sha256": pl.String(), "sha1": pl.String()}
_FAILURE: Schema = {**FAILURE_COLUMNS, "stamp": pl.String()}
_FILES, _FORMATS = "files", "formats"


class SourceState:
    """An `upload` writes to the set as a person would: it is not the set's producer, and its notes are kept apart.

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
        self.notes = progress.notes if progress else {}
        written = (progress.outputs.get(self._name), progress.version) if progress else None
        if manifest is None or written != (manifest.id, self._version):
            # Someone else wrote to the set, or the source was redefined. A file with no stamp is read again.
            now = self.output.live(newest=True).select(KEY, "sha256")
            if self._adopts:
                now = now.join(self.files.live().select(KEY, *FILE), on=[KEY, "sha256"], how="left")
            self.files = self.files.emptied().append(collect(now))
        if known and known.notes.get(_FORMATS) != formats.REVISION:
            self._doubt_types()

    def _doubt_types(self) -> None:
        """Files whose type may now be known better get a stamp that no file has, so that they are read again."""
        is_text = pl.col(KEY).str.ends_with(".txt") & (pl.col("mime") == "text/plain")
        doubted = self.output.live(newest=True).filter(pl.col("mime").is_in(formats.FORMER_TYPES), ~is_text)
        rows = self.files.get(collect(doubted.select(KEY))[KEY]).drop_nulls("stamp").with_columns(stamp=pl.lit(""))
        self.files = self.files.sync(rows[KEY], rows.select(KEY, *FILE))

    def commit(
        self,
        commit: Callable[[Transaction], None],
        keys: pl.Series,
        rows: pl.DataFrame,
        failures: Mapping[str, Failure],
        *,
        stamps: Mapping[str, str] = {},
        notes: Mapping[str, Any] = {},
    ) -> Changes | None:
        """Make `keys` hold `rows`, which are items with their files' stamps. None if that changes nothing at all.

        `failures` take the place of those reported before; `stamps` say which state of a file had the failure.
        """
        transaction = Transaction(self.head)
        rows = transaction.adopt(rows)
        output = self.output.sync(keys, items.stamped(rows.drop("stamp", "sha1")), items.IDENTITY)
        changes = transaction.write(
            self._name, "media_set", output, "modify", producer=self._producer, transactionless=self._transactionless
        )
        ledgers = {
            _FILES: self.files.sync(keys, rows.select(KEY, *FILE)).save(),
            FAILURES: reporting(self.failures, failures, stamps).save(),
        }
        outputs = {self._name: transaction.id_after(self._name)}
        notes = {**notes, _FORMATS: formats.REVISION}
        progress = Progress(self._name, self._version, outputs=outputs, ledgers=ledgers, notes=notes)
        transaction.remember(self._key, progress)
        if transaction.is_empty:
            return None
        commit(transaction)
        self._follow(transaction.head)
        return changes


def reporting(listing: Listing, failures: Mapping[str, Failure], stamps: Mapping[str, str] = {}) -> Listing:
    """`listing` with exactly these failures."""
    rows = failure_rows(failures).with_columns(stamp=pl.Series(list(map(stamps.get, failures)), dtype=pl.String))
    return listing.with_columns(_FAILURE).sync(pl.concat([listing.get()[KEY], rows[KEY]]), rows)
