"""The rows nearest to a vector, found in one streaming pass."""

from collections.abc import Iterable

import polars as pl

from media_assets.errors import InvalidInputError, StoreError
from media_assets.store.names import require_columns
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import KEY, SEQ

_SCORE = "__score"


def nearest(
    owner: str, listing: Listing, vector: Iterable[float], column: str, k: int, where: pl.Expr | None
) -> pl.DataFrame:
    if type(k) is not int or k < 1:
        raise InvalidInputError(f"{owner}: k cannot be {k!r}. Use a whole number of 1 or more.")
    if not isinstance(where, pl.Expr | None):
        raise InvalidInputError(f"{owner}: where cannot be {where!r}. Pass a Polars expression: pl.col('page') > 1.")
    query, rows = _unit(owner, vector), listing.live()
    shown = [pl.selectors.by_name([name for name in listing.columns if name != "score"]), pl.col(_SCORE).alias("score")]
    if column not in listing.columns and rows.head(1).collect().is_empty():  # per-item columns come with results
        return rows.clear().with_columns(pl.lit(None, pl.Float64).alias(_SCORE)).select(shown).collect()
    require_columns(owner, [column], list(listing.columns))
    score = _cosine(owner, column, listing.columns[column], query).alias(_SCORE)
    scored = (rows if where is None else rows.filter(where)).with_columns(score).filter(pl.col(_SCORE).is_finite())
    best = scored.sort(_SCORE, KEY, SEQ, descending=[True, False, False]).head(k)
    try:
        return best.select(shown).collect(engine="streaming")
    except pl.exceptions.PolarsError as error:
        raise InvalidInputError(
            f"{owner} cannot be searched: {str(error).splitlines()[0]}. Check where=, and that every vector in "
            f"{column!r} has {query.len()} numbers."
        ) from error
    except OSError as error:
        raise StoreError(f"Could not read {owner!r}: {error}. Check that the store can be reached.") from error


def _unit(owner: str, vector: Iterable[float]) -> pl.Series:
    import numpy as np

    try:
        numbers = np.asarray(vector, np.float64)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.ndim != 1 or not 0 < (length := np.linalg.norm(numbers)) < np.inf:
        raise InvalidInputError(
            f"{owner}: {vector!r:.80} cannot be searched for. Give one row of finite numbers, not all of them zero."
        )
    return pl.Series(numbers / length)


def _cosine(owner: str, column: str, dtype: pl.DataType, query: pl.Series) -> pl.Expr:
    if not (isinstance(dtype, pl.Array | pl.List) and dtype.inner.is_numeric()):
        raise InvalidInputError(f"{owner}: the column {column!r} is {dtype}. Name a column of vectors with column=.")
    if isinstance(dtype, pl.Array) and dtype.size != query.len():
        raise InvalidInputError(
            f"{owner}: the vector has {query.len():,} numbers, and those in {column!r} have {dtype.size:,}. "
            "Make it with the model that made them."
        )
    wanted = pl.Array(pl.Float64 if dtype.inner == pl.Float64 else pl.Float32, query.len())
    vectors = pl.selectors.by_name(column).as_expr().cast(wanted)
    return (vectors.arr.dot(pl.lit(query.implode().cast(wanted))) / vectors.arr.dot(vectors).sqrt()).cast(pl.Float64)
