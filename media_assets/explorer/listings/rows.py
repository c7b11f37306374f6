"""The rows of a table, and failures, each beside the item that it is about."""

from collections.abc import Sequence

import polars as pl

from media_assets.explorer.cards import Card, Place
from media_assets.explorer.listings.listing import ShownListing
from media_assets.explorer.listings.subjects import find_subjects
from media_assets.explorer.listings.texts import as_text, values_of

_HELD_BYTES, _SAMPLED = 8 << 20, 100
_NOT_HELD = "(too large to list)"


class RowListing(ShownListing):
    """`rows` are in the order of `key`."""

    layout = "table"

    def __init__(self, place: Place, rows: pl.DataFrame, key: Sequence[str], pictures: str = "") -> None:
        self._place, self._key = place, key
        self.subjects = find_subjects(place, rows, pictures)
        self.pictures = self.subjects.place.set.name if self.subjects else ""
        self.titles = [self.subjects.column] if self.subjects and not key else list(key)
        paths = rows.get_column(self.subjects.column if self.subjects else "path", default=None)
        super().__init__(rows, _ids(rows, key), None if paths is None else as_text(paths).alias("path"))

    def cards(self, numbers: Sequence[int]) -> list[Card]:
        rows = self.rows[list(numbers)] if numbers else self.rows.clear()
        media = self.subjects.of(rows) if self.subjects else [None] * rows.height
        return [
            Card(
                " · ".join(filter(None, map(values.get, self.titles))) or f"row {number + 1:,}",
                self.ids[number],
                media=about,
                values={name: values.get(name, _NOT_HELD) for name in self.cells},
            )
            for number, values, about in zip(numbers, values_of(rows), media, strict=True)
        ]

    @property
    def cells(self) -> list[str]:
        return [name for name in self.rows.columns if name not in self.titles]


class TableRows(RowListing):
    """Large columns of vectors or bytes are read only for the row that is opened."""

    def __init__(self, place: Place, pictures: str = "") -> None:
        rows = place.set.scan(sort=True)
        self._all, self._large = rows.collect_schema().names(), _large_columns(place)
        held = rows.drop(pl.selectors.by_name(self._large)).collect(engine="in-memory")
        super().__init__(place, held, [name for name in place.set.key if name in self._all], pictures)
        self.group = "group" if "group" in held.columns and held["group"].is_duplicated().all() else ""

    @property
    def cells(self) -> list[str]:
        return [name for name in self._all if name not in self.titles]

    def key_of(self, number: int) -> str | None:
        return str(self.ids[number]).rpartition(":")[0] if self._key else None

    def full_card(self, number: int) -> Card:
        card, rows = super().full_card(number), self._place.set.scan(sort=True)
        if self._large:
            for name in self._key:
                rows = rows.filter(pl.selectors.by_name(name).as_expr().eq_missing(self.rows[number, name]))
            row = rows.slice(int(card.id.rpartition(":")[2]) - 1, 1).select(pl.selectors.by_name(self._large))
            card.values |= values_of(row.collect())[0]
        return card


class Failures(RowListing):
    """With `before`, only those that it did not have."""

    def __init__(self, place: Place, before: Place | None = None) -> None:
        rows = self.of(place, before).sort("path", maintain_order=True).select("path", "error", "traceback", "cause")
        super().__init__(place, rows, ["path"])
        self.types = rows["cause"]

    @staticmethod
    def of(place: Place, before: Place | None) -> pl.DataFrame:
        rows = place.set.failures()
        return rows.join(before.set.failures(), on="path", how="anti", maintain_order="left") if before else rows

    @property
    def cells(self) -> list[str]:
        return ["cause"]

    def cards(self, numbers: Sequence[int]) -> list[Card]:
        cards = super().cards(numbers)
        for number, card in zip(numbers, cards, strict=True):
            card.error, card.traceback = self.rows[number, "error"], self.rows[number, "traceback"] or ""
        return cards


def _ids(rows: pl.DataFrame, key: Sequence[str]) -> pl.Series:
    """A row's key and its place among those that share it, which outlast a change to other rows."""
    index, text = pl.int_range(pl.len()), pl.col("text")
    parts = [pl.lit(_key_text(rows.get_column(name), bool(key[1:]))) for name in key] or [pl.repeat("", rows.height)]
    first = pl.when(text.ne_missing(text.shift())).then(index).forward_fill()
    texts = pl.select(text=pl.concat_str([each.fill_null("") for each in parts], separator="/"))
    return texts.select(text + ":" + (index - first + 1).cast(pl.String)).to_series()


def _key_text(values: pl.Series, is_one_of_several: bool) -> pl.Series:
    """As the store's `why` takes it."""
    text = values.alias("key").cast(pl.String) if isinstance(values.dtype, pl.Datetime) else as_text(values)
    return text.alias("key").str.replace_many({"%": "%25", "/": "%2F"}) if is_one_of_several else text


def _large_columns(place: Place) -> list[str]:
    rows = place.set.scan()
    bulky = [name for name, dtype in rows.collect_schema().items() if _is_bulky(dtype)]
    sample = rows.select(pl.selectors.by_name(bulky)).head(_SAMPLED).collect() if bulky else pl.DataFrame()
    return [each.name for each in sample if each.estimated_size() * len(place.set) > _HELD_BYTES * each.len()]


def _is_bulky(dtype: object) -> bool:
    if isinstance(dtype, pl.List | pl.Array):
        return dtype.inner.is_numeric() or _is_bulky(dtype.inner)
    return dtype == pl.Binary
