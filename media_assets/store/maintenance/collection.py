"""Garbage collection, in three commits: propose what goes, make that final, and say that it has gone.

A commit that needs something proposed calls the collection off, which then starts again from a smaller proposal.
One that needs something final fails. So no interleaving, crash or clock can remove what a commit names.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl
from msgspec.structs import replace

from media_assets.errors import ConflictError, InvalidInputError
from media_assets.store.blobs.writer import BlobWriter
from media_assets.store.documents import Segment, State, Sweep
from media_assets.store.head import Repository
from media_assets.store.maintenance import field_names
from media_assets.store.maintenance.indexes import NUMBER, RESULTS, result_files, write_index
from media_assets.store.maintenance.marks import FOREVER
from media_assets.store.maintenance.survey import Garbage, Survey
from media_assets.store.media import items
from media_assets.store.media.item import Blob
from media_assets.store.objects.storage import IN_FLIGHT
from media_assets.store.rows.indexes import BLOB_PLACES, BLOBS
from media_assets.store.rows.segments import KEY

_ROUNDS = 50


@dataclass(frozen=True)
class Collection:
    """What a garbage collection removed, or in a dry run would remove."""

    objects_removed: int = 0
    bytes_freed: int = 0
    versions_removed: int = 0
    blobs_removed: int = 0
    blobs_repacked: int = 0


def collect_garbage(repository: Repository, keep_days: float, grace_hours: float, *, dry_run: bool) -> Collection:
    keep, grace = _ago("keep_days", keep_days, timedelta(days=1)), _ago("grace_hours", grace_hours, timedelta(hours=1))
    start = repository.log.latest() if dry_run else finish_sweep(repository)
    if not start.number:
        return Collection()
    if start.erased:  # finishing a purge: what a crashed writer left may hold the same bytes
        grace = datetime.now(UTC)
    if not dry_run:
        repository.storage.drop_unfinished("blobs", grace)
    survey, state = Survey(repository, start, keep, grace), start
    for _ in range(_ROUNDS):
        garbage = survey.garbage(state)
        if dry_run or not (garbage.objects or garbage.changes_indexes or state.sweep or state.erased):
            return _summary(garbage)
        proposed = _propose(repository, start, garbage)
        if proposed.number > state.number + 1:
            garbage = survey.garbage(proposed, garbage.names)
        if _confirm(repository, proposed, garbage, survey.oldest):
            finish_sweep(repository)
            return _summary(garbage)
        state = repository.log.latest()
    raise ConflictError(
        f"Writers to {repository.storage.root} kept needing what was about to be collected, so nothing was. "
        "Collect again later, or with a longer grace period."
    )


def finish_sweep(repository: Repository) -> State:
    """Delete what a collection has made final. Anyone may, any number of times."""
    state = repository.log.latest()
    if not (sweep := state.sweep) or not sweep.final:
        return state
    with ThreadPoolExecutor(IN_FLIGHT) as threads:
        list(threads.map(repository.storage.delete, repository.segments.read(sweep.location)[KEY]))
    state = repository.log.commit(lambda now: now.with_sweep(None) if now.sweep == sweep else now)
    repository.storage.delete(sweep.location)
    return state


def _propose(repository: Repository, start: State, garbage: Garbage) -> State:
    location = _write_list(repository, garbage.names)

    def change(state: State) -> State:
        busy = state.sweep is not None and (state.sweep.final or state.sweep != start.sweep)
        if busy or (state.collections, state.oldest) != (start.collections, start.oldest):
            raise ConflictError(
                f"Another collection or purge is at work in {repository.storage.root}, so this one removed nothing. "
                "Collect again when it has ended."
            )
        return state.with_sweep(Sweep(location, settled={name: len(held) for name, held in state.indexes.items()}))

    return repository.log.commit(change)


def _confirm(repository: Repository, proposed: State, garbage: Garbage, oldest: int) -> bool:
    """Swap in the repacked indexes and make the list final, unless the collection was called off."""
    sweep = proposed.sweep
    assert sweep is not None
    if repository.log.latest().sweep != sweep:
        repository.storage.delete(sweep.location)
        return False
    rewritten: dict[str, tuple[Segment, ...]] = {
        BLOBS: write_index(repository, pl.concat([garbage.places, _repack(repository, garbage.moving)])),
        RESULTS: write_index(repository, _trim_results(repository, garbage)),
    }
    replaced = {segment.location for name in rewritten for segment in proposed.indexes.get(name, ())}
    final = Sweep(_write_list(repository, garbage.objects | replaced | {sweep.location}), final=True)

    def change(state: State) -> State:
        if state.sweep != sweep:
            raise ConflictError
        indexes = {
            name: (*segments, *state.indexes.get(name, ())[sweep.settled.get(name, 0) :])
            for name, segments in rewritten.items()
        }
        return replace(
            state.with_sweep(final),
            indexes=state.indexes | indexes,
            collections=state.collections + 1,
            oldest=oldest,
            forgotten=garbage.forgotten,
            erased=(),
        )

    try:
        repository.log.commit(change)
    except ConflictError:
        return False
    return True


def _repack(repository: Repository, moving: pl.DataFrame) -> pl.DataFrame:
    writer = BlobWriter(repository.storage)
    blobs = (Blob(*row) for row in moving.select(KEY, "size", "location", "offset").iter_rows())
    moved = [writer.add(repository.blobs.read(blob, blob.sha256), blob.sha256) for blob in blobs]
    writer.flush()
    return pl.DataFrame([(blob.sha256, blob.location, blob.offset) for blob in moved], BLOB_PLACES, orient="row")


def _trim_results(repository: Repository, garbage: Garbage) -> pl.DataFrame:
    locations, sizes = {}, {}
    for location, wanted in result_files(garbage.results):
        if location in garbage.objects:
            rows = repository.segments.read(location).filter(wanted)
            if not items.has_blobs(rows.schema):  # the results that go may have had columns and fields of their own
                shapes = garbage.results.filter(location=location)[field_names.SHAPE].unique()
                used = field_names.with_values(rows) | field_names.in_shapes(shapes) | {"path", NUMBER}
                rows = field_names.dropped(rows, field_names.declared(rows.schema) - used)
            locations[location], sizes[location] = repository.segments.put(rows)
    if not locations:
        return garbage.results
    old = pl.col("location")
    return garbage.results.with_columns(old.replace(locations), size=old.replace_strict(sizes, default=pl.col("size")))


def _write_list(repository: Repository, names: set[str]) -> str:
    return repository.segments.put(pl.DataFrame({KEY: sorted(names)}, {KEY: pl.String}))[0]


def _summary(garbage: Garbage) -> Collection:
    versions = sum(location.startswith("manifests/") for location in garbage.objects)
    return Collection(len(garbage.objects), garbage.freed, versions, len(garbage.dead), garbage.moving.height)


def _ago(name: str, count: float, unit: timedelta) -> datetime:
    if isinstance(count, bool) or not isinstance(count, int | float) or not count >= 0:
        raise InvalidInputError(f"{name} cannot be {count!r}. Use a number, 0 or more.")
    now = datetime.now(UTC)
    return now - min(count, (now - FOREVER) / unit) * unit
