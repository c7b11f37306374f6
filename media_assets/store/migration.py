"""Documents of format 1 as those of today. They are converted as they are read, and never rewritten in place."""

import hashlib
from typing import Any

import msgspec
from msgspec.structs import replace

from media_assets.store.documents import Manifest


def manifest_of_today(manifest: Manifest) -> Manifest:
    """Only per-item tables had keys, and those were always paths."""
    ledger = manifest.ledger
    if manifest.kind == "table" and not ledger.key and any(each.first_key is not None for each in ledger.segments):
        return replace(manifest, ledger=replace(ledger, key=("path",)))
    return manifest


def progress_of_today(data: bytes) -> bytes:
    """Its typed parts were one mapping of `notes`."""
    return msgspec.json.encode(_typed(msgspec.json.decode(data))) if b'"notes":' in data else data


def _typed(progress: dict[str, Any]) -> dict[str, Any]:
    if "staged" in progress:
        progress["staged"] = _typed(progress["staged"])
    if (notes := progress.pop("notes", None)) is None:
        return progress

    def taken(**names: str) -> dict[str, Any]:
        return {new: notes[old] for new, old in names.items() if old in notes}

    settings = notes.get("settings", {})
    if columns := settings.get("input's columns"):
        settings["input's columns"] = hashlib.sha256(columns.encode()).hexdigest()
    return progress | {
        "settings": settings,
        "replaces": [name.removeprefix("output:") for name in notes if name.startswith("output:") and notes[name]],
        "writes_outside": bool(settings.get("destination")),
        "items": taken(shapes="shapes", lookups="lookups", accepted="accepted", since="since", is_light="light"),
        "source": taken(is_expendable="expendable"),
        "export": taken(destination="destination", from_store="from the store", checks_all="checking all"),
    }
