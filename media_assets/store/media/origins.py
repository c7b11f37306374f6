"""Keeping track of the input that each item derives from."""

import polars as pl

from media_assets.store.rows.listing import Listing, key_ranges
from media_assets.store.rows.segments import KEY, SEQ, collect


def relinked(listing: Listing, origins: pl.DataFrame) -> Listing:
    """For inputs that got new ids. `origins` give the id and path of the one that each item, by key, derives from."""
    origins = origins.select(KEY, "derived_from", "derived_from_path").drop_nulls()
    if origins.is_empty():
        return listing
    items = listing.get(origins[KEY], newest=True).select(KEY, SEQ, was="derived_from")
    stale = items.join(origins, on=KEY).filter(pl.col("was").ne_missing(pl.col("derived_from")))
    return listing.amended(stale.drop("was")) if stale.height else listing


def with_former_paths(new: Listing, old: Listing) -> Listing:
    """With a tombstone for each derived path that only `old` has had, so that a purge can still follow it."""
    for keys in key_ranges(old):
        derived = old.written(keys).select(KEY, SEQ, "derived_from_path").drop_nulls()
        gone = derived.join(new.written(keys), on=KEY, how="anti").sort(KEY, SEQ)
        new = new.with_tombstones(collect(gone.filter(pl.col(KEY).is_last_distinct()).drop(SEQ))).spilled()
    return new
