"""The objects that are really in a store."""

import re
from dataclasses import dataclass

from media_assets.store.objects.storage import Listed, Storage

_FOLDERS = ("blobs", "log", "manifests", "packs", "probes", "progress", "segments", "tags")
_ENTRY = re.compile(r"log/(\d{12})\.json")
# Anything else that someone keeps under the store's root is not ours to remove.
_OURS = re.compile(r"\w+/[0-9a-f]{2}/[0-9a-f]{30}(-[0-9a-f]{16}\.\w+)?|log/\d{12}\.json\.[0-9a-f]{32}\.tmp")


@dataclass(frozen=True)
class Inventory:
    objects: dict[str, Listed]
    entries: list[int]

    @classmethod
    def take(cls, storage: Storage) -> "Inventory":
        found = {location: listed for folder in _FOLDERS for location, listed in storage.list(folder).items()}
        return cls(
            {location: listed for location, listed in found.items() if _OURS.fullmatch(location)},
            sorted(int(match[1]) for match in map(_ENTRY.fullmatch, found) if match),
        )
