"""Garbage collection, in three commits: propose what goes, make that final, and say that it has gone.

A commit that needs something proposed calls the collection off, which then starts again from a smaller proposal.
One that needs something final fails. So no interleaving, crash or clock can remove what a commit names.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain

import polars as pl
from msgspec.structs import replace

from media_assets.errors import ConflictError, InvalidInputError
from media_assets.store.blobs.writer import BlobWriter
from media_assets.store.documents import State, Sweep
from media_assets.store.head import Repository
from media_assets.store.maintenance import field_names
from media_assets.store.maintenance.garbage import NAMES, Garbage
from media_assets.store.maintenance.indexes import index_files, read_results, result_files, write_sorted
from media_assets.store.maintenance.marks import FOREVER
from media_assets.store.maintenance.spill import Spill
from media_assets.store.maintenance.survey import Survey
from media_assets.store.media import items
from media_assets.store.media.item import Blob
from media_assets.store.objects.storage import IN_FLIGHT
from media_assets.store.rows.indexes import BLOB_PLACES, BLOBS, bundled
from media_assets.store.rows.results import RESULTS
from media_assets.store.rows.segments import KEY, RESULT, texts

_ROUNDS, _DELETED_AT_ONCE = 50, 10_000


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
        garbage = Garbage(survey, state)
        if dry_run:
            return _summary(garbage)
        is_done = not (garbage.objects.height or garbage.changes_indexes or state.sweep or state.erased)
        if not is_done:
            proposed = _propose(repository, start, garbage)
            if proposed.number > state.number + 1:
                garbage = Garbage(survey, proposed, garbage)
            is_done = _confirm(repository, proposed, garbage, survey)
        state = finish_sweep(repository)
        if is_done:
            repository.log.empty(number for number, size in survey.entries.items() if size)
            return _summary(garbage)
    raise ConflictError(
        f"Writers to {repository.storage.root} kept needing what was about to be collected, so nothing was. "
        "Collect again later, or with a longer grace period."
    )


def finish_sweep(repository: Repository) -> State:
    """Delete what a collection has made final. Anyone may, any number of times."""
    state = repository.log.latest()
    if not (sweep := state.sweep) or not sweep.final:
        return state
    for part in repository.segments.unbundled([sweep.names]):
        for names in repository.segments.read(part.location).iter_slices(_DELETED_AT_ONCE):
            _delete(repository, names[KEY])
    own = index_files(repository, [sweep.names])
    state = repository.log.commit(lambda now: now.with_sweep(None) if now.sweep == sweep else now)
    _delete(repository, own)
    return state


def _delete(repository: Repository, locations: Iterable[str]) -> None:
    with ThreadPoolExecutor(IN_FLIGHT) as threads:
        list(threads.map(repository.storage.delete, locations))


def _propose(repository: Repository, start: State, garbage: Garbage) -> State:
    location = _write_list(repository, Spill(garbage.parts, NAMES).add_all(garbage.names()))

    def change(state: State) -> State:
        busy = state.sweep is not None and (state.sweep.final or state.sweep != start.sweep)
        if busy or (state.collections, state.oldest) != (start.collections, start.oldest):
            raise ConflictError(
                f"Another collection or purge is at work in {repository.storage.root}, so this one removed nothing. "
                "Collect again when it has ended."
            )
        return state.with_sweep(Sweep(location, settled={name: len(held) for name, held in state.indexes.items()}))

    return repository.log.commit(change)


def _confirm(repository: Repository, proposed: State, garbage: Garbage, survey: Survey) -> bool:
    """Swap in the repacked indexes and make the list final, unless the collection was called off."""
    sweep, parts = proposed.sweep, garbage.parts
    assert sweep is not None
    own = index_files(repository, [sweep.names])
    if repository.log.latest().sweep != sweep:
        _delete(repository, own)
        return False
    results = (_trim_results(repository, entries, garbage.trimmed) for entries in garbage.results)
    indexes = {
        BLOBS: garbage.places.add_all(_repack(repository, garbage.moving)),
        RESULTS: garbage.sorted_results.add_all(results),
    }
    rewritten = {name: bundled(repository.segments, write_sorted(repository, rows)) for name, rows in indexes.items()}
    replaced = own.union(*(index_files(repository, proposed.indexes.get(name, ())) for name in rewritten))
    going = Spill(parts, NAMES).add_all(chain(garbage.objects, [pl.DataFrame({KEY: list(replaced)})]))
    final = Sweep(_write_list(repository, going), final=True)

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
            oldest=survey.oldest,
            forgotten=survey.marks.ends(),
            erased=(),
        )

    try:
        repository.log.commit(change)
    except ConflictError:
        return False
    return True


def _repack(repository: Repository, moving: Spill) -> Iterator[pl.DataFrame]:
    writer = BlobWriter(repository.storage)
    for rows in moving:
        blobs = (Blob(*row) for row in rows.sort("location", "offset").select(KEY, "size", "location", "offset").rows())
        moved = (writer.add(repository.blobs.read(blob, blob.sha256), blob.sha256) for blob in blobs)
        yield pl.DataFrame([(blob.sha256, blob.location, blob.offset) for blob in moved], BLOB_PLACES, orient="row")
    writer.flush()


def _trim_results(repository: Repository, entries: pl.DataFrame, trimmed: set[str]) -> pl.DataFrame:
    locations, sizes = {}, {}
    for location, own in result_files(entries.filter(pl.col("location").is_in(texts(trimmed)))):
        if not (found := read_results(repository, location, own)):
            continue
        if not items.has_blobs((rows := found[0]).schema):  # the results that go may have had fields of their own
            shapes = own[field_names.SHAPE].unique()
            used = field_names.with_values(rows) | field_names.in_shapes(shapes) | {"path", RESULT}
            rows = field_names.dropped(rows, field_names.declared(rows.schema) - used)
        locations[location], sizes[location] = repository.segments.put(rows)
    if not locations:
        return entries
    old = pl.col("location")
    return entries.with_columns(old.replace(locations), size=old.replace_strict(sizes, default=pl.col("size")))


def _write_list(repository: Repository, names: Spill) -> str:
    segments = write_sorted(repository, names)
    return (segments[0] if len(segments) == 1 else repository.segments.bundle(segments)).location


def _summary(garbage: Garbage) -> Collection:
    counts = garbage.objects.height, garbage.freed, garbage.versions, garbage.dead.height, garbage.moving.height
    return Collection(*counts)


def _ago(name: str, count: float, unit: timedelta) -> datetime:
    if isinstance(count, bool) or not isinstance(count, int | float) or not count >= 0:
        raise InvalidInputError(f"{name} cannot be {count!r}. Use a number, 0 or more.")
    now = datetime.now(UTC)
    return now - min(count, (now - FOREVER) / unit) * unit
