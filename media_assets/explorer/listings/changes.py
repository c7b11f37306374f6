"""What differs between two versions of a set. Either may be absent."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from media_assets.explorer.cards import Card, Place, of_item
from media_assets.explorer.listings.items import items_at
from media_assets.explorer.listings.listing import ShownListing
from media_assets.explorer.listings.rows import RowListing
from media_assets.explorer.listings.subjects import find_subjects
from media_assets.explorer.listings.texts import as_text, values_of
from media_assets.store.sets import MediaSet

_CHANGE, _OLD, _NEW, _NTH = "__change", "__old", "__new", "__nth"


def changes(before: Place | None, after: Place | None) -> "ItemChanges | RowChanges":
    shown = after or before
    assert shown
    before = before if before and before.set.kind == shown.set.kind else None
    return (ItemChanges if isinstance(shown.set, MediaSet) else RowChanges)(shown, before, after)


class ItemChanges(ShownListing):
    layout = "pairs"
    types: pl.Series

    def __init__(self, shown: Place, before: Place | None, after: Place | None) -> None:
        if before and after:
            rows = _difference(before, after)
        else:
            rows = shown.set.scan(sort=True).select("path", change=pl.lit("added" if after else "removed")).collect()
        super().__init__(rows, rows["path"], rows["path"])
        self._sides, self.types = {"Before": before, "After": after}, rows["change"]

    def cards(self, numbers: Sequence[int]) -> list[Card]:
        paths, sides = self.ids.gather(list(numbers)).to_list(), self._sides
        found = {label: items_at(place, paths) for label, place in sides.items()}
        return [
            Card(
                path,
                path,
                change=self.types[number],
                parts=[
                    of_item(items[path], sides[label], label) if path in items else Card("", label=label)
                    for label, items in found.items()
                ],
            )
            for number, path in zip(numbers, paths, strict=True)
        ]


class RowChanges(RowListing):
    """Equal rows cancel out. Of the rest, those with one key are paired in order."""

    types: pl.Series

    def __init__(self, shown: Place, before: Place | None, after: Place | None) -> None:
        old, new = _unequal_rows(before, after)
        key = [name for name in shown.set.key or ["path"] if name in new.columns and name in old.columns]
        old, new = _with_same_columns(old, new)
        pairs = _paired(old, new, key)
        self._old, gone = old[pairs[_OLD]], pairs[_NEW].is_null()
        rows = pl.concat([new, old])[pairs[_NEW].fill_null(pairs[_OLD] + new.height)]
        super().__init__(shown, rows, key)
        change = pl.when(gone).then(pl.lit("removed")).when(pairs[_OLD].is_null()).then(pl.lit("added"))
        self.types = pl.select(change.otherwise(pl.lit("changed"))).to_series()
        self._old_subjects = find_subjects(before, rows) if before and gone.any() else None

    def cards(self, numbers: Sequence[int]) -> list[Card]:
        cards, old = super().cards(numbers), self._old[pl.Series(numbers, dtype=pl.UInt32)]
        media = self._old_subjects.of(old) if self._old_subjects else [None] * old.height
        for number, card, values, about in zip(numbers, cards, values_of(old), media, strict=True):
            card.change = self.types[number]
            if card.change == "changed":
                card.was = {name: values[name] for name, now in card.values.items() if values[name] != now}
            elif card.change == "removed":
                card.media = about
        return cards


def _difference(before: Place, after: Place) -> pl.DataFrame:
    """From an ancestor, given by its number, the store looks only at what was written since."""
    new: Any = after.set
    if before.set.etag == new.etag:
        return pl.DataFrame(schema={"path": pl.String, "change": pl.String})
    is_ancestor = before.at == after.at and before.is_pinned and before.set.version < new.version
    rows: pl.DataFrame = new.diff(before.set.version if is_ancestor else before.set)
    return rows


def _unequal_rows(before: Place | None, after: Place | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    old, new = (place.set.scan(sort=True) if place else None for place in (before, after))
    if old is not None and new is not None and before and after and before.set.etag == after.set.etag:
        old = new = new.clear()
    elif old is not None and new is not None and before and after and old.collect_schema() == new.collect_schema():
        rows = _difference(before, after).lazy()
        old, new = (rows.filter(pl.col(_CHANGE) == change).drop(_CHANGE) for change in ("removed", "added"))
    frames = [each.collect() for each in (old, new) if each is not None]
    return frames[0] if before else frames[0].clear(), frames[-1] if after else frames[-1].clear()


def _with_same_columns(old: pl.DataFrame, new: pl.DataFrame) -> list[pl.DataFrame]:
    """A column that one side lacks is null there. One whose type changed is compared as text."""
    retyped = {name for name, dtype in new.schema.items() if old.schema.get(name, dtype) != dtype}
    sides = [side.with_columns(as_text(side.get_column(name)) for name in retyped) for side in (new, old)]
    both = pl.concat(sides, how="diagonal")
    return [both[new.height :], both[: new.height]]


def _paired(old: pl.DataFrame, new: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    """The number of each row on the side or sides that have it, in the order of the key."""
    names = [f"key {number}" for number in range(len(key))]

    def numbered(rows: pl.DataFrame, side: str, offset: int = 0) -> pl.DataFrame:
        keys = pl.DataFrame({side: pl.int_range(rows.height, eager=True)})
        keys = keys.with_columns(rows.get_column(name).alias(alias) for name, alias in zip(key, names, strict=True))
        return keys.with_columns((pl.int_range(pl.len()).over(names) if key else pl.col(side) + offset).alias(_NTH))

    pairs = numbered(old, _OLD).join(
        numbered(new, _NEW, old.height), on=[*names, _NTH], how="full", coalesce=True, nulls_equal=True
    )
    hashes = [pl.lit(side.hash_rows() if side.width else pl.Series(dtype=pl.UInt64)) for side in (old, new)]
    return pairs.filter(hashes[0].gather(pl.col(_OLD)).ne_missing(hashes[1].gather(pl.col(_NEW)))).sort(*names, _NTH)
