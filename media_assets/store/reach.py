"""What manifests and progress documents refer to."""

from collections.abc import Iterator, Sequence

import polars as pl

from media_assets.store.documents import Ledger, Manifest, Progress
from media_assets.store.head import Repository
from media_assets.store.media import items
from media_assets.store.rows import schema
from media_assets.store.rows.segments import FULL_ROWS, collect

Read = set[tuple[str, ...]]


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


def blobs(
    repository: Repository, document: Manifest | Progress, parent: Manifest | None = None, read: Read | None = None
) -> Iterator[pl.DataFrame]:
    """The blobs of a document's live items, less some that `parent` has too."""
    start = 0
    if isinstance(document, Manifest) and parent and parent.generation == document.generation:
        start = parent.ledger.stop
    for ledger in ledgers(document):
        if items.has_blobs(schema.decode(ledger.schema)):
            yield from live_rows(repository, ledger, list(items.BLOB), start, read)


def live_rows(
    repository: Repository, ledger: Ledger, columns: Sequence[str], start: int = 0, read: Read | None = None
) -> Iterator[pl.DataFrame]:
    """A part at a time. Ledgers share most of their segments, so those that are noted in `read` are skipped."""
    listing, read = repository.listing(ledger), set() if read is None else read
    for at, segment in enumerate(ledger.segments):
        if segment.stop > (first := max(start, segment.start)):
            part = (segment.location, *(each.location for each in ledger.segments[at + 1 :] if each.clears))
            if part not in read:
                read.update([part] if first == segment.start else ())
                for row in range(first, segment.stop, FULL_ROWS):
                    yield collect(listing.live(start=row, stop=min(row + FULL_ROWS, segment.stop)).select(columns))
