"""A commit's side of garbage collection: it may name nothing that has gone or is about to."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import polars as pl

from media_assets.errors import CollectedError, StoreError
from media_assets.store import reach
from media_assets.store.documents import Manifest, Progress
from media_assets.store.head import Head
from media_assets.store.objects.storage import IN_FLIGHT
from media_assets.store.rows.indexes import BLOB_PLACES, BLOBS, rows_in
from media_assets.store.rows.keys import Keys
from media_assets.store.rows.segments import KEY


@dataclass(frozen=True)
class Offer:
    """What a commit brings: the objects that it wrote, its documents, the blobs it adopted, and those it packed."""

    written: Collection[str]
    manifests: Mapping[str, Manifest]
    progress: Mapping[str, Progress]
    adopted: Sequence[pl.Series]
    packed: pl.Series


def calls_off_collection(head: Head, offer: Offer) -> bool:
    """Whether the offer needs something that is only proposed for removal. If it is too late for that, this raises."""
    state, repository = head.state, head.repository
    if not repository.log.has_met_collection(state):
        return False
    objects = _objects(head, offer)
    doomed = _is_condemned(head, pl.Series(objects, dtype=pl.String))
    with ThreadPoolExecutor(IN_FLIGHT) as threads:
        present = list(threads.map(repository.storage.exists, objects))
    if not all(present) or (doomed and state.sweep and state.sweep.final):
        raise collected(head)
    shared = _shared_blobs(head, offer)
    if head.look_up(BLOBS, shared, BLOB_PLACES)[KEY].n_unique() < shared.len():
        raise collected(head)
    return doomed or _is_condemned(head, shared)


def collected(head: Head) -> CollectedError:
    return CollectedError(
        f"Garbage collection in {head.repository.storage.root} removed something that this write needed, so nothing "
        "was committed. Write again. To spare long writes, collect with a longer grace period."
    )


def _objects(head: Head, offer: Offer) -> list[str]:
    needed, current = set(offer.written), set(head.readable().values())
    for name, manifest in offer.manifests.items():
        needed |= (reach.segments(manifest) - reach.segments(head.manifest(name))) | {manifest.parent or ""}
    for key, progress in offer.progress.items():
        needed |= reach.segments(progress) - reach.segments(head.progress(key))
        needed |= {location for _, location in reach.pinned(progress)}
    return sorted(needed - current - {""})


def _shared_blobs(head: Head, offer: Offer) -> pl.Series:
    """Those that the offer counts on the store to hold."""
    repository = head.repository
    listed = [rows for progress in offer.progress.values() for rows in reach.blobs(repository, progress)]
    for manifest in offer.manifests.values():
        parent = repository.load(manifest.parent, Manifest) if manifest.parent else None
        listed += reach.blobs(repository, manifest, parent)
    stored = [rows.filter(pl.col("url").is_null())["sha256"] for rows in listed]
    hashes = pl.concat([offer.packed.clear(), *stored, *offer.adopted]).unique()
    return hashes.to_frame(KEY).filter(~Keys(offer.packed).filter)[KEY]


def _is_condemned(head: Head, names: pl.Series) -> bool:
    try:
        if sweep := head.state.sweep:
            return not rows_in(head.repository.segments, [sweep.names], Keys(names), {KEY: pl.String()}, 1).is_empty()
    except (CollectedError, StoreError):
        if head.refreshed().state.sweep == head.state.sweep:
            raise  # otherwise the log has moved on, and the commit will be put to it again
    return False
