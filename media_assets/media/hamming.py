"""Groups 64-bit hashes that differ in few bits, without comparing all pairs.

Split the bits into blocks. Two hashes within distance d differ in at most d blocks, so they agree on some choice of
all the others. For each such choice, sorting brings the hashes that agree together, and only those are compared.
"""

import math
from collections.abc import Iterable
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from media_assets.errors import InvalidInputError

Hashes = NDArray[np.uint64]
Indices = NDArray[np.intp]

_BITS = 64
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def group(hashes: Iterable[int], max_distance: int) -> list[int]:
    """For each hash, the position of the first in its group."""
    if not 0 <= max_distance < _BITS:
        raise InvalidInputError(f"max_distance={max_distance!r} cannot be used. Give a number of bits from 0 to 63.")
    given = np.fromiter((int(value) % 2**_BITS for value in hashes), np.uint64)
    distinct, which = np.unique(given, return_inverse=True)
    labels = np.arange(len(distinct))
    for mask in _masks(len(distinct), max_distance):
        finished = False
        while not finished:
            left, right, finished = _links(distinct, labels, mask, max_distance)
            labels = _merged(labels, left, right)
    _, first, member_of = np.unique(labels[which], return_index=True, return_inverse=True)
    positions: list[int] = first[member_of].tolist()
    return positions


def _masks(count: int, distance: int) -> list[int]:
    """The bits to agree on, for each choice of blocks. More blocks mean more sorting and fewer comparisons."""
    if count < 2 or not distance:
        return []

    def cost(blocks: int) -> float:
        return math.comb(blocks, distance) * (2 + count / math.exp2(_BITS * (blocks - distance) / blocks))

    number = min(range(distance + 1, _BITS + 1), key=cost)
    # Interleaved, since neighbouring bits of a perceptual hash tend to go together.
    blocks = [sum(1 << bit for bit in range(first, _BITS, number)) for first in range(number)]
    return [sum(chosen) for chosen in combinations(blocks, number - distance)]


def _links(hashes: Hashes, labels: Indices, mask: int, distance: int) -> tuple[Indices, Indices, bool]:
    """Close pairs that agree on `mask` and are not yet in one group, and whether that is all of them."""
    order, buckets = _bucketed(hashes, labels, mask)
    hashes, labels = hashes[order], labels[order]
    # Runs of one group are stepped over, so a crowd of near-equal hashes is cheap once it has been merged.
    bucket_end, run_end = _run_ends(buckets), _run_ends(labels)
    left = np.flatnonzero(run_end < bucket_end)
    right = run_end[left]
    found, count = [np.empty((2, 0), np.intp)], 0
    while len(left) and count <= len(labels):  # many links mean such a crowd: stop to merge it
        close = (np.bitwise_count(hashes[left] ^ hashes[right]) <= distance) & (labels[left] != labels[right])
        found.append(np.stack([left[close], right[close]]))
        count += found[-1].shape[1]
        right = np.where(close | (labels[left] == labels[right]), run_end[right], right + 1)
        going = right < bucket_end[left]
        left, right = left[going], right[going]
    pairs = order[np.concatenate(found, axis=1)]
    return pairs[0], pairs[1], not len(left)


def _bucketed(hashes: Hashes, labels: Indices, mask: int) -> tuple[Indices, Hashes]:
    """The hashes that share their masked bits with another, ordered by those bits and then by group."""
    # Sorting values is many times faster than argsort, so the position rides in the low bits of the key.
    spare = np.uint64(len(hashes).bit_length())
    masked = hashes & np.uint64(mask)
    keys = (masked ^ masked >> np.uint64(32)) * _MIXER >> spare
    packed = np.sort(keys << spare | np.arange(len(hashes), dtype=np.uint64))
    keys = packed >> spare
    same = keys[1:] == keys[:-1]
    shared = np.r_[same, False] | np.r_[False, same]
    keys, order = keys[shared], (packed[shared] & (2**spare - 1)).astype(np.intp)
    return order[np.argsort(keys << spare | labels[order].astype(np.uint64), kind="stable")], keys


def _run_ends(values: Hashes | Indices) -> Indices:
    """For each value, the position after its run of equal ones."""
    ends = np.r_[np.flatnonzero(values[1:] != values[:-1]) + 1, len(values)]
    return np.repeat(ends, np.diff(ends, prepend=0))


def _merged(labels: Indices, left: Indices, right: Indices) -> Indices:
    """Union-find on whole arrays. A label is the lowest index in its group."""
    while (apart := labels[left] != labels[right]).any():
        left, right = labels[left[apart]], labels[right[apart]]
        np.minimum.at(labels, np.maximum(left, right), np.minimum(left, right))
        while not np.array_equal(roots := labels[labels], labels):
            labels = roots
    return labels
