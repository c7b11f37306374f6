"""The folders that hold what was made of a source. If it took them in, each build would nest one more copy."""

import os
from collections.abc import Iterable

from media_assets.store.head import Head

GALLERY_MARK = ".media-assets-gallery"


def exported_folders(head: Head, source: str, declared: Iterable[str]) -> set[str]:
    """Those of the pipeline's exports, and of any other export downstream that the store knows, as real paths."""
    branches = {head.branch, *head.state.branches}
    places = {place.replace("{branch}", branch) for place in declared for branch in branches}
    unreached = {name: progress for name in head.pointers.progress if (progress := head.progress(name))}
    made = [source]
    for name in made:
        for reader in [reader for reader, progress in unreached.items() if name in progress.positions]:
            made.append(reader)
            places.add(unreached.pop(reader).export.destination)
    return {os.path.realpath(place) for place in places if os.path.isabs(place)}
