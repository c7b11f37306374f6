"""Keys to look up, and which of them a segment may hold."""

import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from media_assets.store.documents import Segment

if TYPE_CHECKING:
    import numpy as np

KEY = "__key"
FEW_KEYS = 2000


class Keys:
    def __init__(self, keys: pl.Series) -> None:
        self._keys, self.are_few = keys, keys.len() <= FEW_KEYS
        self.filter = pl.col(KEY).is_in(keys.implode())
        if not self.are_few:
            # Polars would test each key against each row group's bounds, which costs more than reading the group.
            self.filter = self.filter.fill_null(False)

    @property
    def span(self) -> pl.Expr:
        return pl.col(KEY).is_between(pl.lit(self._first), pl.lit(self._last))

    def may_be_in(self, segment: Segment) -> bool:
        if self._first is None or segment.first_key is None or segment.last_key is None:
            return False
        return str(self._first) <= segment.last_key and segment.first_key <= str(self._last)

    def within(self, segment: Segment) -> Sequence[str]:
        keys = self._sorted
        return keys[bisect_left(keys, segment.first_key or "") : bisect_right(keys, segment.last_key or "")]

    def passing(self, sieve: bytes) -> Sequence[str]:
        """The keys that a segment with this sieve may hold."""
        import numpy as np

        held, (hashes, keys) = np.frombuffer(sieve, "<u4"), self._by_hash
        return keys.filter(held.take(held.searchsorted(hashes), mode="clip") == hashes).to_list()

    @cached_property
    def _first(self) -> object:
        return self._keys.min()

    @cached_property
    def _last(self) -> object:
        return self._keys.max()

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._keys.drop_nulls().to_list())

    @cached_property
    def _by_hash(self) -> tuple["np.ndarray", pl.Series]:
        """In order, which makes searching for them several times quicker."""
        keys = self._keys.drop_nulls()
        hashes = _hashes(keys)
        order = hashes.argsort()
        return hashes[order], keys[order]


def is_ascending(keys: pl.Series) -> bool:
    """In order, and each once. Finding that out costs a tenth of making it so."""
    return keys.len() < 2 or (keys > keys.shift()).sum() == keys.len() - 1


def sieve_of(keys: pl.Series) -> bytes:
    """Four bytes a key, which rule out all but one in 10,000 of the keys that a segment does not hold."""
    hashes = _hashes(keys.drop_nulls())
    hashes.sort()
    return hashes.tobytes()


def _hashes(keys: pl.Series) -> "np.ndarray":
    import numpy as np

    # Polars' own hash may change with its version, so it cannot be stored.
    return np.fromiter(map(zlib.crc32, keys.cast(pl.Binary).to_list()), "<u4")
