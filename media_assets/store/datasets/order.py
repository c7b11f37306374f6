"""The order of an epoch. It reads whole packs, and mixes the samples of several at a time."""

import hashlib
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from media_assets.store.blobs.writer import PACK_BYTES
from media_assets.store.datasets.samples import Numbers, Samples

_LEAST_BYTES = 1024
"""What a sample counts for at least, which bounds the samples in a window."""


class Order:
    def __init__(self, samples: Samples, seed: int, epoch: int, mix: int) -> None:
        self._packs, self._sizes = samples.packs, np.maximum(samples.sizes, _LEAST_BYTES)
        self._seed, self._window = (seed, epoch), mix * PACK_BYTES

    def of_rank(self, rank: int, ranks: int, *, even: bool) -> Numbers:
        """Which samples a rank has does not depend on its workers."""
        numbers = np.arange(len(self._packs))
        if even and (remainder := len(numbers) % ranks):
            numbers = np.delete(numbers, self._random(len(numbers), "dropped").argsort(kind="stable")[:remainder])
        return self.shares(numbers, ranks, "ranks")[rank]

    def shares(self, numbers: Numbers, count: int, purpose: str) -> list[Numbers]:
        """Equal but for one sample, the larger first, and each with its packs in a random order.

        Where there are too few packs for each share to fill a window, every pack is cut into stripes.
        """
        if len(numbers):
            numbers = numbers[self._packs[numbers].argsort(kind="stable")]
            _, first, pack, held = np.unique(
                self._packs[numbers], return_index=True, return_inverse=True, return_counts=True
            )
            stripes = min(count, -(-count * self._window // int(self._sizes[numbers].sum())))
            turn = self._random(len(held), f"{purpose} stripes")[pack] % stripes
            stripe = ((np.arange(len(numbers)) - first[pack]) * stripes // held[pack] + turn) % stripes
            numbers = numbers[np.lexsort((self._random(len(held), f"{purpose} packs")[pack], stripe))]
        return np.array_split(numbers, count)

    def windows(self, numbers: Numbers, purpose: str) -> Iterator[Numbers]:
        """A share in equal parts, so that the last is mixed as well as any, and each part shuffled."""
        if not len(numbers):
            return
        ends = self._sizes[numbers].cumsum()
        count = -(-int(ends[-1]) // self._window)
        cuts = np.unique([0, *ends.searchsorted(np.arange(1, count) * (ends[-1] // count), "right"), len(numbers)])
        for start, stop in pairwise(cuts.tolist()):
            yield numbers[start:stop][self._random(stop - start, f"{purpose} at {start}").argsort(kind="stable")]

    def _random(self, count: int, purpose: str) -> Numbers:
        """From a hash, since NumPy's shuffles may change between its releases."""
        data = hashlib.shake_128(repr((*self._seed, purpose)).encode()).digest(8 * count)
        return np.frombuffer(data, "<i8")


def resumption(sizes: list[int], start: int, batch_size: int) -> tuple[list[int], int]:
    """How many samples each worker had given when a loader had taken `start` from them, and whose turn was next."""
    rounds = min(start // len(sizes), min(sizes)) // batch_size
    taken, turn = [rounds * batch_size] * len(sizes), 0
    while left := start - sum(taken):
        taken[turn] = min(taken[turn] + min(batch_size, left), sizes[turn])
        turn = (turn + 1) % len(sizes)
    return taken, turn
