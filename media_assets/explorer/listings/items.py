"""The items of a media set."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property, partial

import polars as pl

from media_assets.explorer.cards import Card, Place, of_item, property_text
from media_assets.explorer.listings.listing import ShownListing
from media_assets.explorer.listings.texts import in_parts
from media_assets.store.media.item import Item
from media_assets.store.media.metadata import decode
from media_assets.store.sets import MediaSet

_COLUMNS = ["path", "mime", "size", "added_at"]
_SAMPLED = 2000
_OPENS_A_DICT = r'.\{(?:$|"(?:[^$]|\$[^d]|\$d[^a]|\$da[^t]|\$dat[^e]))'  # other than the tag of a date
_SCALAR = r'^(?:"(?:[^"\\]|\\.)*"|[-+.0-9a-zA-Z]+)'


def items_at(place: Place | None, paths: Iterable[str]) -> dict[str, Item]:
    if not (place and isinstance(place.set, MediaSet)):
        return {}
    return {item.path: item for item in place.set.items(set(paths))}


class ItemListing(ShownListing):
    def __init__(self, place: Place) -> None:
        rows = place.set.scan(sort=True).select(*_COLUMNS, "metadata").collect(engine="in-memory")
        super().__init__(rows, rows["path"], rows["path"])
        self._place, self.types = place, rows["mime"]

    def cards(self, numbers: Sequence[int]) -> list[Card]:
        paths = self.ids.gather(list(numbers)).to_list()
        found = items_at(self._place, paths)
        return [of_item(found[path], self._place) for path in paths]

    @cached_property
    def columns(self) -> list[str]:
        """A property that is too rare to be among these can still be asked for."""
        sample = self.rows["metadata"].gather_every(self.rows.height // _SAMPLED + 1).unique()
        names = sorted({name for text in sample for name in json.loads(text)})
        return [*_COLUMNS, *(f"metadata.{name}" if name in _COLUMNS else name for name in names)]

    def searched(self, word: str) -> list[pl.Series]:
        return self.rows["path", "mime", "metadata"].get_columns()

    def _column(self, name: str) -> pl.Series:
        if name not in _COLUMNS:
            values = in_parts(partial(_property, name=name.removeprefix("metadata.")), self.rows["metadata"])
            if values.count() or name in self.columns:
                return _typed(values)
        return super()._column(name)


def _property(metadata: pl.Series, name: str) -> pl.Series:
    """Parsing a million rows takes seconds, so it is kept for those in which the name may be inside another value."""
    before, after = metadata.str.splitn(f"{json.dumps(name)}:", 2).struct.unnest()
    token = after.str.strip_prefix('{"$date":').str.strip_prefix('{"$datetime":').str.extract(_SCALAR, 0)
    values = token.replace("null", None).str.strip_chars('"')
    escaped = token.str.contains("\\", literal=True).arg_true()
    values.scatter(escaped, token.gather(escaped).str.json_decode(pl.String))
    nested = (after.is_not_null() & (token.is_null() | before.str.contains(_OPENS_A_DICT))).arg_true()
    parsed = (property_text(decode(text).get(name)) for text in metadata.gather(nested))
    return values.scatter(nested, pl.Series(parsed, dtype=pl.String))


def _typed(texts: pl.Series) -> pl.Series:
    """007 stays text. Times are as the clock showed them."""
    if texts.drop_nulls().head(1).str.contains(r"^\d{4}-\d\d-\d\d[T ]").any():
        times = texts.str.head(19).str.replace("T", " ", literal=True).str.to_datetime("%F %T", strict=False)
        return times if times.count() == texts.count() else texts
    for dtype in () if texts.str.contains(r"^0\d").any() else (pl.Int64, pl.Float64):
        if (numbers := texts.cast(dtype, strict=False)).count() == texts.count():
            return numbers
    return texts
