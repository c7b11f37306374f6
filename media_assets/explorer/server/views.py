"""The store as an address shows it. Whatever is kept here is known by what it holds, so it is never out of date."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, Literal, TypeVar, cast

import cachetools
import polars as pl

from media_assets.errors import NotFoundError
from media_assets.explorer.cards import Place
from media_assets.explorer.listings.changes import changes
from media_assets.explorer.listings.items import ItemListing
from media_assets.explorer.listings.listing import ShownListing
from media_assets.explorer.listings.query import Matches, Query, select
from media_assets.explorer.listings.rows import Failures, TableRows
from media_assets.explorer.server.search import Searcher
from media_assets.store.names import did_you_mean
from media_assets.store.store import Store

TAG = "tag:"
_HELD_BYTES, _LISTINGS = 500 << 20, 64
_Value = TypeVar("_Value")


class Address(Query, frozen=True):
    """`at` and `base` are a branch, or a tag after `tag:`. With `base`, only what differs from there is shown."""

    at: str = ""
    set: str = ""
    version: int = 0
    base: str = ""
    base_version: int = 0
    tab: Literal["", "failed", "history"] = ""
    pictures: str = ""
    search: str = ""
    like: str = ""
    item: str = ""
    start: int = 0
    count: int = 60


def _weight(listing: ShownListing) -> float:
    """One that is larger than the cache is still kept, alone."""
    return min(max(listing.rows.estimated_size(), _HELD_BYTES / _LISTINGS), _HELD_BYTES)


class Memo(Generic[_Value]):
    """Requests that come together wait for one of them to do the work."""

    def __init__(self, size: int, weight: Callable[[_Value], float] | None = None) -> None:
        cache = cachetools.LRUCache[Hashable, _Value](size, weight)
        once = cachetools.cached(cache, lambda key, make: key, condition=threading.Condition())
        self.get: Callable[[Hashable, Callable[[], _Value]], _Value] = once(lambda key, make: make())


class Views:
    def __init__(self, store: Store) -> None:
        self.store, self.home = store, TAG + store.tag_name if store.tag_name else store.branch
        self._places, self._pinned = Memo[dict[str, Place]](8), Memo[Place](32)
        self._listings, self._selections = Memo[ShownListing](_HELD_BYTES, _weight), Memo[tuple[pl.Series, str]](8)
        self.summaries, self.searcher = Memo[object](1024), Searcher()

    def branches_and_tags(self) -> list[str]:
        return [*dict.fromkeys([self.home, *self.store.branches(), *(TAG + name for name in self.store.tags())])]

    def store_at(self, at: str) -> Store:
        if at not in ("", self.home) and at not in (known := self.branches_and_tags()):
            raise NotFoundError(f"There is no branch or tag {at!r}.{did_you_mean(at, known)}")
        at = at or self.home
        return self.store.at_tag(at.removeprefix(TAG)) if at.startswith(TAG) else self.store.on_branch(at)

    def places(self, at: str) -> dict[str, Place]:
        def read() -> dict[str, Place]:
            return {name: Place(each, at or self.home) for name, each in self.store_at(at).sets().items()}

        return self._places.get((self.store.last_commit(), at), read)

    def place(self, at: str, name: str, version: int = 0) -> Place | None:
        place = self.places(at).get(name)
        if not (place and version):
            return place
        opened = place.set
        return self._pinned.get((opened.etag, at, version), lambda: Place(opened.at(version), place.at, True))

    def sides(self, address: Address) -> tuple[Place | None, Place | None]:
        """Before and after. At least one is there, and the second always is without a `base`."""
        before = self.place(address.base, address.set, address.base_version) if address.base else None
        after = self.place(address.at, address.set, address.version)
        if not (before or after):
            hint = did_you_mean(address.set, self.places(address.at)) or " It appears here once it is built."
            raise NotFoundError(f"There is no set {address.set!r} at {address.at or self.home!r}.{hint}")
        return before, after

    def shown(self, address: Address) -> Place:
        before, after = self.sides(address)
        return cast(Place, after or before)

    def listing(self, address: Address) -> ShownListing:
        return self._listings.get(*self._recipe(address))

    def selection(self, address: Address) -> Matches:
        key, make = self._recipe(address)
        listing, query = self._listings.get(key, make), [getattr(address, name) for name in Query.__struct_fields__]
        return Matches(listing, *self._selections.get((key, *query), lambda: select(listing, address)[1:]))

    def _recipe(self, address: Address) -> tuple[Hashable, Callable[[], ShownListing]]:
        """All that a listing is made of, and how to make it."""
        before, after = sides = self.sides(address)
        shown = cast(Place, after or before)
        key = [address.set, address.base, *(side and (side.set.etag, side.at, side.is_pinned) for side in sides)]
        if address.tab == "failed":
            return (*key, self.store.last_commit()), lambda: Failures(shown, before)
        if address.search or address.like:
            store, asked = self.store_at(address.at), (address.search, address.like)
            return (*key, store.last_commit(), *asked), lambda: self.searcher.found(store, shown, *asked)
        if shown.set.kind == "table":  # its rows show the items of other sets
            others = [each for side in sides if side for each in self.places(side.at).values()]
            key += [address.pictures, *(each.set.etag for each in others if each.set.kind == "media_set")]
        if address.base:
            return tuple(key), lambda: changes(before, after)
        return tuple(
            key
        ), lambda: TableRows(shown, address.pictures) if shown.set.kind == "table" else ItemListing(shown)
