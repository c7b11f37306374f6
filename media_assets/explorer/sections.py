"""Sets, previews and comparisons as finished lists of cards, for whatever shows them without a server."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from media_assets.explorer.cards import Card, Place
from media_assets.explorer.listings.changes import changes
from media_assets.explorer.listings.items import ItemListing
from media_assets.explorer.listings.listing import ShownListing
from media_assets.explorer.listings.query import Query, select
from media_assets.explorer.listings.rows import Failures, TableRows
from media_assets.previews.pairs import Pair
from media_assets.previews.preview import Preview
from media_assets.store.sets import MediaSet, Table

_MEMBERS = 3


class Section(Struct):
    """`count` and `failed` include the cards that are left out."""

    name: str
    kind: str
    layout: str
    cards: list[Card]
    count: int
    failures: list[Card] = []
    failed: int = 0
    titles: Sequence[str] = ()
    cells: list[str] = []
    label: str = ""
    changes: dict[str, int] | None = None


def of_set(opened: MediaSet | Table, limit: int | None = None) -> Section:
    place = Place(opened)
    return _section(place, _listing(place), Failures(place), limit)


def of_comparison(
    before: Mapping[str, MediaSet | Table], after: Mapping[str, MediaSet | Table], limit: int
) -> Iterator[Section]:
    """One for each set that differs or newly fails."""
    for name in sorted({*before, *after}):
        old, new = (Place(sets[name]) if name in sets else None for sets in (before, after))
        shown, listing = Place(after.get(name) or before[name]), changes(old, new)
        section = _section(shown, listing, Failures(shown, old), limit)
        if section.count or section.failed:
            yield replace(section, changes=listing.tally())


def of_preview(preview: Preview) -> list[Section]:
    """Each input beside its own results or error. A function of whole sets has a section for each side."""
    given, pairs, step = preview.input, preview.pairs(), list(preview.processed)[-1]
    failures = [
        Card(path or name, f"failure {number}", f"Failed in {name}", error=error, traceback=traceback)
        for number, (name, path, error, traceback) in enumerate(preview.failures().rows())
        if not (pairs and path and name == step)
    ]
    if given and pairs:
        inputs, results = _every_card(given), _every_card(preview.output) if preview.output else []
        cards = [_paired(pair, inputs, results) for pair in pairs]
        failures = [card for card in cards if card.error] + failures
        layout = "pairs" if all(len(card.parts) == 2 for card in cards) else "strips"
        sections = [Section(preview.name, given.kind, layout, cards, len(cards))]
    else:
        sections = [replace(of_set(each), label="Output") for each in preview.outputs.values()]
        if given:
            sections.append(replace(of_set(given), name=given.name.removesuffix(".sample"), label="Input"))
    first_section, *others = sections or [Section(preview.name, "table", "grid", [], 0)]
    return [replace(first_section, failures=failures, failed=len(failures)), *others]


def _listing(place: Place) -> ShownListing:
    return ItemListing(place) if isinstance(place.set, MediaSet) else TableRows(place)


def _every_card(opened: MediaSet | Table) -> list[Card]:
    listing = _listing(Place(opened))
    return listing.cards(range(listing.rows.height))


def _paired(pair: Pair, inputs: list[Card], results: list[Card]) -> Card:
    """Of a group, the first few members stand for all."""
    first, count = inputs[pair.inputs[0]], len(pair.inputs)
    label = "Input" if count == 1 else f"Input, one of {count:,}"
    given = [replace(inputs[number], label=label) for number in pair.inputs[:_MEMBERS]]
    # A row of results is about its input, which stands beside it already.
    made = [each if each.is_item else Card("", values=each.values) for each in map(results.__getitem__, pair.results)]
    made += [Card("", error=pair.error, traceback=pair.traceback)] if pair.error else []
    title = results[pair.results[0]].title if count > 1 and pair.results else first.title
    return Card(title, first.id, parts=[*given, *(made or [Card("")])], error=pair.error)


def _section(place: Place, listing: ShownListing, failures: Failures, limit: int | None) -> Section:
    selected = select(listing, Query())
    return Section(
        place.set.name,
        place.set.kind,
        selected.layout,
        selected.cards(0, limit),
        selected.numbers.len(),
        failures.cards(range(failures.rows.height)[:limit]),
        failures.rows.height,
        listing.titles,
        listing.cells,
    )
