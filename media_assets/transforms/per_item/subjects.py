"""What a per-item function is called on: the items of a media set, or the rows of a keyed table."""

import hashlib
import pickle
from abc import ABC, abstractmethod
from typing import Any

import polars as pl

from media_assets.failures import Failure
from media_assets.store.media.items import RID
from media_assets.store.rows.listing import SYSTEM, Listing
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY
from media_assets.transforms.per_item.accepts import Accepts

INPUT, CARRIED, ROW = "__input", "__carried", "row"
"""In a frame of calls: the input's key, a struct of the columns that results carry, and a pickled row."""


class Subjects(ABC):
    """In a frame of calls, `KEY` tells the call, and `sha256`, `mime` and `metadata` its content."""

    key: tuple[str, ...]

    def __init__(self, listing: Listing, accepts: Accepts) -> None:
        self.listing, self.accepts = listing, accepts

    @property
    def carried(self) -> Schema:
        """The columns that a table of results has besides the function's own."""
        return {name: self.listing.columns.get(name, pl.String()) for name in self.key}

    @abstractmethod
    def stored(self, keys: pl.Series) -> pl.DataFrame:
        """What the input holds at some keys."""

    @abstractmethod
    def calls(self, stored: pl.DataFrame) -> pl.DataFrame: ...

    def refused(self, calls: pl.DataFrame) -> dict[str, Failure]:
        """Those that fail without being made."""
        return {}

    def at(self, keys: pl.Series) -> pl.DataFrame:
        return self.calls(self.stored(keys)).unique(KEY, maintain_order=True)


class Items(Subjects):
    key = ("path",)

    def stored(self, keys: pl.Series) -> pl.DataFrame:
        return self.listing.get(keys, newest=True)

    def calls(self, stored: pl.DataFrame) -> pl.DataFrame:
        return stored.filter(self.accepts.taken).with_columns(
            pl.col(KEY).alias(INPUT), pl.struct(path=KEY).alias(CARRIED)
        )

    def refused(self, calls: pl.DataFrame) -> dict[str, Failure]:
        return self.accepts.failures(calls)


class Rows(Subjects):
    """Results are replaced a key at a time, but each row is a call, so only new rows cost one."""

    def __init__(self, listing: Listing, accepts: Accepts) -> None:
        super().__init__(listing, accepts)
        self.key = listing.key or ("path",)

    def stored(self, keys: pl.Series) -> pl.DataFrame:
        return self.listing.get(keys)

    def calls(self, stored: pl.DataFrame) -> pl.DataFrame:
        """Each row is pickled, with a hash of all that a function can see of it but its key."""
        values = stored.drop(*SYSTEM)
        arrays = [name for name, dtype in values.schema.items() if _is_numeric_array(dtype)]
        dicts = values.with_columns(pl.lit(None).alias(name) for name in arrays).to_dicts()
        hashes = [hashlib.sha256(repr(row | dict.fromkeys(self.key)).encode()) for row in dicts]
        for name in arrays:
            column = values.get_column(name)
            for place, array in zip(column.is_not_null().arg_true(), column.drop_nulls().to_numpy(), strict=True):
                dicts[place][name] = array.copy()
                hashes[place].update(repr((name, array.dtype.name, array.shape)).encode() + array.tobytes())
        carried = values[list(self.carried)] if values.height else pl.DataFrame(schema=self.carried)
        calls = {
            INPUT: stored[KEY],
            CARRIED: carried.to_struct(),
            "sha256": pl.Series([each.hexdigest() for each in hashes], dtype=pl.String),
            ROW: pl.Series([pickle.dumps((row, self.key)) for row in dicts], dtype=pl.Binary),
        }
        identity = (pl.col(INPUT) + "\0" + pl.col("sha256")).alias(KEY)
        return pl.DataFrame(calls).with_columns(
            identity, pl.lit(None, pl.String).alias(RID), mime=pl.lit(""), metadata=pl.lit("")
        )


def _is_numeric_array(dtype: Any) -> bool:
    if not isinstance(dtype, pl.Array):
        return False
    return _is_numeric_array(dtype.inner) or dtype.inner.is_float() or dtype.inner.is_integer()
