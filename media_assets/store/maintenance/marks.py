"""Everything that some states of the store need."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime

import polars as pl

from media_assets.store import reach
from media_assets.store.documents import READ, Branch, Manifest, Progress, State, Tag
from media_assets.store.head import Repository
from media_assets.store.media import items
from media_assets.store.rows import schema
from media_assets.store.rows.forks import require_polars
from media_assets.store.rows.segments import collect

HASHES = ("sha256", READ)
"""The columns that name what kept results were made of."""
FOREVER = datetime(1970, 1, 1, tzinfo=UTC)
_MERGE_EVERY = 256


class Marks:
    """A set's older versions are followed back to the one that was its newest at `since`.

    Each read happens inside `guard`, which may swallow its error.
    """

    def __init__(
        self,
        repository: Repository,
        since: datetime,
        forgotten: tuple[str, ...],
        guard: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        require_polars()
        self._repository, self._since, self._forgotten, self._guard = repository, since, set(forgotten), guard
        self.manifests: dict[str, Manifest] = {}
        self.names: dict[str, str] = {}
        self.progress: dict[str, Progress] = {}
        self.tags: dict[str, Tag] = {}
        self._followed: set[str] = set()
        self._read: set[str] = set()
        self._blobs = pl.DataFrame(schema=items.BLOB)

    def add(self, state: State) -> None:
        for location in set(state.tags.values()).difference(self.tags):
            with self._guard():
                self.tags[location] = self._repository.load_tag(location)
        for branch in self.pointers(state).values():
            for name, location in branch.sets.items():
                with self._guard():
                    self._follow(name, location)
            for location in branch.progress.values():
                if location not in self.progress:
                    with self._guard():
                        self.progress[location] = self._repository.load(location, Progress)
                        for name, manifest in reach.pinned(self.progress[location]):
                            self._manifest(name, manifest)

    def pointers(self, state: State) -> dict[str, Branch]:
        """Of each branch, and of each tag as `tag NAME`, in a state that was added."""
        tags = {f"tag {name}": self.tags[at].pointers for name, at in state.tags.items() if at in self.tags}
        return state.branches | tags

    @property
    def documents(self) -> dict[str, Manifest | Progress]:
        return {**self.manifests, **self.progress}

    def objects(self) -> set[str]:
        return set(self.documents).union(self.tags, *map(reach.segments, self.documents.values()))

    def blobs(self) -> pl.DataFrame:
        """Those of all live items, stored or referenced."""
        parts = [self._blobs]
        for location, document in self.documents.items():
            if location not in self._read:
                self._read.add(location)
                parent = self.manifests.get(document.parent or "") if isinstance(document, Manifest) else None
                with self._guard():
                    parts.append(reach.blobs(self._repository, document, parent))
            if len(parts) > _MERGE_EVERY:
                parts = [_distinct(parts)]
        self._blobs = _distinct(parts)
        return self._blobs

    def versions(self) -> set[str]:
        """Of the transforms, with the earlier ones whose results they have adopted."""
        tracks = [track for progress in self.progress.values() for track in reach.tracks(progress)]
        return {version for track in tracks for version in (track.version, *track.items.accepted)}

    def recorded_hashes(self, state: State) -> list[pl.Series]:
        """What the ledgers of sets' producers mention in a state that was added."""
        locations = {location for branch in self.pointers(state).values() for location in branch.progress.values()}
        producers = [progress for location in locations if _has_outputs(progress := self.progress[location])]
        return [
            collect(self._repository.listing(ledger).live().select(column)).to_series()
            for ledger in {ledger for progress in producers for ledger in reach.ledgers(progress)}
            for column in HASHES
            if schema.decode(ledger.schema).get(column) == pl.String
        ]

    def ends(self) -> tuple[str, ...]:
        """The parents that are not marked."""
        return tuple(sorted({m.parent for m in self.manifests.values() if m.parent} - set(self.manifests)))

    def _follow(self, name: str, location: str | None) -> None:
        while location and location not in self._followed and location not in self._forgotten:
            self._followed.add(location)
            manifest = self._manifest(name, location)
            location = manifest.parent if manifest.committed_at > self._since else None

    def _manifest(self, name: str, location: str) -> Manifest:
        if location not in self.manifests:
            self.manifests[location], self.names[location] = self._repository.load(location, Manifest), name
        return self.manifests[location]


def _has_outputs(progress: Progress) -> bool:
    return any(track.outputs for track in reach.tracks(progress))


def _distinct(parts: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(parts).unique(["sha256", "location", "url"])
