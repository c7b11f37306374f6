"""Sets and previews as cards: what the notebook, the gallery and the terminal each draw in their own way."""

import reprlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl
from rich.filesize import decimal

from media_assets.compute.pool import WorkerPool
from media_assets.errors import TransientError
from media_assets.explorer.pictures import DrawPreviews
from media_assets.media.previews import PREVIEWABLE
from media_assets.previews.preview import Preview
from media_assets.store.blobs.reader import BlobReader
from media_assets.store.media import items
from media_assets.store.media.item import Blob, Opener
from media_assets.store.media.metadata import EMPTY
from media_assets.store.rows.segments import KEY, collect
from media_assets.store.sets import MediaSet, Table

PICTURE_SIZE = 256
_PICTURE_TIMEOUT_S, _VALUE, _EXCERPT = 30, 300, 600


@dataclass(slots=True)
class Card:
    """An item or a row, with what was made of it."""

    title: str
    detail: str = ""
    text: str = ""
    handle: tuple[Any, ...] | None = None
    """For an item, its row in the listing."""
    results: list["Card"] = field(default_factory=list)
    error: str = ""
    traceback: str = ""

    @property
    def picture(self) -> str | None:
        """A name for its picture, if it may have one. Equal bytes share it."""
        return self.handle[3] if self.handle and self.handle[1].startswith(PREVIEWABLE) else None


def of_set(opened: MediaSet | Table, limit: int | None = None) -> list[Card]:
    """Its first items or rows, after the inputs that failed."""
    failed = opened.failures()[:limit].select("path", "error", "traceback").rows()
    cards = [card for _, card in _cards(opened, limit)]
    return [Card(path, error=error, traceback=traceback) for path, error, traceback in failed] + cards


def of_preview(preview: Preview) -> list[Card]:
    """Each input with its results or its error, then the results and errors that belong to no one input."""
    inputs = [card for _, card in _cards(preview.input, None)] if preview.input else []
    named: dict[str | None, list[Card]] = defaultdict(list)
    for card in inputs:
        named[card.title].append(card)
    loose: list[Card] = []
    for name, output in preview.outputs.items():
        made = list(_cards(output, None))
        counts, placed = Counter(origin for origin, _ in made), Counter[str]()
        for origin, card in made:
            card.detail = " · ".join(filter(None, (name if len(preview.outputs) > 1 else "", card.detail)))
            # Rows share their item's path. As many results as rows are taken to be one for each, in order.
            rows = named[origin]
            (rows[placed[origin] if counts[origin] == len(rows) else -1].results if rows else loose).append(card)
            placed[origin] += 1
    step = list(preview.processed)[-1]
    for name, path, error, traceback in preview.failures().rows():
        if name == step and named[path]:
            named[path][0].error, named[path][0].traceback = error, traceback
        else:
            loose.insert(0, Card(path or name, f"failed in {name}", error=error, traceback=traceback))
    cards = inputs + loose
    if stored := preview.input or preview.output:
        add_excerpts(cards, stored._repository.blobs)
    return cards


def of_item(handle: tuple[Any, ...]) -> Card:
    path, mime, metadata, _, size = handle[:5]
    return Card(path, f"{mime} · {decimal(size)}", "" if metadata == EMPTY else metadata[:_VALUE], handle)


def _cards(opened: MediaSet | Table, limit: int | None) -> Iterator[tuple[str, Card]]:
    """Each with the path of the input that it came from."""
    if isinstance(opened, MediaSet):
        rows = (
            opened._listing()
            .live(newest=True)
            .sort(KEY)
            .select(*items.HANDLE, pl.coalesce("derived_from_path", KEY).alias("origin"))
        )
        for *handle, origin in collect(rows.slice(0, limit)).iter_rows():
            yield origin, of_item(tuple(handle))
        return
    for number, row in enumerate(opened.scan().slice(0, limit).collect().iter_rows(named=True), 1):
        path = row.pop("path") if isinstance(row.get("path"), str) else None
        text = "\n".join(f"{column}: {_shortened(value)}" for column, value in row.items())
        yield path or "", Card(path or f"row {number:,}", text=text)


def _shortened(value: object) -> str:
    return reprlib.repr(value) if isinstance(value, bytes | list | dict) else str(value)[:_VALUE]


def flattened(cards: Iterable[Card]) -> Iterator[Card]:
    for card in cards:
        yield card
        yield from card.results


def add_excerpts(cards: Iterable[Card], reader: Opener) -> None:
    """Show how each text begins."""
    for card in flattened(cards):
        if card.handle and (card.handle[1].startswith("text/") or card.handle[1].endswith(("json", "xml", "yaml"))):
            try:
                with reader.open(Blob._make(card.handle[3:]), card.title) as stream:
                    excerpt = stream.read(_EXCERPT).decode(errors="replace")
            except TransientError as error:
                excerpt = str(error)
            card.text = "\n".join(filter(None, (card.text, excerpt)))


def draw(
    cards: Iterable[Card], reader: BlobReader, report: Callable[[int, int], None] = lambda done, total: None
) -> Iterator[tuple[str, bytes]]:
    """The name and JPEG of each picture that can be drawn."""
    tasks = {card.picture: card.handle for card in cards if card.picture}
    names, done = list(tasks), 0
    with WorkerPool(DrawPreviews(reader, PICTURE_SIZE), "Drawing pictures", timeout=_PICTURE_TIMEOUT_S) as pool:
        for indexes, outcomes in pool.run(list(tasks.values())):
            yield from ((names[i], jpeg) for i, jpeg in zip(indexes, outcomes, strict=True) if isinstance(jpeg, bytes))
            report(done := done + len(outcomes), len(names))
