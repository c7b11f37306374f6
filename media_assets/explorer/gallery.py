"""`gallery`: a set or a preview as a static web page."""

import os
import re
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import msgspec

from media_assets.errors import InvalidInputError
from media_assets.explorer import cards
from media_assets.explorer.notebook import PAGES
from media_assets.previews.preview import Preview
from media_assets.sources.folder.feedback import GALLERY_MARK
from media_assets.store.sets import MediaSet, Table

_DRAFT = ".unfinished"
_PICTURE = re.compile(r"[0-9a-f]{64}\.jpg")


def gallery(
    shown: MediaSet | Table | Preview,
    folder: str | os.PathLike[str],
    *,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> Path:
    """Write a paged, filterable page and its pictures to a new folder or over an earlier gallery. Returns the page."""
    if isinstance(shown, Preview):
        listed, lines, stored = cards.of_preview(shown), [shown.summary, *shown.notes], shown.input or shown.output
    elif isinstance(shown, MediaSet | Table):
        listed, lines, stored = cards.of_set(shown), [f"Version {shown.version}"], shown
    else:
        raise InvalidInputError(f"{shown!r:.100} cannot be shown. Pass a preview, or a set from the store.")
    root = Path(folder).expanduser()
    try:
        pictures = _claim(root)
        wanted = {f"{card.picture}.jpg": card for card in cards.flattened(listed) if card.picture}
        present = set(filter(_PICTURE.fullmatch, os.listdir(pictures)))  # any other file is someone's own
        for stale in present - wanted.keys():
            (pictures / stale).unlink()
        report = partial(on_progress or (lambda name, done, total: None), shown.name)
        missing = [card for file, card in wanted.items() if file not in present]
        for name, jpeg in cards.draw(missing, stored._repository.blobs, report) if stored else ():
            (pictures / _DRAFT).write_bytes(jpeg)
            (pictures / _DRAFT).rename(pictures / f"{name}.jpg")
            present.add(f"{name}.jpg")
        # Only "<" could end the script element or start a comment in it, and JSON can spell that another way.
        data = msgspec.json.encode([_packed(card, present) for card in listed]).decode().replace("<", r"\u003c")
        page = PAGES.get_template("gallery.html").render(
            name=shown.name, lines=lines, data=data, layout="pairs" if any(c.results for c in listed) else "grid"
        )
        (root / "index.html").write_text(page, encoding="utf-8")
    except OSError as error:
        raise InvalidInputError(f"The gallery cannot be written to {root}: {error}. Name another folder.") from error
    return root / "index.html"


def _claim(root: Path) -> Path:
    if "://" in str(root) or root.parts[:1] == ("s3:",):
        raise InvalidInputError("A gallery is written to a local folder. Name one, and upload it afterwards.")
    root.mkdir(parents=True, exist_ok=True)
    if not (root / GALLERY_MARK).exists() and any(root.iterdir()):
        raise InvalidInputError(f"{root} holds files and is not a gallery. Name a new or an empty folder.")
    (root / GALLERY_MARK).touch()
    (root / "pictures").mkdir(exist_ok=True)
    return root / "pictures"


def _packed(card: cards.Card, present: Collection[str]) -> list[object]:
    """In the order in which the page's script reads it, with no empty fields at the end."""
    picture = card.picture if f"{card.picture}.jpg" in present else ""
    results = [_packed(result, present) for result in card.results]
    fields: list[object] = [card.title, card.detail, picture, card.text, results, card.error, card.traceback]
    while not fields[-1] and len(fields) > 1:
        fields.pop()
    return fields
