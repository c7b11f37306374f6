"""What a store holds, and what it must keep. Nothing here writes to it."""

from datetime import datetime

import polars as pl

from media_assets.errors import StoreError
from media_assets.store.documents import State
from media_assets.store.head import Repository
from media_assets.store.maintenance import inventory
from media_assets.store.maintenance.marks import Marks
from media_assets.store.maintenance.spill import Spill
from media_assets.store.media import items


class Survey:
    """Keeps the store as it was at every moment since `keep`, and what no commit names yet if written since `grace`.

    The clock only ever decides to keep more: every state from `start` on is kept, whatever its time.
    """

    def __init__(self, repository: Repository, start: State, keep: datetime, grace: datetime) -> None:
        self.repository, self.keep, self.grace = repository, keep, grace
        self.entries = inventory.entries(repository.storage)
        if (last := max(self.entries, default=0)) > repository.log.latest().number:
            raise StoreError(f"The log of {repository.storage.root} has a gap before entry {last}. Run verify.")
        self.marks = Marks(repository, keep, start.forgotten)
        self.committed: set[str] = set()
        self._last = first = start
        self._add(first)
        while first.number > max(start.oldest, 1) and (first.committed_at or keep) > keep:
            self._add(first := repository.log.entry(first.number - 1))
        self.oldest, self.parts = first.number, self.marks.parts(start)
        self.objects = Spill(self.parts, inventory.OBJECT, "location").add_all(inventory.objects(repository.storage))
        self.blobs = Spill(self.parts, items.BLOB, "sha256")
        self.recorded = Spill(self.parts, {"sha256": pl.String()}, "sha256").add_all(self.marks.new_hashes(first))
        self._note_committed(first, start)

    def extend(self, state: State) -> None:
        """Keep the states up to this one too."""
        for number in range(self._last.number + 1, state.number + 1):
            self._add(self.repository.log.entry(number))
        self._last = state
        self.blobs.add_all(self.marks.new_blobs())
        self.recorded.add_all(self.marks.new_hashes(state))

    def _add(self, state: State) -> None:
        self.marks.add(state)
        self._note_indexes(state)

    def _note_indexes(self, state: State) -> None:
        self.committed.update(segment.location for segments in state.indexes.values() for segment in segments)

    def _note_committed(self, state: State, start: State) -> None:
        """What a commit once named is no running writer's new object, so it needs no grace."""
        past = Marks(self.repository, self.grace, start.forgotten)
        past.add(state)
        while state.number > max(start.oldest, 1) and (state.committed_at or self.grace) > self.grace:
            past.add(state := self.repository.log.entry(state.number - 1))
            self._note_indexes(state)
        self.committed |= past.objects()
