"""Filtering, sorting and grouping. A filter is data: what it says is only ever compared with values."""

import json
import operator
import unicodedata
from collections import defaultdict
from functools import cache
from typing import Literal, NamedTuple

import polars as pl
from msgspec import Struct

from media_assets.errors import InvalidInputError
from media_assets.explorer.cards import Card
from media_assets.explorer.listings.listing import ShownListing

Test = Literal["=", "!=", "<", "<=", ">", ">=", "contains", "is empty", "is not empty"]
_COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ACCENTS = dict.fromkeys(range(0x300, 0x370))
_ANY_ACCENTS = r"(?:[\u0300-\u036f]|\\u03[0-6].)*"
_LONGEST_WORD, _FOLDERS = 200, 200


class Query(Struct, frozen=True):
    words: str = ""
    folder: str = ""
    type: str = ""
    where: tuple[tuple[str, Test, str | int | float], ...] = ()
    sort: str = ""
    descending: bool = False
    group: str | None = None
    """None for the listing's usual groups, and empty for none."""


class Matches(NamedTuple):
    """The numbers of the rows that pass, in order. Under a `group`, a list of them for each of its values."""

    listing: ShownListing
    numbers: pl.Series
    group: str

    @property
    def layout(self) -> str:
        return "strips" if self.group else self.listing.layout

    def cards(self, start: int = 0, count: int | None = None, most_parts: int | None = None) -> list[Card]:
        some = self.numbers.slice(start, count).to_list()
        if not self.group:
            return self.listing.cards(some)
        members = iter(self.listing.cards([number for numbers in some for number in numbers[:most_parts]]))
        titles, cards = self.listing.text(self.group), []
        for numbers in some:
            parts = [next(members) for _ in numbers[:most_parts]]
            for part in parts:
                part.values.pop(self.group, None)
            cards.append(Card(titles[numbers[0]] or "", parts[0].id, parts=parts, more=len(numbers) - len(parts)))
        return cards


def select(listing: ShownListing, query: Query) -> Matches:
    numbers = pl.int_range(listing.rows.height, dtype=pl.UInt32, eager=True)

    def left(values: pl.Series) -> pl.Series:
        return values if numbers.len() == values.len() else values.gather(numbers)

    for values, prefix in ((listing.paths, query.folder), (listing.types, query.type)):
        if prefix and values is not None:
            numbers = numbers.filter(left(values).str.starts_with(prefix))
    for name, test, value in query.where:
        numbers = numbers.filter(left(_passing(listing, name, test, str(value))))
    for word in sorted(query.words.split(), key=len, reverse=True):
        texts = pl.DataFrame({str(n): left(each) for n, each in enumerate(listing.searched(word))})
        found = pl.any_horizontal(pl.all().str.contains(_pattern(word)))
        numbers = numbers.filter(texts.select(found).to_series()) if texts.width else numbers.clear()
    if query.sort:
        values = listing.column(query.sort)
        by = pl.lit(left(listing.text(query.sort) if values.dtype.is_nested() else values))
        order = numbers.to_frame().sort(by, descending=query.descending, nulls_last=True, maintain_order=True)
        numbers = order.to_series()
    elif query.descending:
        numbers = numbers.reverse()
    if group := listing.group if query.group is None else query.group:
        rows = pl.DataFrame({"group": listing.text(group).gather(numbers), "number": numbers})
        numbers = rows.group_by("group", maintain_order=True).agg("number")["number"]
    return Matches(listing, numbers, group)


def folders(listing: ShownListing, within: str) -> list[tuple[str, int]]:
    """The first folders in one, with how many rows each holds."""
    if listing.paths is None:
        return []
    rest = listing.paths.filter(listing.paths.str.starts_with(within)).str.strip_prefix(within)
    names = rest.str.splitn("/", 2).struct.unnest().drop_nulls().to_series()
    return names.value_counts().sort(names.name).head(_FOLDERS).rows()


def _passing(listing: ShownListing, name: str, test: Test, value: str) -> pl.Series:
    values = listing.column(name)
    if test == "contains":
        return listing.text(name).str.contains(_pattern(value))
    if test not in _COMPARISONS:
        return listing.text(name).fill_null("").is_in(["", "[]"]) == (test == "is empty")
    try:
        if values.dtype.is_numeric():
            is_whole = values.dtype.is_integer() and value.removeprefix("-").isdecimal()
            wanted = pl.Series([value]).cast(pl.Int128 if is_whole else pl.Float64)
            if not is_whole:  # 0.1 in 32 bits is not 0.1 in 64
                values = (values if values.dtype.is_float() else values.cast(pl.Float64)).fill_nan(None)
                wanted = wanted.cast(values.dtype)
        elif isinstance(values.dtype, pl.Datetime):
            wanted = pl.Series([value]).str.to_datetime().dt.replace_time_zone(None)
            values = values.dt.replace_time_zone(None).dt.cast_time_unit("us")
            values = values if ":" in value else values.dt.truncate("1d")
        else:
            values, wanted = listing.text(name), pl.Series([value])
    except pl.exceptions.PolarsError:
        example = "a number" if values.dtype.is_numeric() else "a date, as in 2025-06-30 or 2025-06-30 18:00"
        raise InvalidInputError(f"{name!r} cannot be compared with {value!r}. Give {example}.") from None
    passing: pl.Series = _COMPARISONS[test](values, wanted)
    return passing.fill_null(test == "!=")


def _pattern(word: str) -> str:
    """In any case, with or without accents, and as JSON spells it. Folding a million texts would take far longer."""
    if len(word) > _LONGEST_WORD:
        raise InvalidInputError(f"A word to look for may have {_LONGEST_WORD} letters. Give a part of it.")

    def any_spelling(letter: str) -> str:
        forms = {letter, letter.upper(), unicodedata.normalize("NFD", letter), *_accented().get(letter, ())}
        spellings = sorted(forms | {json.dumps(form)[1:-1] for form in forms})
        return f"(?:{'|'.join(map(pl.escape_regex, spellings))}){_ANY_ACCENTS}"

    return "".join(map(any_spelling, _folded(word)))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).translate(_ACCENTS).lower())


@cache
def _accented() -> dict[str, list[str]]:
    """Of the Latin, Greek and Cyrillic letters."""
    forms = defaultdict[str, list[str]](list)
    for letter in map(chr, (*range(0xC0, 0x530), *range(0x1E00, 0x2000))):
        forms[_folded(letter)].append(letter)
    return dict(forms)
