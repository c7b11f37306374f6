"""What a per-item function is called on: the items of a media set, or the rows of a keyed table."""

import hashlib
import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from media_assets.compute.frame_tasks import FrameTasks
from media_assets.failures import Failure
from media_assets.store.media import items, metadata
from media_assets.store.names import require_columns
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.portions import portions
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY, collect
from media_assets.transforms.per_item.inputs.accepts import Accepts

# The columns of a frame of calls, besides those of `Subjects`.
INPUT = "__input"
"""The input's key."""
CARRIED, KEPT = "__carried", "__kept"
"""What results get without the function: a struct of columns, and properties as an item's metadata holds them."""
VALUES = "__values"
"""A row, or the members of a group."""


class Subjects(ABC):
    """In a frame of calls, `KEY` tells the call, and `sha256`, `mime` and `metadata` its content."""

    key: tuple[str, ...]
    keep: tuple[str, ...]
    listing: Listing
    is_stored = True
    """Whether hashes are to be compared with stored ones. If not, those of Polars will do."""

    def hashes(self, values: pl.DataFrame) -> pl.Series:
        return row_hashes(values) if self.is_stored else values.hash_rows().cast(pl.String)

    @property
    def carried(self) -> Schema:
        """The columns of `CARRIED`."""
        return {name: self.listing.columns.get(name, pl.String()) for name in (*self.key, *self.keep)}

    @abstractmethod
    def require(self, owner: str, names: Sequence[str]) -> None:
        """Raise unless these are columns or properties."""

    def portions(self, keys: pl.Series) -> list[pl.Series]:
        """So many keys at a time that the calls on them fit in memory."""
        return [keys]

    def stored(self, keys: pl.Series) -> pl.DataFrame:
        """What the input holds at some keys."""
        return self.listing.get(keys)

    @abstractmethod
    def calls(self, stored: pl.DataFrame) -> pl.DataFrame: ...

    @abstractmethod
    def tasks(self, calls: pl.DataFrame) -> Sequence[Any]:
        """As workers get them."""

    def refused(self, calls: pl.DataFrame) -> dict[str, Failure]:
        """Those that fail without being made."""
        return {}

    def at(self, keys: pl.Series) -> pl.DataFrame:
        return self.calls(self.stored(keys)).unique(KEY, maintain_order=True)


class Items(Subjects):
    key = ("path",)
    LISTED = ("path", "mime", "size", "sha256", "derived_from_path")

    def __init__(self, listing: Listing, accepts: Accepts, keep: Sequence[str]) -> None:
        self.listing, self.accepts, self.keep = listing, accepts, tuple(name for name in keep if name != "path")

    @property
    def carried(self) -> Schema:
        return {"path": pl.String()}

    def require(self, owner: str, names: Sequence[str]) -> None:
        texts = self.listing.live(newest=True).select("metadata")
        for name in (name for name in names if name not in self.LISTED):
            has_it = pl.col("metadata").str.contains(metadata.encode({name: 0}, owner)[1:-2], literal=True)
            if collect(texts.filter(has_it).head(1)).is_empty() and (some := collect(texts.unique().head(1000))).height:
                known = sorted({each for text in some["metadata"] for each in metadata.decode(text)})
                require_columns(owner, [name], [*self.LISTED, *known])

    def stored(self, keys: pl.Series) -> pl.DataFrame:
        return self.listing.get(keys, newest=True)

    def calls(self, stored: pl.DataFrame) -> pl.DataFrame:
        calls = stored.filter(self.accepts.taken).with_columns(
            pl.col(KEY).alias(INPUT), pl.struct(path=KEY).alias(CARRIED)
        )
        return calls.with_columns(as_kept(self.properties(calls, self.keep))) if self.keep else calls

    def properties(self, stored: pl.DataFrame, names: Sequence[str]) -> list[dict[str, Any]]:
        """Of each item. Its metadata comes before the listing's columns."""
        decoded = {text: metadata.decode(text) for text in stored["metadata"].unique()}
        rows = stored.select("metadata", *self.LISTED[1:], path=KEY).iter_rows(named=True)
        return [
            {name: decoded[row["metadata"]].get(name, row[name] if name in self.LISTED else None) for name in names}
            for row in rows
        ]

    def tasks(self, calls: pl.DataFrame) -> Sequence[Any]:
        return FrameTasks(calls[list(items.HANDLE)])

    def refused(self, calls: pl.DataFrame) -> dict[str, Failure]:
        return self.accepts.failures(calls)


class Rows(Subjects):
    """Results are replaced a key at a time, but each row is a call, so only new rows cost one."""

    def __init__(self, listing: Listing, keep: Sequence[str]) -> None:
        self.listing, self.key, self.keep = listing, listing.key or ("path",), tuple(keep)

    def require(self, owner: str, names: Sequence[str]) -> None:
        require_columns(owner, names, list(self.listing.columns))

    def portions(self, keys: pl.Series) -> list[pl.Series]:
        return portions(keys, self.listing.weights(keys))

    def calls(self, stored: pl.DataFrame) -> pl.DataFrame:
        """A row's hash covers all that a function can see of it but its key."""
        values = self.values(stored)
        # Keys of two types may read the same, so their kinds stand in for them.
        kinds = {name: values.schema[name] for name in self.key}
        blanks = {name: None if t == pl.String else "whole" if t.is_integer() else str(t) for name, t in kinds.items()}
        hashes = self.hashes(values.with_columns(pl.lit(blank).alias(name) for name, blank in blanks.items()))
        return as_calls(
            stored[KEY], hashes, {CARRIED: values[list(self.carried)].to_struct(), VALUES: values.to_struct()}
        )

    def values(self, stored: pl.DataFrame) -> pl.DataFrame:
        if stored.is_empty():  # an empty table may lack any column
            return pl.DataFrame(schema={**self.listing.columns, **self.carried})
        return stored[list(self.listing.columns)]

    def tasks(self, calls: pl.DataFrame) -> Sequence[Any]:
        rows, arrays = _apart(calls[VALUES].struct.unnest())
        for name, place, array in arrays:
            rows[place][name] = array.copy()
        return list(zip(calls[KEY], (pickle.dumps((row, self.key)) for row in rows), strict=True))


def as_calls(keys: pl.Series, hashes: pl.Series, more: dict[str, pl.Series]) -> pl.DataFrame:
    identity = (pl.col(INPUT) + "\0" + pl.col("sha256")).alias(KEY)
    return pl.DataFrame({INPUT: keys, "sha256": hashes, **more}).with_columns(
        identity, pl.lit(None, pl.String).alias(items.RID), mime=pl.lit(""), metadata=pl.lit("")
    )


def as_kept(properties: Sequence[dict[str, Any]]) -> pl.Series:
    return pl.Series(KEPT, [metadata.encode(each, "keep=") for each in properties], pl.String)


def row_hashes(values: pl.DataFrame, prefix: str = "") -> pl.Series:
    """Of the values as Python has them, so that they stay the same under any release of Polars."""
    rows, arrays = _apart(values)
    hashes = [hashlib.sha256(f"{prefix}{row!r}".encode()) for row in rows]
    for name, place, array in arrays:
        hashes[place].update(repr((name, array.dtype.name, array.shape)).encode() + array.tobytes())
    for column in (
        each for each in values if _is_numeric_array(each.dtype) and _numbers(each.drop_nulls()).has_nulls()
    ):
        for place in column.is_not_null().arg_true():  # NumPy does not tell a null from NaN
            if (nulls := _numbers(column.slice(place, 1)).is_null()).any():
                hashes[place].update(bytes(nulls.to_list()))
    return pl.Series("sha256", [each.hexdigest() for each in hashes], pl.String)


def _apart(values: pl.DataFrame) -> tuple[list[dict[str, Any]], list[tuple[str, int, Any]]]:
    """The rows without their numeric arrays, and the column, row and value of each of those."""
    columns = [column for column in values if _is_numeric_array(column.dtype)]
    rows = values.with_columns(pl.lit(None).alias(column.name) for column in columns).to_dicts()
    return rows, [
        (column.name, place, array)
        for column in columns
        for place, array in zip(column.is_not_null().arg_true(), _arrays(column.drop_nulls()), strict=True)
    ]


def _arrays(column: pl.Series) -> Iterable[Any]:
    """A null turns whole numbers into floats, and must not do so in other rows."""
    if not _numbers(column).has_nulls():
        return column.to_numpy()
    return (column.gather([place]).to_numpy()[0] for place in range(column.len()))


def _numbers(column: pl.Series) -> pl.Series:
    return _numbers(column.explode(empty_as_null=False)) if isinstance(column.dtype, pl.Array) else column


def _is_numeric_array(dtype: Any) -> bool:
    if not isinstance(dtype, pl.Array):
        return False
    return _is_numeric_array(dtype.inner) or dtype.inner.is_float() or dtype.inner.is_integer()
