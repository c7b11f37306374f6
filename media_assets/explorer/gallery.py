"""The explorer's page for a set, a preview or a comparison, in a folder that needs no server."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import msgspec

from media_assets.errors import InvalidInputError, TransientError
from media_assets.explorer import drawing, sections
from media_assets.explorer.cards import Media, flattened
from media_assets.explorer.page import page
from media_assets.explorer.sections import Section
from media_assets.failures import TRANSIENT, Failure
from media_assets.previews.preview import Preview
from media_assets.sources.folder.feedback import GALLERY_MARK
from media_assets.store.media.mime import extension
from media_assets.store.sets import MediaSet, Table

Progress = Callable[[str, int, int], None]

_PICTURE_SIZE = 1280
_TEXT_BYTES, _LEAST_TEXT_BYTES, _MOST_TEXT_BYTES = 16 << 20, 200, 100_000
_DRAFT = ".unfinished"
_OURS = re.compile(r"[0-9a-f]{64}(-\d+)?\.\w+")


def gallery(
    shown: MediaSet | Table | Preview,
    folder: str | os.PathLike[str],
    *,
    media: bool = False,
    on_progress: Progress | None = None,
) -> Path:
    """Write a page and its pictures to a new folder or over an earlier gallery, and return the page.

    With `media`, the items themselves are copied too, so that they play and can be downloaded.
    """
    if isinstance(shown, Preview):
        listed, notes = sections.of_preview(shown), [shown.summary, *shown.notes]
    elif isinstance(shown, MediaSet | Table):
        listed, notes = [sections.of_set(shown)], [f"Version {shown.version}"]
    else:
        raise InvalidInputError(f"{shown!r:.100} cannot be shown. Pass a preview, or a set from the store.")
    return write(folder, shown.name, notes, listed, media=media, on_progress=on_progress)


def write(
    folder: str | os.PathLike[str],
    title: str,
    notes: Sequence[str],
    listed: Sequence[Section],
    *,
    media: bool = False,
    on_progress: Progress | None = None,
) -> Path:
    cards = flattened(card for section in listed for card in (*section.cards, *section.failures))
    shown, root = [card.media for card in cards if card.media], Path(folder).expanduser()
    files = _Files(root, max(_LEAST_TEXT_BYTES, min(_TEXT_BYTES // (len(shown) or 1), _MOST_TEXT_BYTES)))
    try:
        _claim(root)
        files.draw(shown, partial(on_progress or (lambda name, done, total: None), title))
        files.copy(shown if media else [])
        data = msgspec.json.encode({"title": title, "notes": notes, "sets": listed}, enc_hook=files.located)
        (root / "index.html").write_bytes(page(data))
    except OSError as error:
        raise InvalidInputError(f"The gallery cannot be written to {root}: {error}. Name another folder.") from error
    if away := [each.error for each in files.failures.values() if each.cause == TRANSIENT]:
        raise TransientError(f"The gallery in {root} lacks {len(away):,} of its items. Write it again. {away[0]}")
    return root / "index.html"


def _claim(root: Path) -> None:
    if "://" in str(root) or root.parts[:1] == ("s3:",):
        raise InvalidInputError("A gallery is written to a local folder. Name one, and upload it afterwards.")
    root.mkdir(parents=True, exist_ok=True)
    if not (root / GALLERY_MARK).exists() and any(root.iterdir()):
        raise InvalidInputError(f"{root} holds files and is not a gallery. Name a new or an empty folder.")
    (root / GALLERY_MARK).touch()


class _Files:
    """They are named after their items' hashes, so those of an earlier gallery can stay."""

    def __init__(self, root: Path, text_bytes: int) -> None:
        self._root, self._text_bytes, self._copied = root, text_bytes, set[str]()
        self.failures: dict[tuple[str, int], Failure] = {}

    def draw(self, shown: Iterable[Media], report: Callable[[int, int], None]) -> None:
        folder = self._root / "pictures"
        missing = _missing(folder, {name: each for each in shown if (name := drawing.picture_name(each))})
        for name, outcome in drawing.draw(missing, _PICTURE_SIZE, report):
            if isinstance(outcome, Failure):
                self.failures[missing[name].item.sha256, missing[name].page] = outcome
            else:
                (folder / _DRAFT).write_bytes(outcome)
                (folder / _DRAFT).rename(folder / name)

    def copy(self, shown: Iterable[Media]) -> None:
        folder, wanted = self._root / "media", {_file_name(each): each for each in shown}
        self._copied = set(wanted)
        for name, each in _missing(folder, wanted).items():
            try:
                with each.item.open() as stream, (folder / _DRAFT).open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
                (folder / _DRAFT).rename(folder / name)
            except TransientError as error:
                self.failures[each.item.sha256, each.page] = Failure(str(error), TRANSIENT)
                self._copied.remove(name)

    def located(self, media: Media) -> object:
        key, found = (media.item.sha256, media.page), media.described()
        if self._copied and (name := _file_name(media)) in self._copied:
            found["file"] = f"media/{name}"
        if media.kind == "text":
            if isinstance(text := drawing.excerpt(media, self._text_bytes), str):
                return found | {"text": text}
            self.failures[key] = text
        if key in self.failures:
            return found | {"reason": self.failures[key].error}
        return found | ({"picture": f"pictures/{picture}"} if (picture := drawing.picture_name(media)) else {})


def _file_name(media: Media) -> str:
    """Under its own extension, an item's HTML or SVG would run wherever the gallery is published."""
    suffix = extension(media.item.mime) if media.is_inert or media.kind == "pdf" else ""
    return media.item.sha256 + (suffix or (".txt" if media.kind == "text" else ".bin"))


def _missing(folder: Path, wanted: Mapping[str, Media]) -> dict[str, Media]:
    """What is no longer wanted goes. A file that is not named like ours is someone's own."""
    if wanted or folder.name == "pictures":
        folder.mkdir(exist_ok=True)
    present = set(filter(_OURS.fullmatch, os.listdir(folder))) if folder.exists() else set()
    for stale in present - wanted.keys():
        (folder / stale).unlink()
    return {name: each for name, each in wanted.items() if name not in present}
