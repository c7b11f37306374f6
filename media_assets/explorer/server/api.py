"""What the page asks of the store. Each answer is a function of an address."""

import polars as pl

from media_assets.errors import NotFoundError
from media_assets.explorer.cards import Place, of_item, shortened
from media_assets.explorer.listings import query
from media_assets.explorer.listings.rows import Failures
from media_assets.explorer.server.search import searchable
from media_assets.explorer.server.views import Address, Views
from media_assets.store.sets import MediaSet

_MOST_CARDS, _MOST_PARTS, _LISTED_TEXT = 200, 24, 600
_COVERS = 4


def commit(views: Views, address: Address) -> object:
    return views.store.last_commit()


def store(views: Views, address: Address) -> object:
    after, before = views.places(address.at), views.places(address.base) if address.base else {}
    sets = [_set(place, before.get(name)) for name, place in sorted((before | after).items())]
    sets.sort(key=lambda each: each["kind"] == "table")
    places = {"home": views.home, "places": views.branches_and_tags()}
    return {"title": views.store.url, **places, "sets": sets, "search": searchable(after)}


def _set(place: Place, before: Place | None) -> dict[str, object]:
    opened = place.set
    return {
        "name": opened.name,
        "kind": opened.kind,
        "count": len(opened),
        "failed": Failures.of(place, before).height,
        "version": opened.version,
        "committed_at": opened.committed_at,
        "inputs": opened.inputs(),
    }


def summary(views: Views, address: Address) -> object:
    """What takes a pass over a set: its changes, or its bytes and a few of its items."""
    if address.base:
        return {"changes": views.listing(address).tally()}
    place = views.shown(address)
    if not isinstance(opened := place.set, MediaSet):
        return {"columns": opened.scan().collect_schema().names()}

    def read() -> object:
        pictured = pl.col("path").filter(pl.col("mime").str.contains("^image/|^video/|pdf$"))
        some = pictured.gather_every(len(opened) // _COVERS or 1).head(_COVERS).implode()
        size, paths = opened.scan().select(pl.col("size").sum(), some).collect().row(0)
        return {"bytes": size, "covers": [of_item(item, place) for item in opened.items(paths)]}

    return views.summaries.get((opened.etag, place.at), read)


def cards(views: Views, address: Address) -> object:
    selected = views.selection(address)
    page = selected.cards(max(address.start, 0), max(0, min(address.count, _MOST_CARDS)), _MOST_PARTS)
    shape = {"layout": selected.layout, "group": selected.group, "total": selected.numbers.len()}
    return selected.listing.described() | shape | {"cards": shortened(page, _LISTED_TEXT)}


def facets(views: Views, address: Address) -> object:
    listing = views.listing(address)
    return {"columns": listing.columns, "types": listing.tally(), "folders": query.folders(listing, address.folder)}


def card(views: Views, address: Address) -> object:
    """In full, with its neighbours if the filter lets it through."""
    listing, numbers, group = selected = views.selection(address)
    if (number := listing.ids.index_of(address.item)) is None:
        raise NotFoundError(f"{address.set!r} has nothing at {address.item!r} now. It may be in an earlier version.")
    if (position := numbers.list.contains(number).index_of(True) if group else numbers.index_of(number)) is None:
        return {"card": listing.full_card(number), "key": listing.key_of(number)}
    shown = selected.cards(position, 1, _MOST_PARTS)[0] if group else listing.full_card(number)
    key = None if group else listing.key_of(number)
    firsts = numbers.list.first() if group else numbers
    before, after = (listing.ids[firsts[at]] if 0 <= at < firsts.len() else None for at in (position - 1, position + 1))
    return {"card": shown, "key": key, "position": position, "total": numbers.len(), "previous": before, "next": after}


def history(views: Views, address: Address) -> object:
    return views.shown(Address(at=address.at, set=address.set)).set.history().reverse().to_dicts()


def lineage(views: Views, address: Address) -> object:
    """Of a path or a key: where it came from, what came of it, what happened to it, and where it failed."""
    failures = [
        {"set": name, **failure}
        for name, place in views.places(address.at).items()
        if name == address.set or address.set in place.set.inputs()
        for failure in place.set.failures().filter(path=address.item).to_dicts()
    ]
    kinds = {name: place.set.kind for name, place in views.places(address.at).items()}
    return {"why": views.store_at(address.at).why(address.set, address.item), "failures": failures, "kinds": kinds}


ANSWERS = {each.__name__: each for each in (commit, store, summary, cards, facets, card, history, lineage)}
