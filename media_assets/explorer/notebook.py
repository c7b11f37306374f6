"""Previews, sets and items as HTML for Jupyter, with their pictures inside. A notebook may run no script."""

import base64
import sys
from typing import Any

import jinja2
from rich.filesize import decimal

from media_assets.explorer import drawing, sections
from media_assets.explorer.cards import Media, flattened, of_item, shortened
from media_assets.explorer.page import WEB
from media_assets.explorer.sections import Section
from media_assets.failures import Failure
from media_assets.previews.preview import Preview
from media_assets.store.media.item import Item
from media_assets.store.sets import MediaSet, StoredSet, Table

_TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(WEB), autoescape=True, undefined=jinja2.StrictUndefined)
_PREVIEW_CARDS, _SET_CARDS, _PARTS, _TEXT = 50, 20, 9, 600
_SMALL, _LARGE = 384, 1024


def register_pictures() -> None:
    """Have a running IPython draw previews, sets and items, which know nothing of how they are shown."""
    if shell := sys.modules["IPython"].get_ipython():
        for kind in (Item, StoredSet, Preview):
            shell.display_formatter.formatters["text/html"].for_type(kind, html_of)


def html_of(shown: Preview | MediaSet | Table | Item) -> str:
    if isinstance(shown, Item):
        return _render([], [Section("", "media_set", "single", [of_item(shown)], 1)], _LARGE)
    if isinstance(shown, Preview):
        listed = sections.of_preview(shown)
        for section in listed:
            section.failures = [card for card in section.failures if not card.parts][:_PREVIEW_CARDS]
            if section.count > _PREVIEW_CARDS:
                section.cards = sorted(section.cards, key=lambda card: not card.error)[:_PREVIEW_CARDS]
        return _render([shown.summary, *shown.notes], listed)
    if not shown.exists():
        return _render([f"{shown.name} does not exist yet."], [])
    section, noun = sections.of_set(shown, _SET_CARDS), "items" if isinstance(shown, MediaSet) else "rows"
    failed, section.failures = f", {section.failed:,} failed" if section.failed else "", []
    return _render([f"{shown.name}: {len(shown):,} {noun}, version {shown.version}{failed}."], [section])


def _render(notes: list[str], listed: list[Section], size: int = _SMALL) -> str:
    cards = [card for section in listed for card in (*section.failures, *section.cards)]
    for card in cards:
        card.parts, card.more = card.parts[:_PARTS], max(0, len(card.parts) - _PARTS)
    shown = [card.media for card in flattened(shortened(cards, _TEXT)) if card.media]
    drawn = dict(drawing.draw({name: each for each in shown if (name := drawing.picture_name(each))}, size))

    def content(media: Media) -> dict[str, Any]:
        found = drawing.excerpt(media, _TEXT) if media.kind == "text" else drawn.get(drawing.picture_name(media) or "")
        if isinstance(found, bytes):
            return {"picture": base64.b64encode(found).decode()}
        return {"reason": found.error} if isinstance(found, Failure) else {"text": found}

    return _TEMPLATES.get_template("notebook.html").render(notes=notes, sections=listed, content=content, size=decimal)
