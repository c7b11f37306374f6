"""Which paths, in every set, version, branch and tag, derive from one."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from media_assets.store import reach
from media_assets.store.documents import RECORDS, Branch, Progress, Segment, State
from media_assets.store.head import Repository
from media_assets.store.maintenance import field_names
from media_assets.store.maintenance.field_names import SHAPE, Use
from media_assets.store.maintenance.marks import FOREVER, Marks
from media_assets.store.media import items
from media_assets.store.rows import schema
from media_assets.store.rows.listing import SYSTEM
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import DELETED, KEY, collect, texts

_ORIGIN: Schema = {
    **dict.fromkeys((KEY, items.RID, "sha256", "derived_from", "derived_from_path"), pl.String()),
    DELETED: pl.Boolean(),
}


@dataclass(frozen=True)
class Erasure:
    """What a purge erases, and what it has to leave."""

    paths: dict[str, list[str]]
    """By set: the path itself and what derives from it."""
    emptied: list[str]
    """The sets that would be `untraced`, if they were to be erased whole."""
    untraced: list[str]
    """Sets that may still hold something made of it, since their transforms do not record what came from where."""
    exports: list[str]
    """Those that may have written it out. Their next build deletes what their sets no longer have."""
    outside: list[str]
    """Transforms that may have sent it to another system, and will not be told that it is gone."""
    copies: list[tuple[str, str]]
    """The set and path of other items with the same bytes, which keep those bytes in the store."""
    tags: list[str]
    """Those that lose something, and so no longer give what they gave."""


class Lineage:
    def __init__(
        self, repository: Repository, state: State, name: str, path: str, *, erase_untraced: bool = False
    ) -> None:
        self._repository, self._name, self._path, self._tags = repository, name, path, state.tags
        self.marks = Marks(repository, FOREVER, state.forgotten)
        self.marks.add(state)
        self._segments: dict[str, set[Segment]] = defaultdict(set)
        self._media: set[str] = set()
        for location, manifest in self.marks.manifests.items():
            self._segments[self.marks.names[location]].update(manifest.ledger.segments)
            if manifest.kind == "media_set":
                self._media.add(self.marks.names[location])
        self._inputs: dict[str, set[str]] = defaultdict(set)
        self._former_inputs: dict[str, set[str]] = defaultdict(set)
        self._per_item: set[str] = set()
        self._columns: dict[str, set[str]] = defaultdict(set)
        self._uses: dict[tuple[str, int, bool], tuple[Use, Use, set[str]]] = {}
        self.emptied: set[str] = set()
        self._looked_up: dict[str, set[str]] = defaultdict(set)
        self._tracks: dict[str, list[Progress]] = defaultdict(list)
        for branch in self.marks.pointers(state).values():
            for each, location in branch.sets.items():
                self._columns[each].update(schema.decode(self.marks.manifests[location].ledger.schema))
            for key, location in branch.progress.items():
                for track in reach.tracks(self.marks.progress[location]):
                    self._tracks[key] += [track] if track.producer else []
                    self._inputs[key].update(track.positions)
                    self._former_inputs[key].update(track.former_inputs)
                    self._looked_up[key].update(
                        mark.manifest_id for mark in track.items.lookups.values() if mark.manifest_id
                    )
                    if RECORDS in track.ledgers and not track.items.mixes_keys:
                        self._per_item.add(key)
        self.keys: dict[str, set[str]] = {name: {path}, **self._named_after()}
        while (further := self._step()) != self.keys:
            self.keys = further
        self._holders = {name for name, paths in self.keys.items() if paths}
        self.suspects = self._untraced()
        self.emptied = self.suspects if erase_untraced else set()
        self.empties_lookups = any(self._looked_up[key] for key in self.emptied)

    def read_by(self, key: str) -> set[str]:
        """The affected paths of a producer's inputs."""
        return {path for source in self._inputs[key] for path in self.keys.get(source, ())}

    def erased_names(self, name: str) -> set[str]:
        """The columns and fields of a table that no row which stays has, in any version."""
        staying, going, seen = self._use(name)
        declared_in_code = self._columns[name] - going.names  # no row has these at all
        keys = (m.ledger.key for at, m in self.marks.manifests.items() if self.marks.names[at] == name)
        return seen.difference(staying.names, declared_in_code, SYSTEM, *keys)

    def erasure(self) -> Erasure:
        found = {name: sorted(set(self._own_rows(name)[KEY])) for name in sorted(self.keys.keys() - self.emptied)}
        affected = self._holders | self.suspects
        readers = sorted(key for key in self._tracks if self._inputs[key] & affected)
        exports = [key for key in readers if any(track.export.destination for track in self._tracks[key])]
        outside = {
            track.producer
            for key in readers
            for track in self._tracks[key]
            if track.writes_outside or not track.outputs
        }
        same_bytes = pl.col("sha256").is_in(self._own_rows(self._name)["sha256"].drop_nulls().implode())
        copies = {
            (name, path)
            for name in self._media - self.emptied
            for path in self._rows(name, same_bytes)[KEY]
            if path not in self.keys.get(name, ())
        }
        return Erasure(
            {name: paths for name, paths in found.items() if paths},
            sorted(self.emptied),
            sorted(self.suspects - self.emptied),
            exports,
            sorted(outside - set(exports)),
            sorted(copies),
            [name for name, location in self._tags.items() if self._loses(self.marks.tags[location].pointers)],
        )

    def _loses(self, pointers: Branch) -> bool:
        def has_keys(name: str) -> bool:
            listing = self._repository.listing(self.marks.manifests[pointers.sets[name]].ledger)
            return not listing.get(pl.Series(list(self.keys[name]), dtype=pl.String)).is_empty()

        return bool(self.emptied & pointers.sets.keys()) or any(map(has_keys, self._holders & pointers.sets.keys()))

    def _untraced(self) -> set[str]:
        """The outputs of general transforms and lookups that read an affected set, and all that is made of those."""
        found: set[str] = set()
        while True:
            affected = self._holders | found
            clean = {m.id for at, m in self.marks.manifests.items() if self.marks.names[at] not in affected}
            further = {
                key
                for key, tracks in self._tracks.items()
                if key != self._name
                and any(track.outputs for track in tracks)
                and (
                    self._inputs[key] & (found if key in self._per_item else affected)
                    or self._former_inputs[key] & affected
                    or self._looked_up[key] - clean
                )
            }
            if further == found:
                return found
            found = further

    def _named_after(self) -> dict[str, set[str]]:
        """By set, the paths that per-item transforms name after this one, where no row still gives their origin."""
        sets = {self._name}
        while further := {key for key in self._per_item if self._inputs[key] & sets} - sets:
            sets |= further
        # It goes on with "." or "/". As a range, that lets Parquet skip the other rows.
        extends = pl.col(KEY).is_between(pl.lit(self._path + "."), pl.lit(self._path + "0"), closed="left")
        others = set(self._rows(self._name, extends)[KEY])
        found = {}
        for name in sets - {self._name}:
            readers = (track for key in sets if name in self._inputs[key] for track in self._tracks[key])
            segments = {each for track in readers for ledger in track.ledgers.values() for each in ledger.segments}
            where = extends | (pl.col(KEY) == self._path)
            rows = self._rows(name, where)
            explained = rows.filter(~pl.col(DELETED) | pl.col("derived_from_path").is_not_null())
            paths = {*rows[KEY], *self._scan(segments, where)[KEY]} - set(explained[KEY])
            if paths := {path for path in paths if not path.startswith(tuple(others))}:
                found[name] = paths
        return found

    def _step(self) -> dict[str, set[str]]:
        rids = pl.concat(self._own_rows(name)[items.RID] for name in self.keys).drop_nulls()
        further = {name: set(paths) for name, paths in self.keys.items()}
        for name in self._segments.keys() | self._per_item:
            read = texts(self.read_by(name))
            derived = pl.col("derived_from").is_in(rids.implode()) | pl.col("derived_from_path").is_in(read)
            paths = set(self._rows(name, derived if name in self._media else pl.col(KEY).is_in(read))[KEY])
            if paths or (name in self._per_item and self.read_by(name)):
                further.setdefault(name, set()).update(paths, self._echoes(name))
        return further

    def _echoes(self, name: str) -> set[str]:
        """The paths of other rows that passed on an erased field's name, which they read as a field with no value."""
        tables = (self._inputs[name] & self.keys.keys()) - self._media
        inherited = {each for table in tables for each in self.erased_names(table)} if name in self._per_item else set()
        if not inherited or name in self._media or name not in self.keys:
            return set()
        inherited -= self._use(name)[0].valued
        paths: set[str] = set()
        for records in self._records(name):
            shapes = [shape for shape in records[SHAPE].unique() if field_names.in_shapes([shape]) & inherited]
            paths.update(records.filter(pl.col(SHAPE).is_in(texts(shapes)))[KEY])
        return paths

    def _use(self, name: str) -> tuple[Use, Use, set[str]]:
        """By a table's rows that stay and by those that go, and every name that it has had."""
        keys, is_emptied = self.keys.get(name, set()), name in self.emptied
        if (moment := (name, len(keys), is_emptied)) not in self._uses:
            stays = ~pl.col(KEY).is_in(texts(keys)).fill_null(False) & pl.lit(not is_emptied)
            ledgers = {m.ledger.schema for at, m in self.marks.manifests.items() if self.marks.names[at] == name}
            staying, going = Use(), Use()
            seen = {each for columns in ledgers for each in field_names.declared(schema.decode(columns))}
            for segment in self._segments[name]:
                rows = self._repository.segments.read(segment.location)
                seen |= field_names.declared(rows.schema)
                staying.valued |= field_names.with_values(rows.filter(stays))
                going.valued |= field_names.with_values(rows.filter(~stays))
            for records in self._records(name):
                staying.shaped |= field_names.in_shapes(records.filter(stays)[SHAPE].unique())
                going.shaped |= field_names.in_shapes(records.filter(~stays)[SHAPE].unique())
            self._uses[moment] = staying, going, seen
        return self._uses[moment]

    def _records(self, name: str) -> Iterator[pl.DataFrame]:
        """The path and shape of each result of a per-item transform, on any branch."""
        ledgers = {track.ledgers[RECORDS] for track in self._tracks.get(name, ()) if RECORDS in track.ledgers}
        return (rows for ledger in ledgers for rows in reach.live_rows(self._repository, ledger, [KEY, SHAPE]))

    def _own_rows(self, name: str) -> pl.DataFrame:
        return self._rows(name, pl.col(KEY).is_in(texts(self.keys[name])))

    def _rows(self, name: str, where: pl.Expr) -> pl.DataFrame:
        """From every version, ended rows and tombstones included."""
        return self._scan(self._segments[name], where)

    def _scan(self, segments: set[Segment], where: pl.Expr) -> pl.DataFrame:
        scans = (self._repository.segments.scan(each.location, each.size, _ORIGIN) for each in segments)
        return pl.concat([pl.DataFrame(schema=_ORIGIN), *(collect(rows.filter(where)) for rows in scans)])
