"""Which paths, in every set, version and branch, derive from one."""

from collections import defaultdict
from dataclasses import dataclass

import polars as pl

from media_assets.store import items, reach
from media_assets.store.documents import Segment, State
from media_assets.store.head import Repository
from media_assets.store.maintenance.marks import FOREVER, Marks
from media_assets.store.schema import Schema
from media_assets.store.segments import KEY, collect, texts

_ORIGIN: Schema = dict.fromkeys((KEY, items.RID, "sha256", "derived_from", "derived_from_path"), pl.String())
_RECORDS = "records"  # the ledger that marks a per-item transform
_LOOKUPS = "lookups"  # its note of the sets that it looks things up in, each starting with a manifest's id


@dataclass(frozen=True)
class Erasure:
    """What a purge erases, and what it has to leave."""

    paths: dict[str, list[str]]
    """By set: the path itself and what derives from it."""
    untraced: list[str]
    """Transforms and exports that read it and do not record what they made of it."""
    copies: list[tuple[str, str]]
    """The set and path of other items with the same bytes, which keep those bytes in the store."""


class Lineage:
    def __init__(self, repository: Repository, state: State, name: str, path: str) -> None:
        self._repository, self._name, self._path = repository, name, path
        self.marks = Marks(repository, FOREVER, state.forgotten)
        self.marks.add(state)
        self._segments: dict[str, set[Segment]] = defaultdict(set)
        self._media: set[str] = set()
        for location, manifest in self.marks.manifests.items():
            self._segments[self.marks.names[location]].update(manifest.ledger.segments)
            if manifest.kind == "media_set":
                self._media.add(self.marks.names[location])
        self._inputs: dict[str, set[str]] = defaultdict(set)
        self._per_item: set[str] = set()
        self._looked_up: dict[str, set[str]] = defaultdict(set)
        for branch in state.branches.values():
            for key, location in branch.progress.items():
                for track in reach.tracks(self.marks.progress[location]):
                    self._inputs[key].update(track.positions)
                    self._looked_up[key].update(mark[0] for mark in track.notes.get(_LOOKUPS, {}).values())
                    if _RECORDS in track.ledgers:
                        self._per_item.add(key)
        self.keys: dict[str, set[str]] = {name: {path}}
        while (further := self._step()) != self.keys:
            self.keys = further

    def read_by(self, key: str) -> set[str]:
        """The affected paths of a producer's inputs."""
        return {path for source in self._inputs[key] for path in self.keys.get(source, ())}

    def erasure(self) -> Erasure:
        found = {name: sorted(set(self._own_rows(name)[KEY])) for name in sorted(self.keys)}
        readers = {key for key in self._inputs if key not in self._per_item and self.read_by(key)}
        unaffected = {m.id for at, m in self.marks.manifests.items() if self.marks.names[at] not in self.keys}
        untraced = sorted(readers | {key for key, versions in self._looked_up.items() if versions - unaffected})
        same_bytes = pl.col("sha256").is_in(self._own_rows(self._name)["sha256"].drop_nulls().implode())
        copies = {
            (name, path)
            for name in self._media
            for path in self._rows(name, same_bytes)[KEY]
            if path not in self.keys.get(name, ())
        }
        return Erasure({name: paths for name, paths in found.items() if paths}, untraced, sorted(copies))

    def _step(self) -> dict[str, set[str]]:
        rids = pl.concat(self._own_rows(name)[items.RID] for name in self.keys).drop_nulls()
        further = {name: set(paths) for name, paths in self.keys.items()}
        for name in self._segments.keys() | self._per_item:
            read = texts(self.read_by(name))
            derived = pl.col("derived_from").is_in(rids.implode()) | pl.col("derived_from_path").is_in(read)
            paths = set(self._rows(name, derived if name in self._media else pl.col(KEY).is_in(read))[KEY])
            if paths or (name in self._per_item and self.read_by(name)):
                further.setdefault(name, set()).update(paths)
        return further

    def _own_rows(self, name: str) -> pl.DataFrame:
        return self._rows(name, pl.col(KEY).is_in(texts(self.keys[name])))

    def _rows(self, name: str, where: pl.Expr) -> pl.DataFrame:
        """From every version, ended rows and tombstones included."""
        scans = (self._repository.segments.scan(each.location, each.size, _ORIGIN) for each in self._segments[name])
        return pl.concat([pl.DataFrame(schema=_ORIGIN), *(collect(rows.filter(where)) for rows in scans)])
