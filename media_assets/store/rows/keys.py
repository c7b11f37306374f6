"""Keys to look up, and which of them a segment may hold."""

import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

import polars as pl

from media_assets.store.documents import Segment

if TYPE_CHECKING:
    import numpy as np

KEY = "__key"
FEW_KEYS = 2000
_UNMARKED_BITS = 10


class Keys:
    def __init__(self, keys: pl.Series) -> None:
        self._keys, self.are_few = keys, keys.len() <= FEW_KEYS
        self.filter = pl.col(KEY).is_in(keys.implode())
        if not self.are_few:
            # Polars would test each key against each row group's bounds, which costs more than reading the group.
            self.filter = self.filter.fill_null(False)

    def __len__(self) -> int:
        return self._keys.len()

    def among(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """The rows that have these keys. A filter would build its table of many keys again for each part of `rows`."""
        if self.are_few:
            return rows.filter(self.filter)
        return rows.join(self._keys.to_frame(KEY).lazy(), on=KEY, how="semi", maintain_order="left")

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

    def scattered_in(self, segment: Segment) -> Sequence[str] | None:
        """Those within its bounds, unless they are so many that it is best read whole."""
        first, last = (pl.lit(key or "") for key in (segment.first_key, segment.last_key))
        keys = self._keys.filter(self._keys.is_between(first, last))
        return keys.to_list() if is_sparse(keys.len(), segment) else None

    def passing(self, sieve: bytes) -> Sequence[str]:
        """The keys that a segment with this sieve may hold."""
        import numpy as np

        held, (hashes, keys) = np.frombuffer(sieve, "<u4"), self._by_hash
        if self.are_few:
            return keys.filter(held.take(held.searchsorted(hashes), mode="clip") == hashes).to_list()
        held = held.compress(self._marks.take(held >> _UNMARKED_BITS))  # quicker than a search for each of many keys
        held = np.unique(held.compress(hashes.take(hashes.searchsorted(held), mode="clip") == held))
        spans = map(range, hashes.searchsorted(held).tolist(), hashes.searchsorted(held, "right").tolist())
        return keys.gather([*chain.from_iterable(spans)]).to_list() if held.size else []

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
        hashes = _hashes(_encoded(keys))
        order = hashes.argsort()
        return hashes[order], keys[order]

    @cached_property
    def _marks(self) -> "np.ndarray":
        """Which leading bits the hashes have."""
        import numpy as np

        marks = np.zeros(1 << 32 - _UNMARKED_BITS, bool)
        marks[self._by_hash[0] >> _UNMARKED_BITS] = True
        return marks


def is_sparse(keys: int, segment: Segment) -> bool:
    return keys < segment.rows // 8


def is_ascending(keys: pl.Series) -> bool:
    """In order, and each once. Finding that out costs a tenth of making it so."""
    return keys.len() < 2 or (keys > keys.shift()).sum() == keys.len() - 1


def sieves_of(keys: pl.Series) -> tuple[bytes, bytes]:
    """Four bytes a key rule out all but one in 10,000 of the keys that a segment does not hold. A fifth is finer."""
    encoded = _encoded(keys.drop_nulls())
    both = _hashes(encoded).astype("u8") << 8 | _hashes(encoded, zlib.adler32) & 0xFF
    both.sort()
    return (both >> 8).astype("<u4").tobytes(), both.astype("u1").tobytes()


def passing_finely(keys: Sequence[str], sieve: bytes, fine: bytes) -> list[str]:
    import numpy as np

    held, encoded = np.frombuffer(sieve, "<u4"), [key.encode() for key in keys]
    hashes = _hashes(encoded)
    places = zip(keys, encoded, held.searchsorted(hashes), held.searchsorted(hashes, "right"), strict=True)
    return [key for key, data, start, stop in places if zlib.adler32(data) & 0xFF in fine[start:stop]]


def _encoded(keys: pl.Series) -> list[bytes]:
    return keys.cast(pl.Binary).to_list()


def _hashes(keys: list[bytes], function: Callable[[bytes], int] = zlib.crc32) -> "np.ndarray":
    import numpy as np

    # Polars' own hash may change with its version, so it cannot be stored.
    return np.fromiter(map(function, keys), "<u4", len(keys))
