"""Which results and which error of a preview belong to which input."""

from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

import polars as pl

from media_assets.previews.tracebacks import with_code
from media_assets.store.rows.table_keys import key_texts
from media_assets.store.sets import MediaSet, Table


class Pair(NamedTuple):
    """One call. Its inputs and results are row numbers in the `dataframe()` of the preview's input and output."""

    inputs: list[int]
    results: list[int]
    error: str = ""
    traceback: str = ""


def pairs_of(increments: Iterable[pl.DataFrame], given: MediaSet | Table, made: MediaSet | Table | None) -> list[Pair]:
    """Rows that share a key are in the order of their calls, on both sides."""
    inputs, results = _numbers_by_key(given), _numbers_by_key(made)
    # A later increment may take an input up again.
    calls = {key: list(same) for each in increments for key, same in groupby(each.rows(), lambda call: call[0])}
    pairs = [
        Pair(
            [inputs[key].popleft()],
            sorted(results[each].popleft() for each in keys or () if results[each]),
            error or "",
            with_code(traceback or ""),
        )
        for same in calls.values()
        for key, error, traceback, keys in same
    ]
    return sorted(pairs)


def _numbers_by_key(opened: MediaSet | Table | None) -> dict[str, deque[int]]:
    numbers = defaultdict[str, deque[int]](deque)
    if opened and len(opened):
        for number, key in enumerate(key_texts(opened.name, opened.dataframe(), opened.key)):
            numbers[key].append(number)
    return numbers
