"""How many calls a build would make: the build's own choice of them, with none made."""

import polars as pl

from media_assets.nodes.node import Calls, Request
from media_assets.store.rows.segments import KEY
from media_assets.transforms.engine import Increment
from media_assets.transforms.per_item.base import PerItemBase
from media_assets.transforms.per_item.build import LIGHT_ITEMS, Due, increment_limit, window_of
from media_assets.transforms.per_item.inputs.groups import Groups
from media_assets.transforms.per_item.inputs.subjects import Rows
from media_assets.transforms.per_item.resolver import Resolved
from media_assets.transforms.per_item.results import ResultCache


def count_calls(node: PerItemBase, whole: Increment, request: Request, enough: float = float("inf")) -> Calls:
    """It stops counting beyond `enough`."""
    due, stop = Due(node, whole, request, is_first=True), window_of(whole).view.stop
    if not due:
        return Calls()
    likenesses = [pl.Series(dtype=pl.String)]

    def count(wanted: pl.DataFrame, cache: ResultCache, into: Resolved) -> None:
        missing = wanted.join(cache.find(whole.head, wanted), on=KEY, how="anti") if subjects.is_stored else wanted
        likenesses.append(cache.likeness(whole.head, missing))

    keys, subjects = pl.concat([due.again, due.keys]).unique(maintain_order=True), due.cache.subjects
    subjects.is_stored = not (whole.snapshot_reason and (request.force or due.cache.is_empty(whole.head)))
    size = node.options.batch_limit or increment_limit(None)
    is_light = not (node.options.batch_limit or subjects.keep or window_of(whole).view.listing.is_heavy)
    # Each chunk's hashes lie all over the index of results, so a large chunk costs no more to look up than a small one.
    at_once = LIGHT_ITEMS if subjects.is_stored and is_light else max(size, 10_000)
    chunks = subjects.chunks(keys, size) if isinstance(subjects, Groups) else keys.to_frame().iter_slices(at_once)
    for chunk in chunks:
        due.reconciliation(count).resolve(chunk[KEY], stop, chunk.filter(pl.col(KEY).is_in(due.again.implode()))[KEY])
        if sum(map(len, likenesses)) > enough:
            break
    every = pl.concat(likenesses)
    # One increment learns which columns the function reads, and that may show the rows of the next to be alike.
    certain = every.head(size) if isinstance(subjects, Rows) and keys.len() > size else every
    return Calls(certain.n_unique(), every.len(), every.n_unique())
