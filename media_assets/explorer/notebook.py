"""Previews, sets and items as HTML for Jupyter, with their pictures inside."""

import base64
import sys
from typing import Any

import jinja2

from media_assets.explorer import cards
from media_assets.media.previews import preview as picture_of
from media_assets.previews.preview import Preview
from media_assets.store.media.item import Item
from media_assets.store.media.metadata import encode
from media_assets.store.sets import MediaSet, StoredSet

PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "pages"), autoescape=True, undefined=jinja2.StrictUndefined
)
_CARDS, _RESULTS, _ROWS = 50, 8, 20


def register_pictures() -> None:
    """Have a running IPython draw previews, sets and items, which know nothing of how they are shown."""
    if shell := sys.modules["IPython"].get_ipython():
        for kind in (Item, StoredSet, Preview):
            shell.display_formatter.formatters["text/html"].for_type(kind, html_of)


def html_of(shown: Preview | StoredSet[Any] | Item) -> str:
    if isinstance(shown, Item):
        card = cards.of_item((shown.label, shown.mime, encode(shown.metadata, shown.label), *shown._blob))
        cards.add_excerpts([card], shown._opener)
        jpeg = picture_of(shown, 2 * cards.PICTURE_SIZE)
        return _render([], [card], {shown.sha256: jpeg} if jpeg else {}, layout="single")
    if isinstance(shown, Preview):
        listed, stored = cards.of_preview(shown), shown.input or shown.output
        lines = [shown.summary, *shown.notes]
        listed = sorted(listed, key=lambda card: not card.error)[:_CARDS] if len(listed) > _CARDS else listed
        drawn = [each for card in listed for each in (card, *card.results[:_RESULTS])]
        pictures = dict(cards.draw(drawn, stored._repository.blobs)) if stored else {}
        return _render(lines, listed, pictures, layout="pairs" if any(card.results for card in listed) else "grid")
    if not shown.exists():
        return _render([f"{shown.name} does not exist yet."], [], {})
    failed = shown.failures().height
    noun = "items" if isinstance(shown, MediaSet) else "rows"
    lines = [f"{shown.name}: {len(shown):,} {noun}, version {shown.version}{f', {failed:,} failed' if failed else ''}."]
    if not isinstance(shown, MediaSet):
        return _render(lines, [], {}) + str(shown.scan().head(_ROWS).collect()._repr_html_())  # type: ignore[attr-defined]
    listed = [card for card in cards.of_set(shown, _ROWS) if not card.error]
    cards.add_excerpts(listed, shown._repository.blobs)
    return _render(lines, listed, dict(cards.draw(listed, shown._repository.blobs)))


def _render(lines: list[str], listed: list[cards.Card], pictures: dict[str, bytes], layout: str = "grid") -> str:
    encoded = {name: base64.b64encode(jpeg).decode() for name, jpeg in pictures.items()}
    return PAGES.get_template("notebook.html").render(
        lines=lines, cards=listed, pictures=encoded, layout=layout, most_results=_RESULTS
    )
