"""What manifests and progress documents refer to."""

from collections.abc import Iterator

import polars as pl

from media_assets.store.documents import Ledger, Manifest, Progress
from media_assets.store.head import Repository
from media_assets.store.media import items
from media_assets.store.rows import schema
from media_assets.store.rows.segments import collect


def tracks(progress: Progress | None) -> Iterator[Progress]:
    while progress:
        yield progress
        progress = progress.staged


def ledgers(document: Manifest | Progress | None) -> list[Ledger]:
    if isinstance(document, Manifest):
        return [document.ledger]
    return [ledger for track in tracks(document) for ledger in track.ledgers.values()]


def segments(document: Manifest | Progress | None) -> set[str]:
    return {segment.location for ledger in ledgers(document) for segment in ledger.segments}


def pinned(progress: Progress | None) -> set[tuple[str, str]]:
    """The name and manifest of each input that was read from the store."""
    return {(name, at.manifest) for track in tracks(progress) for name, at in track.positions.items() if at.manifest}


def blobs(repository: Repository, document: Manifest | Progress, parent: Manifest | None = None) -> pl.DataFrame:
    """The blobs of a document's live items, less some that `parent` has too."""
    start = 0
    if isinstance(document, Manifest) and parent and parent.generation == document.generation:
        start = parent.ledger.stop
    listed = [ledger for ledger in ledgers(document) if items.has_blobs(schema.decode(ledger.schema))]
    parts = [collect(repository.listing(ledger).live(start=start).select(*items.BLOB)) for ledger in listed]
    return pl.concat([pl.DataFrame(schema=items.BLOB), *parts])
