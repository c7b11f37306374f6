"""The items or rows of an input in groups. An index lists each group's keys, so a change costs what its groups hold."""

import hashlib
import pickle
import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import polars as pl

from media_assets.failures import FUNCTION, Failure
from media_assets.limits import GROUP
from media_assets.store.documents import MEMBERS
from media_assets.store.media import items
from media_assets.store.rows.keys import Keys
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.portions import WEIGHT, portions
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import CLEARS, KEY, SEQ, collect
from media_assets.store.rows.table_keys import key_texts
from media_assets.transforms.per_item.inputs.subjects import (
    CARRIED,
    KEPT,
    VALUES,
    Items,
    Rows,
    Subjects,
    as_calls,
    as_kept,
)

INDEX: Schema = {MEMBERS: pl.List(pl.String)}
_GROUP, _BYTES, _HASH = "__group", "__bytes", "__hash"
_SAMPLE = 1000


class Groups(Subjects):
    """Its listing is the index."""

    def __init__(self, owner: str, members: Any, by: Sequence[str], index: Listing) -> None:
        self._owner, self.members, self.key, self.listing = owner, members, tuple(by), index
        self.keep = tuple(name for name in members.keep if name not in by)

    def require(self, owner: str, names: Sequence[str]) -> None:
        self.members.require(owner, names)

    @abstractmethod
    def _labelled(self, listing: Listing, keys: pl.Series | None, *, whole: bool = False) -> pl.DataFrame:
        """The members at some keys, each with its group, and if `whole` with all their columns and in order."""

    @abstractmethod
    def _calls(self, members: pl.DataFrame, first: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
        """What the function sees of the members, and what each group's results carry, given its first member."""

    def indexed_afresh(self) -> Listing:
        return self._rewritten(
            collect(self.listing.live().select(KEY))[KEY], self._labelled(self.members.listing, None)
        )

    def indexed_since(self, earlier: Listing) -> Listing:
        """Every group that has gained, lost or changed a member is written again."""
        written = self.members.listing.keys_written(earlier.stop)
        if written.is_empty():
            return self.listing
        was, now = (self._labelled(listing, written) for listing in (earlier, self.members.listing))
        touched = pl.concat([was[_GROUP], now[_GROUP]]).unique()
        others = _exploded(self.listing.get(touched)).filter(~Keys(written).filter)
        return self._rewritten(touched, pl.concat([others, now.select(others.columns)]))

    def _rewritten(self, touched: pl.Series, members: pl.DataFrame) -> Listing:
        groups = members.group_by(_GROUP).agg(pl.col(KEY).unique().sort().alias(MEMBERS)).rename({_GROUP: KEY})
        index = self.listing.delete(touched.filter(~touched.is_in(groups[KEY].implode())).sort())
        return index.append(groups.sort(KEY).with_columns(pl.lit(bool(self.listing.stop)).alias(CLEARS)))

    def chunks(self, keys: pl.Series, members: int) -> list[pl.DataFrame]:
        """Those of the groups that are there, so many at a time that they have about that many members."""
        chunk = (pl.col(MEMBERS).list.len().cum_sum() // members).alias(_GROUP)
        return collect(self.listing.live(keys).select(KEY, chunk)).partition_by(_GROUP)

    def calls(self, stored: pl.DataFrame) -> pl.DataFrame:
        large = stored.filter(pl.col(MEMBERS).list.len() > _SAMPLE)
        sizes = {group: self._likely_bytes(group, keys) for group, keys in zip(large[KEY], large[MEMBERS], strict=True)}
        refused = {group: size for group, size in sizes.items() if size > GROUP.value}
        # One member stands for a group that is too large to load.
        kept = pl.when(pl.col(KEY).is_in(list(refused))).then(pl.col(MEMBERS).list.head(1)).otherwise(MEMBERS)
        members = self._members(stored.with_columns(kept))
        first = members.unique(_GROUP, keep="first", maintain_order=True)
        seen, carried = self._calls(members, first)
        hashes = self.hashes(seen) if seen.width else pl.repeat("-", members.height, eager=True)
        parts = members.select(_GROUP, hashes.alias(_HASH), members.drop(_GROUP).to_struct(VALUES))
        groups = parts.group_by(_GROUP, maintain_order=True).agg(pl.col(_HASH).str.join(), VALUES)
        layout = repr(dict(seen.schema))
        digests = [hashlib.sha256((layout + each).encode()).hexdigest() for each in groups[_HASH]]
        if members.estimated_size() > GROUP.value:
            sizes = {
                group: rows.rechunk().estimated_size()
                for group, rows in zip(groups[_GROUP], groups[VALUES], strict=True)
            }
            refused = {group: int(size) for group, size in sizes.items() if size > GROUP.value} | refused
        too_large = groups[_GROUP].replace_strict(refused, default=None, return_dtype=pl.Int64)
        digests = [f"{size} bytes" if size else each for each, size in zip(digests, too_large, strict=True)]
        more = {**carried, VALUES: groups[VALUES], _BYTES: too_large}
        return as_calls(groups[_GROUP], pl.Series(digests, dtype=pl.String), more)

    def rows_of(self, stored: pl.DataFrame) -> pl.DataFrame:
        """The members of some groups, as the input lists them."""
        members: Subjects = self.members
        return members.stored(_exploded(stored)[KEY].unique())

    def refused(self, calls: pl.DataFrame) -> dict[str, Failure]:
        return {
            key: Failure(
                f"InvalidInputError: the group {'/'.join(self.key)} = {key.partition(chr(0))[0]!r} takes about "
                f"{size:,} bytes, which is over {GROUP}. Group by more columns, or raise {GROUP.variable}.",
                FUNCTION,
            )
            for key, size in calls[KEY, _BYTES].drop_nulls().rows()
        }

    def _members(self, stored: pl.DataFrame) -> pl.DataFrame:
        """The rows of one key may be in several groups."""
        wanted = _exploded(stored)
        found = self._labelled(self.members.listing, wanted[KEY].unique(), whole=True)
        return found.join(wanted, on=[_GROUP, KEY], how="semi", maintain_order="left")

    def _likely_bytes(self, group: str, keys: pl.Series) -> int:
        sample = self._members(pl.DataFrame({KEY: [group], MEMBERS: [keys.head(_SAMPLE)]}))
        return int(sample.estimated_size()) * keys.len() // _SAMPLE


class RowGroups(Groups):
    members: Rows

    @property
    def carried(self) -> Schema:
        return {name: self.members.listing.columns.get(name, pl.String()) for name in (*self.key, *self.keep)}

    def portions(self, keys: pl.Series) -> list[pl.Series]:
        if not self.members.listing.is_heavy:
            return [keys]
        members = _exploded(self.stored(keys))
        weights = members.join(self.members.listing.weights(members[KEY].unique()), on=KEY)
        return portions(keys, weights.select(pl.col(_GROUP).alias(KEY), WEIGHT))

    def _labelled(self, listing: Listing, keys: pl.Series | None, *, whole: bool = False) -> pl.DataFrame:
        columns = {**listing.columns, **self.carried}
        rows = listing.with_columns(columns).live(keys)
        if whole:
            rows = rows.sort(*(pl.selectors.by_name(name) for name in listing.key if name in columns), SEQ)
        found = collect(rows.select(KEY, pl.selectors.by_name(list(columns) if whole else self.key)))
        return found.with_columns(key_texts(self._owner, found, self.key, nullable=True).alias(_GROUP))

    def _calls(self, members: pl.DataFrame, first: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
        seen = members.drop(KEY, _GROUP, *self.key)
        # Python's values end at microseconds, and the function sees the frame.
        finer = (
            each.to_physical().alias(f"__{each.name}") for each in seen if re.search(r"'ns'|\bTime\b", str(each.dtype))
        )
        return seen.with_columns(finer), {CARRIED: first[list(self.carried)].to_struct()}

    def tasks(self, calls: pl.DataFrame) -> Sequence[Any]:
        by = calls[CARRIED].struct.unnest()[list(self.key)].to_dicts()
        groups = zip(calls[KEY], by, calls[VALUES], strict=True)
        return [(key, pickle.dumps((values, self.key, rows))) for key, values, rows in groups]

    def rows_of(self, stored: pl.DataFrame) -> pl.DataFrame:
        rows = super().rows_of(stored)
        return rows.filter(key_texts(self._owner, rows, self.key, nullable=True).is_in(stored[KEY].implode()))


class ItemGroups(Groups):
    members: Items

    @property
    def carried(self) -> Schema:
        return {}

    def _labelled(self, listing: Listing, keys: pl.Series | None, *, whole: bool = False) -> pl.DataFrame:
        accepts = self.members.accepts
        found = listing.get(keys, newest=True).filter(accepts.taken, ~accepts.misnamed)
        texts = [[None if each is None else str(each) for each in row.values()] for row in self._by(found)]
        labels = pl.DataFrame(texts, dict.fromkeys(self.key, pl.String), orient="row")
        groups = key_texts(self._owner, labels, self.key, nullable=True)
        return found.select(*items.HANDLE, "derived_from_path", groups.alias(_GROUP))

    def _by(self, found: pl.DataFrame) -> list[dict[str, Any]]:
        return self.members.properties(found, self.key)

    def _calls(self, members: pl.DataFrame, first: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
        kept = as_kept(self.members.properties(first, (*self.key, *self.keep)))
        return members.select(KEY, *items.CONTENT), {KEPT: kept}

    def tasks(self, calls: pl.DataFrame) -> Sequence[Any]:
        groups = (rows.struct.unnest() for rows in calls[VALUES])
        return [
            (key, pickle.dumps((self._by(found.head(1))[0], self.key, found.select(items.HANDLE).rows())))
            for key, found in zip(calls[KEY], groups, strict=True)
        ]


def _exploded(index: pl.DataFrame) -> pl.DataFrame:
    return index.select(pl.col(KEY).alias(_GROUP), pl.col(MEMBERS).alias(KEY)).explode(KEY, empty_as_null=False)
