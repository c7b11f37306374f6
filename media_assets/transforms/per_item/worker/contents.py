"""One version of a set or a virtual table."""

from typing import NamedTuple

from media_assets.store.documents import Kind, Ledger, Manifest
from media_assets.store.head import Repository
from media_assets.store.rows.listing import Listing


class Contents(NamedTuple):
    """A virtual table has no `id` or `location`, and every change of it is a new generation."""

    kind: Kind
    listing: Listing
    size: int
    generation: str = ""
    id: str = ""
    location: str = ""

    @classmethod
    def at(cls, repository: Repository, place: str | Ledger) -> "Contents":
        if isinstance(place, Ledger):
            return cls("table", repository.listing(place), place.stop)
        manifest = repository.load(place, Manifest)
        listing = repository.listing(manifest.ledger)
        return cls(manifest.kind, listing, manifest.count, manifest.generation, manifest.id, place)

    def place(self) -> str | Ledger:
        """Where workers find it. A virtual table is copied to the store, until the next collection."""
        return self.location or self.listing.save()
