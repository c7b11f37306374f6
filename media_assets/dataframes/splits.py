"""`split`: training, validation and test sets in which nothing moves when data is added."""

import hashlib
import math
from itertools import accumulate

import polars as pl

from media_assets.errors import InvalidInputError


def split(key: str | pl.Expr, /, **shares: float) -> pl.Expr:
    """The name of each row's split, by its `key`: a column or an expression of text or whole numbers.

    The first eight bytes of the SHA-256 of the key's text, as a fraction, fall into the shares in the order given.
    """
    numbers = [share for share in shares.values() if isinstance(share, int | float) and share >= 0]
    if len(numbers) < len(shares) or not math.isclose(sum(numbers), 1):
        raise InvalidInputError(f"split: the shares are {shares}. They must add up to 1, as train=0.9, val=0.1 do.")
    names = [name for name, share in shares.items() if share]
    bounds = [*accumulate(shares[name] for name in names)][:-1]

    def assign(keys: pl.Series) -> pl.Series:
        if keys.has_nulls() or not (keys.dtype.is_integer() or keys.dtype in (pl.String, pl.Categorical, pl.Enum)):
            raise InvalidInputError(
                f"split: the key {keys.name!r} is {keys.dtype}, with {keys.null_count():,} nulls. "
                "Give every row a text or a whole number."
            )
        digests = (hashlib.sha256(text.encode()).digest() for text in keys.cast(pl.String))
        fractions = pl.Series([int.from_bytes(digest[:8]) / 2**64 for digest in digests], dtype=pl.Float64)
        return pl.Series(names).gather(pl.Series(bounds, dtype=pl.Float64).search_sorted(fractions, "right"))

    keys = pl.col(key) if isinstance(key, str) else key
    return keys.map_batches(assign, pl.String, is_elementwise=True).alias("split")
