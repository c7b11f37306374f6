"""What the explorer, galleries, notebooks and the terminal all show, each in its own way."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from media_assets.store.media.item import Item
from media_assets.store.sets import MediaSet, Table

Values = dict[str, str | None]
"""As text, since JavaScript would round a large whole number."""

_TEXT_TYPES = ("json", "/xml", "yaml", "toml", "subrip", "rfc822")


class Place(NamedTuple):
    """A set, with the branch or tag from which the explorer can open it again."""

    set: MediaSet | Table
    at: str = ""
    is_pinned: bool = False
    """Whether its version was asked for, and is not just the newest."""


class Media:
    """An item in its place. Each kind of page says in its own way where the picture is."""

    def __init__(self, item: Item, place: Place | None = None, page: int = 1) -> None:
        self.item, self.place, self.page = item, place, page

    @property
    def kind(self) -> str:
        """image, video, audio, pdf, text or file."""
        mime = self.item.mime
        if mime.startswith(("image/", "video/", "audio/", "text/")):
            return mime.partition("/")[0]
        return "pdf" if mime == "application/pdf" else "text" if mime.endswith(_TEXT_TYPES) else "file"

    @property
    def is_inert(self) -> bool:
        """Whether a browser can be told its type with no risk that it runs."""
        return self.kind in ("image", "video", "audio") and not self.item.mime.endswith("xml")

    def described(self) -> dict[str, object]:
        item = self.item
        return {"path": item.path, "kind": self.kind, "mime": item.mime, "size": item.size, "page": self.page}


class Card(Struct, omit_defaults=True):
    """An item, a row or a failure; or several that stand side by side, as `parts`."""

    title: str
    id: str = ""
    label: str = ""
    media: Media | None = None
    values: Values = {}
    was: Values = {}
    """What the changed values were before."""
    change: str = ""
    error: str = ""
    traceback: str = ""
    parts: list["Card"] = []
    more: int = 0
    """How many parts are left out."""

    @property
    def is_item(self) -> bool:
        """A row's media is only what the row is about."""
        return self.media is not None and self.id == self.media.item.path


def of_item(item: Item, place: Place | None = None, label: str = "") -> Card:
    values = {name: property_text(value) for name, value in item.metadata.items()}
    return Card(item.path, item.path, label, Media(item, place), values)


def property_text(value: object) -> str | None:
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None else str(value)


def flattened(cards: Iterable[Card]) -> Iterator[Card]:
    for card in cards:
        yield card
        yield from card.parts


def shortened(cards: list[Card], most: int) -> list[Card]:
    """With a mark where a value is cut."""
    for card in flattened(cards):
        card.values, card.was = (
            {name: text[:most] + "…" if text and len(text) > most else text for name, text in values.items()}
            for values in (card.values, card.was)
        )
    return cards
