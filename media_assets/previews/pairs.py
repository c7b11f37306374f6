"""Which results and which error of a preview belong to which input."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import polars as pl

from media_assets.previews.tracebacks import with_code
from media_assets.store.documents import MEMBERS
from media_assets.store.head import Head
from media_assets.store.rows.segments import KEY, SEQ, collect
from media_assets.store.rows.table_keys import key_texts
from media_assets.store.sets import Table, open_set
from media_assets.transforms.per_item.inputs.groups import INDEX

Numbers = dict[str, deque[int]]


class Pair(NamedTuple):
    """One call. Its inputs and results are row numbers in the `dataframe()` of the preview's input and output."""

    inputs: list[int]
    results: list[int]
    error: str = ""
    traceback: str = ""


def pairs_of(increments: Iterable[pl.DataFrame], head: Head, given: str, made: str, by: Sequence[str]) -> list[Pair]:
    """Rows that share a key are in the order of their calls, on both sides. With `by`, a call has a whole group."""
    rows, results = _listed(head, given), _numbered(_listed(head, made)[KEY])
    is_table = isinstance(open_set(head, given), Table)
    inputs = _groups(head, made, rows, by, is_table) if by else _numbered(rows[KEY])
    # A later increment may take an input up again.
    calls = {key: list(same) for each in increments for key, same in groupby(each.rows(), lambda call: call[0])}
    pairs = [
        Pair(
            list(inputs[key]) if by else [inputs[key].popleft()],
            sorted(results[each].popleft() for each in keys or () if results[each]),
            error or "",
            with_code(traceback or ""),
        )
        for same in calls.values()
        for key, error, traceback, keys in same
    ]
    return sorted(pair for pair in pairs if pair.inputs)


def _listed(head: Head, name: str) -> pl.DataFrame:
    """In the order of `dataframe()`."""
    if (manifest := head.manifest(name)) is None:
        return pl.DataFrame(schema={KEY: pl.String})
    listing, is_media = head.listing(name), manifest.kind == "media_set"
    order = [KEY] if is_media else [pl.selectors.by_name(listing.key, require_all=False), SEQ]
    return collect(listing.live(newest=is_media).sort(*order))


def _numbered(keys: pl.Series) -> Numbers:
    numbers = defaultdict[str, deque[int]](deque)
    for number, key in enumerate(keys):
        numbers[key].append(number)
    return numbers


def _groups(head: Head, made: str, rows: pl.DataFrame, by: Sequence[str], is_table: bool) -> Numbers:
    if is_table:
        return _numbered(key_texts(made, rows, by, nullable=True))
    progress = head.progress(made)
    index = head.repository.listing(progress.ledgers.get(MEMBERS) if progress else None, INDEX).get()
    groups = index.select(pl.col(KEY).alias("group"), pl.col(MEMBERS).alias(KEY)).explode(KEY, empty_as_null=False)
    return _numbered(rows.select(KEY).join(groups, on=KEY, how="left", maintain_order="left")["group"])
