"""Keeping `derived_from` true when an input gets a new id, and what was made of it stays as it is."""

import polars as pl

from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import KEY, SEQ


def relinked(listing: Listing, origins: pl.DataFrame) -> Listing:
    """`origins` give the id and path of the input that each item, by key, now derives from."""
    origins = origins.select(KEY, "derived_from", "derived_from_path").drop_nulls()
    if origins.is_empty():
        return listing
    items = listing.get(origins[KEY], newest=True).select(KEY, SEQ, was="derived_from")
    stale = items.join(origins, on=KEY).filter(pl.col("was").ne_missing(pl.col("derived_from")))
    return listing.amended(stale.drop("was")) if stale.height else listing
