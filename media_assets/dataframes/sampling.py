"""Choosing the rows of a frame to iterate over."""

from typing import Any, Literal, get_args

import numpy as np
import polars as pl
from numpy.typing import NDArray

from media_assets.errors import InvalidInputError
from media_assets.store.names import check_choice, did_you_mean

IterPolicy = Literal["sequential", "resampling"]


def sample_rows(
    df: Any,
    rng_seed: int = 0,
    num_iters: int | None = None,
    iter_policy: IterPolicy = "sequential",
    resampling_col: str | None = None,
) -> list[tuple[int, int]]:
    """A `(row_id, rng_seed)` pair for each iteration: a row's position, and a 32-bit seed that no other has.

    `sequential` wraps round. `resampling` draws by the weights in `resampling_col`.
    """
    if not (isinstance(df, pl.DataFrame) or is_pandas(df)):
        raise InvalidInputError(f"df is a {type(df).__name__}. Pass a Polars or pandas DataFrame.")
    check_choice(iter_policy, get_args(IterPolicy), "iter_policy")
    require_whole(0, rng_seed=rng_seed, num_iters=0 if num_iters is None else num_iters)
    count = len(df) if num_iters is None else num_iters
    if not (count and len(df)):
        return []
    generator = np.random.default_rng(rng_seed)
    seeds = generator.choice(2**32, count, replace=False)
    if iter_policy == "sequential":
        rows = np.arange(count) % len(df)
    else:
        rows = generator.choice(len(df), count, p=_shares(df, resampling_col))
    return list(zip(rows.tolist(), seeds.tolist(), strict=True))


def is_pandas(df: object) -> bool:
    return hasattr(df, "iloc") and hasattr(df, "columns")


def require_whole(least: int, **arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
            raise InvalidInputError(f"{name} cannot be {value!r}. Use a whole number of {least} or more.")


def _shares(df: Any, column: str | None) -> NDArray[np.float64]:
    if column not in df.columns:
        hint = did_you_mean(str(column), list(map(str, df.columns)))
        raise InvalidInputError(f"resampling_col={column!r} is not a column. Name the one that holds weights.{hint}")
    weights = df[column].to_numpy()
    if weights.dtype.kind not in "biuf" or not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InvalidInputError(
            f"Column {column!r} cannot be used as weights. Give numbers that are not negative, null or all zero."
        )
    scaled: NDArray[np.float64] = weights.astype(np.float64) / weights.max()  # so that the sum cannot overflow
    return scaled / float(scaled.sum())
