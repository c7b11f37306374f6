"""One build of an export of files: what it writes there, and the commits that keep track of that."""

from collections.abc import Generator
from typing import Any

import polars as pl
from msgspec.structs import replace

from media_assets.exports.folder.claims import CLAIM, Claims, Exported, export_files
from media_assets.exports.folder.files import Files
from media_assets.exports.folder.record import ExportRecord
from media_assets.nodes.node import Outcome, Proposal, Proposals
from media_assets.store.documents import Progress
from media_assets.store.head import Head
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.schema import Schema
from media_assets.store.transaction import Transaction

WRITTEN = "written"
PARQUET = "application/vnd.apache.parquet"


class Publisher:
    """`head` and `progress` follow its commits. What is changed in `progress` goes with the next one."""

    def __init__(self, head: Head, progress: Progress, record: ExportRecord) -> None:
        self.head, self.progress, self._record = head, progress, record
        self._published: Claims | None = None

    @property
    def has_noted_record(self) -> bool:
        return self.progress.export.record == (self._record.name, self._record.digest)

    def ledger(self, name: str, columns: Schema) -> Listing:
        return self.head.repository.listing(self.progress.ledgers.get(name), columns)

    def publish(self, paths: pl.Series, wanted: Files) -> Generator[Proposal, None, Exported]:
        """Write the `wanted` files, and delete its own at the other paths. The next commit settles them."""
        self._published = claims = Claims(self.ledger(WRITTEN, CLAIM), paths)
        return export_files(self._record.destination, wanted, claims, lambda staked: self._commit(claims, staked))

    def commit(self, outcome: Outcome | None = None, **ledgers: Listing) -> Proposals:
        claims, self._published, written = self._published, None, self.ledger(WRITTEN, CLAIM)
        return self._commit(claims, claims.settled(written) if claims else written, outcome, **ledgers)

    def _commit(
        self, claims: Claims | None, written: Listing, outcome: Outcome | None = None, **ledgers: Listing
    ) -> Proposals:
        record, name, transaction = self._record, self.progress.producer, Transaction(self.head)
        if claims:
            record.update(claims.paths, written.get(claims.paths))
        progress = with_export(self.progress, record=(record.name, record.digest))
        yield Proposal(transaction, outcome, (), {name: progress}, {WRITTEN: written, **ledgers})
        self.head, self.progress = transaction.head, transaction.head.progress(name) or progress


def with_export(progress: Progress, **changes: Any) -> Progress:
    return replace(progress, export=replace(progress.export, **changes))
