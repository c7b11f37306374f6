"""Where an item or row came from, what was made of it, and what happened to its path."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

import polars as pl

from media_assets.errors import NotFoundError
from media_assets.store import difference
from media_assets.store.documents import MEMBERS, RECORDS, Manifest, Progress
from media_assets.store.head import Head
from media_assets.store.rows.segments import KEY, collect

_SHOWN = 50
_FROM = "derived_from_path"


@dataclass(frozen=True)
class Step:
    """A path in a set, and the commit that last changed it. With no `path`, it is the whole set.

    `omitted` counts the inputs or derived steps beyond those that are listed.
    """

    set: str
    path: str | None
    exists: bool = True
    version: int | None = None
    committed_at: datetime | None = None
    producer: str | None = None
    code_version: str | None = None
    run_id: str | None = None
    git_commit: str | None = None
    source: str | None = None
    """The folder or manifest that it was read from."""
    error: str | None = None
    inputs: list["Step"] = field(default_factory=list)
    lookups: list["Step"] = field(default_factory=list)
    derived: list["Step"] = field(default_factory=list)
    omitted: int = 0


@dataclass(frozen=True)
class Event:
    version: int
    committed_at: datetime
    change: str
    producer: str | None


@dataclass(frozen=True)
class Why:
    """`history` is oldest first."""

    origin: Step
    derived: list[Step]
    history: list[Event]


def why(head: Head, name: str, path: str) -> Why:
    tracer = _Tracer(head)
    manifest = head.manifest(name) or head.require(name, "media_set")
    events = [Event(m.version, m.committed_at, change, m.producer) for m, change in tracer.changes(manifest, path)]
    origin = tracer.origin(name, manifest, path, frozenset())
    if not (events or origin.exists or origin.error):
        raise NotFoundError(f"No kept version of {name!r} has {path!r}. `media-assets ls {name}` lists what it has.")
    return Why(origin, tracer.derived(origin, frozenset()).derived, events[::-1])


class _Tracer:
    """`on_the_way` are the sets between here and where the question was asked, since projects may feed each other."""

    def __init__(self, head: Head) -> None:
        self._head, self._listing = head, head.repository.listing

    def changes(self, manifest: Manifest, path: str) -> Iterator[tuple[Manifest, str]]:
        """The kept commits that changed a path, newest first."""
        keys, versions = pl.Series([path]), self._head.ancestry(manifest)
        later: Manifest | None = next(versions)
        while later:
            earlier, new = next(versions, None), self._listing(later.ledger)
            old = self._listing(earlier.ledger) if earlier and earlier.kind == later.kind else new.emptied()
            if new.may_have(keys, old.stop) if earlier and earlier.generation == later.generation else True:
                yield from ((later, each) for each in difference.changed_keys(later.kind, old, new, keys)["change"])
            later = earlier

    def step(self, name: str, manifest: Manifest, path: str | None) -> Step:
        exists = path is None or not self._rows(manifest, path).is_empty()
        errors = self._head.failures(name).filter(pl.col("path") == pl.lit(path, pl.String))["error"]
        step = Step(name, path, exists, error=next(iter(errors), None))
        if not exists:
            return step
        made = manifest if path is None else next((m for m, _ in self.changes(manifest, path)), manifest)
        progress, by = self._head.progress_behind(name), made.provenance
        return replace(
            step,
            version=made.version,
            committed_at=made.committed_at,
            producer=made.producer,
            code_version=by.code_version,
            run_id=by.run_id,
            git_commit=by.git_commit,
            source=(progress.source.place or None) if progress and made.producer else None,
        )

    def origin(self, name: str, manifest: Manifest, path: str | None, on_the_way: frozenset[str]) -> Step:
        step, progress = self.step(name, manifest, path), self._head.progress_behind(name)
        if progress is None or name in on_the_way or not (step.producer or step.error):
            return step
        read, looks = self._read(progress, manifest, path), self._looks(progress, manifest, path)
        inputs = [self._earlier(progress, each, key, on_the_way | {name}) for each, key in read[:_SHOWN]]
        lookups = [step for look in looks[:_SHOWN] for step in self._found(progress, *look, on_the_way | {name})]
        return replace(step, inputs=inputs, lookups=lookups, omitted=len(read[_SHOWN:]) + len(looks[_SHOWN:]))

    def derived(self, step: Step, on_the_way: frozenset[str]) -> Step:
        found = [
            (name, path)
            for name in sorted({*self._head.readable(), *self._head.pointers.progress} - on_the_way - {step.set})
            if (progress := self._head.progress_behind(name))
            for path in self._made_of(name, progress, step)
        ]
        steps = [
            self.step(name, manifest, path) if (manifest := self._head.manifest(name)) else Step(name, path)
            for name, path in found[:_SHOWN]
        ]
        further = [self.derived(each, on_the_way | {step.set}) for each in steps if each.exists or each.error]
        return replace(step, derived=further, omitted=len(found[_SHOWN:]))

    def _earlier(self, progress: Progress, name: str, path: str | None, on_the_way: frozenset[str]) -> Step:
        """An input as it was last read, which no collection removes."""
        if not (location := progress.positions[name].manifest):
            return Step(name, path)
        return self.origin(name, self._head.repository.load(location, Manifest), path, on_the_way)

    def _found(self, progress: Progress, alias: str, text: str | None, on_the_way: frozenset[str]) -> list[Step]:
        """What a lookup gave, in the version that was looked in if that is still kept."""
        name, column = progress.items.looks_in.get(alias, alias), progress.items.looks_by.get(alias)
        if (newest := self._head.manifest(name)) is None:
            return [Step(name, text)]
        seen = progress.items.lookups[alias].manifest_id
        manifest, paths = next((each for each in self._head.ancestry(newest) if each.id == seen), newest), [text]
        if column and text is not None and column in (listing := self._listing(manifest.ledger)).columns:
            rows = listing.live().filter(pl.selectors.by_name(column).cast(pl.String) == text)
            paths = collect(rows.select(KEY).unique().sort(KEY).head(_SHOWN))[KEY].to_list() or [None]
        return [self.origin(name, manifest, path, on_the_way) for path in paths]

    def _read(self, progress: Progress, manifest: Manifest, path: str | None) -> list[tuple[str, str | None]]:
        key = self._input_key(manifest, path)
        if key is None:
            return [(name, None) for name in progress.positions]
        if MEMBERS in progress.ledgers:
            groups = self._listing(progress.ledgers[MEMBERS]).get(pl.Series([key]))[MEMBERS]
            return [(name, member) for name in progress.positions for members in groups for member in members]
        is_copy = manifest.kind == "media_set" and not self._rows(manifest, path or "")[_FROM].has_nulls()
        return [
            (name, key if RECORDS in progress.ledgers or (is_copy and self._has(at.manifest, key)) else None)
            for name, at in progress.positions.items()
        ]

    def _looks(self, progress: Progress, manifest: Manifest, path: str | None) -> list[tuple[str, str | None]]:
        if (key := self._input_key(manifest, path)) is None:
            return [(alias, None) for alias in progress.items.looks_in]
        return list(dict.fromkeys(look for _, look in self._traces(progress, pl.Series([key]))))

    def _traces(self, progress: Progress, keys: pl.Series | None, among: str = "") -> list[tuple[str, tuple[str, str]]]:
        """Each input's key with a lookup and key that its call looked up."""
        if not progress.items.lookups:
            return []
        records = self._listing(progress.ledgers[RECORDS]).live(keys).select(KEY, "lookups")
        traces = collect(records.filter(pl.col("lookups").str.contains(among, literal=True)).sort(KEY)).rows()
        return [(key, (alias, text)) for key, trace in traces for alias, text, _ in json.loads(trace)]

    def _made_of(self, name: str, progress: Progress, step: Step) -> list[str | None]:
        is_read, is_looked_in = step.set in progress.positions, step.set in progress.items.looks_in.values()
        manifest, path = self._head.manifest(name), step.path
        if not (is_read or is_looked_in):
            return []
        if path is None or manifest is None:
            return [path if progress.export.destination else None]
        if RECORDS not in progress.ledgers:
            rows = self._listing(manifest.ledger).live(newest=True)
            copies = rows.filter(pl.col(_FROM) == path) if manifest.kind == "media_set" else rows.head(0)
            return sorted(collect(copies.select(KEY))[KEY]) or [None]
        looks = self._ways_to(progress, step.set, path)
        keys = [key for way in looks for key, look in self._traces(progress, None, json.dumps(way[1])) if look == way]
        if is_read and MEMBERS in progress.ledgers:
            groups = self._listing(progress.ledgers[MEMBERS]).live().filter(pl.col(MEMBERS).list.contains(path))
            keys.extend(collect(groups.select(KEY))[KEY])
        elif is_read:
            keys.append(path)
        records = self._listing(progress.ledgers[RECORDS]).get(pl.Series(keys, dtype=pl.String))
        made = (
            records["outputs"].explode(empty_as_null=False).drop_nulls()
            if manifest.kind == "media_set"
            else records[KEY]
        )
        return sorted({*made, *self._head.failures(name).filter(pl.col("path").is_in(keys))["path"]})

    def _ways_to(self, progress: Progress, name: str, path: str) -> set[tuple[str, str]]:
        """Each lookup and key that gives a path of a set."""
        columns = {
            each: progress.items.looks_by.get(each) for each, of in progress.items.looks_in.items() if of == name
        }
        rows = self._head.listing(name).get(pl.Series([path])) if any(columns.values()) else pl.DataFrame()
        return {
            (alias, text)
            for alias, column in columns.items()
            for text in (rows.get_column(column).cast(pl.String) if column in rows.columns else [path])
        }

    def _input_key(self, manifest: Manifest, path: str | None) -> str | None:
        rows = self._rows(manifest, path) if path is not None and manifest.kind == "media_set" else None
        return path if rows is None or rows.is_empty() else rows[_FROM][0]

    def _has(self, location: str, path: str) -> bool:
        return bool(location) and not self._rows(self._head.repository.load(location, Manifest), path).is_empty()

    def _rows(self, manifest: Manifest, path: str) -> pl.DataFrame:
        return self._listing(manifest.ledger).get(pl.Series([path]), newest=True)
