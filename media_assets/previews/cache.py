"""What the previews of one pipeline share."""

import threading
from collections.abc import Hashable

import polars as pl

from media_assets.store.documents import Branch
from media_assets.store.head import Head
from media_assets.store.scratch import Scratch


class PreviewCache:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.results: dict[Hashable, tuple[Branch, list[pl.DataFrame]]] = {}
        """Where a step's outputs are and what its calls gave, by its code and all that it read."""
        self.seconds_per_item: dict[Hashable, float] = {}
        self._scratches: list[Scratch] = []

    def begin(self, real: Head) -> Head:
        """A scratch store that shows what `real` does."""
        if not (self._scratches and self._scratches[-1].lies_over(real)):
            self._scratches.append(Scratch(real))  # earlier previews still read the earlier ones
            self.results.clear()
        return self._scratches[-1].begin(real)

    def free(self) -> None:
        self.results.clear()
        while self._scratches:
            self._scratches.pop().remove()
