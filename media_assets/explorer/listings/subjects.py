"""Which items the rows of a table are about."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from media_assets.explorer.cards import Media, Place
from media_assets.explorer.listings.items import items_at
from media_assets.store.sets import MediaSet, Table

_SAMPLED, _LONGEST_PATH = 30, 1024


class RowItems(NamedTuple):
    """The media set whose paths are in a column."""

    place: Place
    column: str
    has_pages: bool
    """Whether a column `page` counts the pages of a PDF from 1."""

    def of(self, rows: pl.DataFrame) -> Sequence[Media | None]:
        paths = rows.get_column(self.column)
        found, pages = items_at(self.place, paths.drop_nulls()), rows["page"] if self.has_pages else [1] * len(paths)
        return [
            Media(item, self.place, page if page and item.mime == "application/pdf" else 1) if item else None
            for item, page in zip(map(found.get, paths), pages, strict=True)
        ]


def find_subjects(place: Place, rows: pl.DataFrame, chosen: str = "") -> RowItems | None:
    """The set and column with the most paths in common. What the table was built from wins a tie, then a source."""
    sample = rows.gather_every(rows.height // _SAMPLED + 1).select(pl.selectors.string())
    columns = {each.name: each.drop_nulls().str.head(_LONGEST_PATH).to_list() for each in sample}
    columns = {"path": columns["path"]} if "path" in columns else columns
    pages = rows.get_column("page", default=pl.Series())
    best, most, has_pages = None, 0, pages.dtype.is_integer() and (pages >= 1).all()
    for candidate in _candidates(place, chosen) if columns else ():
        found = items_at(candidate, (path for paths in columns.values() for path in paths))
        for name, paths in columns.items():
            if (count := sum(path in found for path in paths)) > most:
                best, most = RowItems(candidate, name, has_pages), count
        if most == sample.height:
            break
    return best


def _candidates(place: Place, chosen: str) -> Iterator[Place]:
    """A set that is not upstream counts only for a table that has no media upstream."""
    sets, upstream = place.set.siblings(), place.set.inputs()
    for name in upstream:
        upstream += [each for each in sets[name].inputs() if each not in upstream]
    media = {name: each for name, each in sets.items() if isinstance(each, MediaSet)}
    names = [name for name in ([chosen] if chosen else upstream) if name in media]
    for name in names or sorted(media, key=lambda name: bool(media[name].inputs())):
        yield Place(_as_of(media[name], place.set), place.at, True) if place.is_pinned else Place(media[name], place.at)


def _as_of(media: MediaSet, table: MediaSet | Table) -> MediaSet:
    """An earlier version of a table is about the items as they were then."""
    earlier = media.history().filter(pl.col("committed_at") <= table.committed_at)["version"]
    return media.at(earlier[-1]) if earlier.len() else media
