"""How many calls a build would make: the build's own choice of them, with none made."""

from collections.abc import Iterator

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
    due, view = Due(node, whole, request, is_first=True), window_of(whole).view
    if not due:
        return Calls()
    likenesses, waiting = [pl.Series(dtype=pl.String)], 0

    def count(wanted: pl.DataFrame, cache: ResultCache, into: Resolved) -> None:
        missing = wanted.join(cache.find(whole.head, wanted), on=KEY, how="anti") if subjects.is_stored else wanted
        if missing.height:  # even an empty frame holds the texts of the one that it was taken from
            likenesses.append(cache.likeness(whole.head, missing))

    def chunks(at_once: int) -> Iterator[tuple[pl.Series, int]]:
        """Keys, and the row from which on a later chunk has them."""
        if isinstance(subjects, Groups):
            keys = pl.concat([again, due.keys]).unique(maintain_order=True)
            yield from ((chunk[KEY], view.stop) for chunk in subjects.chunks(keys, size))
            return
        yield from ((again.slice(start, at_once), view.stop) for start in range(0, again.len(), at_once))
        for start in range(view.start, view.stop, at_once):
            keys = view.listing.keys_written(start, stop := min(start + at_once, view.stop))
            yield keys.filter(~keys.is_in(again.implode())), stop

    again, subjects = due.again.unique(maintain_order=True), due.cache.subjects
    subjects.is_stored = not (whole.snapshot_reason and (request.force or due.cache.is_empty(whole.head)))
    size = node.options.batch_limit or increment_limit(None)
    is_light = not (node.options.batch_limit or subjects.keep or view.listing.is_heavy)
    # Each chunk's hashes lie all over the index of results, so a large chunk costs no more to look up than a small one.
    for keys, stop in chunks(LIGHT_ITEMS if subjects.is_stored and is_light else max(size, 10_000)):
        due.reconciliation(count).resolve(keys, stop, keys.filter(keys.is_in(again.implode())))
        waiting += keys.len()
        if sum(map(len, likenesses)) > enough:
            break
    every = pl.concat(likenesses)
    # One increment learns which columns the function reads, and that may show the rows of the next to be alike.
    certain = every.head(size) if isinstance(subjects, Rows) and waiting > size else every
    return Calls(certain.n_unique(), every.len(), every.n_unique())
