"""Dividing keys so that the rows of each portion fit in memory."""

from collections.abc import Sequence

import polars as pl

from media_assets.store.documents import Segment
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY, weight_of, weight_of_a_key

WEIGHT = "weight"
"""Bytes in memory."""
WEIGHTS: Schema = {KEY: pl.String(), WEIGHT: pl.Float64()}
PORTION_BYTES = 16 << 20
HEAVY_BYTES = 500
"""Of a key or a result. Of lighter ones, the limit on an increment's items is enough."""


def heavy(segments: Sequence[Segment], keys: int) -> list[Segment]:
    """Those in which so many keys may have more than a portion's rows."""
    found = [each for each in segments if weight_of_a_key(each) >= max(HEAVY_BYTES, PORTION_BYTES / max(keys, 1))]
    return found if sum(map(weight_of, found)) > PORTION_BYTES else []


def portions(keys: pl.Series, *weights: pl.DataFrame) -> list[pl.Series]:
    """In order. A key weighs all that `weights` give it, and is never divided."""
    if sum(each[WEIGHT].sum() for each in weights) <= PORTION_BYTES:
        return [keys]
    totals = pl.concat(weights).group_by(KEY).sum()
    weighed = keys.unique(maintain_order=True).to_frame(KEY).join(totals, on=KEY, how="left", maintain_order="left")
    numbered = weighed.with_columns(pl.col(WEIGHT).fill_null(0).cum_sum() // PORTION_BYTES)
    return [portion[KEY] for portion in numbered.partition_by(WEIGHT)]
