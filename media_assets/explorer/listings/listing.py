"""What every list has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from media_assets.errors import InvalidInputError
from media_assets.explorer.cards import Card
from media_assets.explorer.listings.texts import as_text, in_parts
from media_assets.store.names import did_you_mean


class ShownListing(ABC):
    """It holds `rows` in memory, in their usual order, and knows each by its number there."""

    layout = "grid"
    """grid, table, pairs or strips."""
    group = ""
    """The column by which it is usually grouped."""
    types: pl.Series | None = None
    """What kind of thing each row is, such as a mime type or a change."""
    titles: Sequence[str] = ("path",)
    """The columns that make a card's title."""
    pictures = ""
    """The media set that a table's pictures come from."""

    def __init__(self, rows: pl.DataFrame, ids: pl.Series, paths: pl.Series | None) -> None:
        self.rows, self.ids, self.paths = rows, ids, paths
        self.column, self.text = lru_cache(16)(self._column), lru_cache(64)(self._text)

    @abstractmethod
    def cards(self, numbers: Sequence[int]) -> list[Card]: ...

    def full_card(self, number: int) -> Card:
        """With what is too large to hold for every row."""
        return self.cards([number])[0]

    def key_of(self, number: int) -> str | None:
        """If the row has a lineage of its own, apart from that of its item."""
        return None

    @property
    def columns(self) -> list[str]:
        """Those by which it can be filtered and sorted."""
        return self.rows.columns

    @property
    def cells(self) -> list[str]:
        """The columns that a table shows beside the title."""
        return []

    def described(self) -> dict[str, object]:
        shape = {"layout": self.layout, "titles": self.titles, "cells": self.cells}
        return shape | {"count": self.rows.height, "pictures": self.pictures}

    def tally(self) -> dict[str, int]:
        """How many rows are of each type."""
        return {} if self.types is None else dict(sorted(self.types.alias("type").value_counts().rows()))

    def searched(self, word: str) -> list[pl.Series]:
        """The texts that may hold a word. Numbers are slow to spell out, and only a word with a digit needs them."""
        has_digit = any(map(str.isdigit, word))
        return [self.text(each.name) for each in self.rows if has_digit or not each.dtype.is_numeric()]

    def _column(self, name: str) -> pl.Series:
        if name not in self.rows.columns:
            raise InvalidInputError(f"There is no column or property {name!r}.{did_you_mean(name, self.columns)}")
        return self.rows.get_column(name).alias("value")  # Polars takes some names for patterns

    def _text(self, name: str) -> pl.Series:
        return in_parts(as_text, self.column(name))
