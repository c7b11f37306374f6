"""Everything that some states of the store need."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime

import polars as pl
from msgspec.structs import replace

from media_assets.store import reach
from media_assets.store.documents import READ, Branch, Ledger, Manifest, Progress, Segment, State, Tag
from media_assets.store.head import Repository
from media_assets.store.maintenance.spill import parts_for
from media_assets.store.rows import schema
from media_assets.store.rows.forks import require_polars

HASHES = ("sha256", READ)
"""The columns that name what kept results were made of."""
FOREVER = datetime(1970, 1, 1, tzinfo=UTC)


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
        self.segments: dict[Segment, Segment] = {}
        self._followed: set[str] = set()
        self._read: set[str] = set()
        self._blobs_read: reach.Read = set()
        self._hashes_read: reach.Read = set()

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
                        self.progress[location] = self._shared_progress(self._repository.load(location, Progress))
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
        return set(self.documents).union(self.tags, (segment.location for segment in self.segments))

    def parts(self, state: State) -> int:
        """Into how many the rows of all this must be divided, for one to fit in memory."""
        return parts_for(sum(segment.rows for segment in set(self.segments).union(*state.indexes.values())))

    def new_blobs(self) -> Iterator[pl.DataFrame]:
        """Those of live items, stored or referenced, in what was added since the last call."""
        for location, document in self.documents.items():
            if location not in self._read:
                self._read.add(location)
                parent = self.manifests.get(document.parent or "") if isinstance(document, Manifest) else None
                with self._guard():
                    yield from reach.blobs(self._repository, document, parent, self._blobs_read)

    def versions(self) -> set[str]:
        """Of the transforms, with the earlier ones whose results they have adopted."""
        tracks = [track for progress in self.progress.values() for track in reach.tracks(progress)]
        return {version for track in tracks for version in (track.version, *track.items.accepted)}

    def new_hashes(self, state: State) -> Iterator[pl.DataFrame]:
        """What the ledgers of sets' producers mention in a state that was added, less some of earlier calls."""
        locations = {location for branch in self.pointers(state).values() for location in branch.progress.values()}
        producers = [progress for location in locations if _has_outputs(progress := self.progress[location])]
        for ledger in {ledger for progress in producers for ledger in reach.ledgers(progress)}:
            if columns := [column for column in HASHES if schema.decode(ledger.schema).get(column) == pl.String]:
                for rows in reach.live_rows(self._repository, ledger, columns, read=self._hashes_read):
                    yield pl.concat(rows.get_columns()).drop_nulls().unique().to_frame("sha256")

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
            manifest = self._repository.load(location, Manifest)
            self.manifests[location] = replace(manifest, ledger=self._shared(manifest.ledger))
            self.names[location] = name
        return self.manifests[location]

    def _shared_progress(self, progress: Progress) -> Progress:
        ledgers = {name: self._shared(ledger) for name, ledger in progress.ledgers.items()}
        return replace(progress, ledgers=ledgers, staged=progress.staged and self._shared_progress(progress.staged))

    def _shared(self, ledger: Ledger) -> Ledger:
        """Thousands of versions may name the same segments, which are held once."""
        segments = tuple(self.segments.setdefault(segment, segment) for segment in ledger.segments)
        return replace(ledger, schema=sys.intern(ledger.schema), segments=segments)


def _has_outputs(progress: Progress) -> bool:
    return any(track.outputs for track in reach.tracks(progress))
