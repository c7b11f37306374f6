"""Erasing a path for good: every version that mentions it is written again without it, and the old ones collected."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import polars as pl
from msgspec.structs import replace

from media_assets.errors import ConflictError, NotFoundError
from media_assets.store import reach
from media_assets.store.documents import FAILURES, RECORDS, Branch, Changes, Ledger, Manifest, Progress, Segment, State
from media_assets.store.head import Repository
from media_assets.store.maintenance import field_names
from media_assets.store.maintenance.collection import collect_garbage, finish_sweep
from media_assets.store.maintenance.indexes import LOOKUPS
from media_assets.store.maintenance.lineage import Erasure, Lineage
from media_assets.store.maintenance.marks import HASHES
from media_assets.store.maintenance.resuming import can_resume, error_without
from media_assets.store.objects.cache import DiskCache
from media_assets.store.objects.storage import new_id
from media_assets.store.rows import schema
from media_assets.store.rows.segments import KEY, describe, texts

_Edit = Callable[[pl.DataFrame], pl.DataFrame]


def purge(repository: Repository, name: str, path: str, *, erase_untraced: bool, dry_run: bool) -> Erasure:
    before = repository.log.latest()
    state = before if dry_run else finish_sweep(repository)
    lineage = Lineage(repository, state, name, path, erase_untraced=erase_untraced)
    erasure = lineage.erasure()
    if not erasure.paths and not (before.erased or before.sweep):  # else this may be finishing an interrupted purge
        raise NotFoundError(f"No kept version of {name!r} has the path {path!r}. Check the set's name and the path.")
    if not dry_run:
        if erasure.paths:
            _Rewrite(repository, lineage).commit(state)
        collect_garbage(repository, math.inf, 0, dry_run=False)
        DiskCache(repository.storage.root).clear()
        if Lineage(repository, repository.log.latest(), name, path).erasure().paths:
            raise ConflictError(f"A writer brought {path!r} back during the purge. Stop it, and purge again.")
    return erasure


class _Rewrite:
    def __init__(self, repository: Repository, lineage: Lineage) -> None:
        self._repository, self._lineage, self._marks = repository, lineage, lineage.marks
        self._segments: dict[Segment, tuple[Segment, ...]] = {}
        self._moved: dict[str, str] = {}
        self._tips: dict[str, str] = {}
        self._generations: dict[str, str] = defaultdict(new_id)
        self._hashes = {""}  # never empty, since it also says that a purge is unfinished
        if lineage.empties_lookups:
            self._hashes.add(LOOKUPS)

    def commit(self, seen: State) -> None:
        for location, manifest in sorted(self._marks.manifests.items(), key=lambda pair: pair[1].version):
            if (name := self._marks.names[location]) in self._lineage.emptied or name in self._lineage.keys:
                self._moved[location] = self._repository.save(self._manifest(name, manifest))
        branches = {name: self._branch(branch) for name, branch in seen.branches.items()}
        tags = {name: self._tag(location) for name, location in seen.tags.items()}

        def change(state: State) -> State:
            has_moved = (state.branches, state.tags, state.epoch) != (seen.branches, seen.tags, seen.epoch)
            if has_moved or (state.sweep and state.sweep.final):
                raise ConflictError("The store was written during the purge, which erased nothing. Purge again.")
            erased = tuple(sorted(self._hashes.union(state.erased)))
            return replace(state.with_sweep(None), branches=branches, tags=tags, oldest=state.number + 1, erased=erased)

        self._repository.log.commit(change)

    def _tag(self, location: str) -> str:
        tag = self._marks.tags[location]
        pointers = self._branch(tag.pointers)
        return location if pointers == tag.pointers else self._repository.save(replace(tag, pointers=pointers))

    def _branch(self, branch: Branch) -> Branch:
        return replace(
            branch,
            sets={name: self._tip(location) for name, location in branch.sets.items()},
            progress={
                key: self._progress(key, location, branch.sets.get(key)) for key, location in branch.progress.items()
            },
        )

    def _manifest(self, name: str, manifest: Manifest) -> Manifest:
        manifest = replace(manifest, parent=self._moved.get(manifest.parent or "", manifest.parent))
        names = self._lineage.erased_names(name) if manifest.kind == "table" else set()
        columns = schema.encode(field_names.without(schema.decode(manifest.ledger.schema), names))
        ledger = replace(manifest.ledger, schema=columns) if names else manifest.ledger
        if name in self._lineage.emptied:
            return replace(manifest, count=0, ledger=replace(ledger, segments=()))
        listing, keys = self._repository.listing(manifest.ledger), self._lineage.keys[name]
        shown = listing.get(pl.Series(sorted(keys), dtype=pl.String), newest=manifest.kind == "media_set")
        ledger = self._ledger(ledger, keys, partial(field_names.dropped, names=names))
        return replace(manifest, count=manifest.count - shown.height, ledger=ledger)

    def _tip(self, location: str) -> str:
        """One more version, which replaces: with no tombstone left, that is how readers learn of the change."""
        if location in self._moved and location not in self._tips:
            manifest = self._repository.load(self._moved[location], Manifest)
            self._tips[location] = self._repository.save(
                replace(
                    manifest,
                    id=new_id(),
                    version=manifest.version + 1,
                    generation=self._generations[manifest.generation],
                    parent=self._moved[location],
                    committed_at=datetime.now(UTC),
                    mode="replace",
                    producer=None,
                    writers=(None,),
                    changes=Changes(),
                )
            )
        return self._tips.get(location, location)

    def _progress(self, key: str, location: str, output: str | None) -> str:
        progress = self._marks.progress[location]
        rewritten = self._track(progress)
        affected = [self._lineage.keys[name] for name in progress.outputs if name in self._lineage.keys]
        if key in self._lineage.emptied:
            rewritten = replace(rewritten, ledgers={}, staged=None)
        elif affected:
            keys = self._lineage.read_by(key).union(*affected)
            error = error_without(self._lineage.read_by(key))
            edits: dict[str, _Edit] = {FAILURES: lambda failures: failures.with_columns(error)}
            ledgers = {name: self._ledger(ledger, keys, edits.get(name)) for name, ledger in progress.ledgers.items()}
            rewritten = replace(rewritten, ledgers=ledgers)
        if progress.items.shapes and (affected or key in self._lineage.emptied):
            records, shapes = rewritten.ledgers.get(RECORDS), Counter[str]()
            for rows in reach.live_rows(self._repository, records, [field_names.SHAPE]) if records else ():
                shapes.update(dict(rows.to_series().value_counts().rows()))
            rewritten = replace(rewritten, items=replace(progress.items, shapes=dict(shapes)))
        if affected or self._lineage.read_by(key):
            rewritten = replace(rewritten, staged=None)
        if progress.export.destination and {*self._lineage.keys, *self._lineage.emptied} & {*progress.positions}:
            rewritten = replace(rewritten, export=replace(progress.export, checks_all=True))  # it cannot see what went
        if output and output in self._moved:
            manifest = self._marks.manifests[output]
            if can_resume(self._repository, self._lineage, progress, rewritten, manifest):
                rewritten = self._resumed(key, rewritten, output)
        return location if rewritten == progress else self._repository.save(rewritten)

    def _resumed(self, name: str, progress: Progress, output: str) -> Progress:
        """As if it had read and written the versions that replace. Their rows have the numbers that they had."""
        positions = {
            source: replace(at, generation=self._generations[at.generation]) if source in self._lineage.keys else at
            for source, at in progress.positions.items()
        }
        written = self._repository.load(self._tip(output), Manifest)
        return replace(progress, positions=positions, outputs={name: written.id})

    def _track(self, progress: Progress) -> Progress:
        positions = {
            name: replace(at, manifest=self._moved.get(at.manifest, at.manifest))
            for name, at in progress.positions.items()
        }
        return replace(progress, positions=positions, staged=progress.staged and self._track(progress.staged))

    def _ledger(self, ledger: Ledger, keys: set[str], edit: _Edit | None) -> Ledger:
        segments = (new for old in ledger.segments for new in self._segment(old, keys, edit))
        return replace(ledger, segments=tuple(segments))

    def _segment(self, segment: Segment, keys: set[str], edit: _Edit | None) -> tuple[Segment, ...]:
        if segment not in self._segments:
            rows = self._repository.segments.read(segment.location)
            erased = pl.col(KEY).is_in(texts(keys)).fill_null(False)
            for column in (column for column in HASHES if rows.schema.get(column) == pl.String):
                self._hashes.update(rows.filter(erased)[column].drop_nulls())
            kept = edit(rows.filter(~erased)) if edit else rows.filter(~erased)
            if kept.schema == rows.schema and kept.equals(rows):
                self._segments[segment] = (segment,)
            else:
                self._segments[segment] = (describe(kept, *self._repository.segments.put(kept)),) if kept.height else ()
        return self._segments[segment]
