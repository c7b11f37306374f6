"""Search by words, meaning or likeness, where the store holds the ready-made library."""

import io
import threading
from collections.abc import Collection

import polars as pl

from media_assets.compute.pool import WorkerPool
from media_assets.errors import InvalidInputError, NotFoundError
from media_assets.explorer import pictures
from media_assets.explorer.cards import Place
from media_assets.explorer.listings.items import items_at
from media_assets.explorer.listings.rows import RowListing
from media_assets.failures import Failure
from media_assets.library.search import MEANINGS, PICTURES, TEXTS, search
from media_assets.store.media.item import Item
from media_assets.store.store import Store

_SEARCHED = "originals"
_RESULTS, _TIMEOUT_S = 120, 300  # the first search may download the models


def searchable(names: Collection[str]) -> dict[str, object] | None:
    has_vectors = any(name in names for name in (*MEANINGS, *PICTURES))
    is_library = _SEARCHED in names and (has_vectors or any(name in names for name in TEXTS))
    return {"set": _SEARCHED, "has_vectors": has_vectors} if is_library else None


class Searcher:
    """It has a worker, because it decodes the item to be like, and keeps models in memory."""

    def __init__(self) -> None:
        self._pool = WorkerPool(pictures.Decode(), "The explorer's search", workers=1, timeout=_TIMEOUT_S)
        self._lock = threading.Lock()

    def found(self, store: Store, place: Place, text: str, like: str) -> RowListing:
        if (item := items_at(place, [like]).get(like)) is None and like:
            raise NotFoundError(f"{place.set.name!r} has no item at {like!r} to be like. Pick another.")
        with self._lock:
            outcome = pictures.run_one(self._pool, (_search, store, text, item))
        if isinstance(outcome, Failure):
            raise InvalidInputError(outcome.error)
        rows = pl.DataFrame.deserialize(io.BytesIO(outcome)).with_columns(pl.col("score").round(2))
        filled = [each.name for each in rows if each.count() or each.name == "path"]
        listing = RowListing(place, rows[filled], (), _SEARCHED)
        listing.layout = "table" if "snippet" in filled else "grid"
        return listing


def _search(store: Store, text: str, like: Item | None) -> bytes:
    return search(text, like=like, k=_RESULTS, store=store).serialize()
