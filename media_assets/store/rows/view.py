"""What a reader sees of a set in each read mode."""

from dataclasses import dataclass
from typing import Literal, get_args

import polars as pl

from media_assets.store.names import check_choice
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import KEY, SEQ

ReadMode = Literal["added", "previous", "current", "removed"]


@dataclass(frozen=True)
class Seen:
    """What an earlier build saw: `listing` up to row `stop`. Row numbers mean the same only within one generation."""

    listing: Listing
    stop: int
    same_generation: bool


@dataclass(frozen=True)
class View:
    """Rows before `start` are `previous`, and those from there up to `stop` are `added`."""

    listing: Listing
    start: int
    stop: int
    default: ReadMode = "current"
    seen: Seen | None = None

    @classmethod
    def whole(cls, listing: Listing) -> "View":
        return cls(listing, 0, listing.stop)

    def rows(self, mode: ReadMode | None, newest: bool, owner: str, identity: str | None = None) -> pl.LazyFrame:
        """In no set order. `identity` is a column that recognises a row across generations."""
        mode = self.default if mode is None else mode
        check_choice(mode, get_args(ReadMode), f"{owner}: the read mode")
        if mode == "removed":
            return self.removed(newest, identity)
        rows = self.listing.live(start=self.start if mode == "added" else 0, stop=self.stop, newest=newest)
        return rows.filter(pl.col(SEQ) < self.start) if mode == "previous" else rows

    def removed(self, newest: bool, identity: str | None = None) -> pl.LazyFrame:
        if self.seen is None:
            return pl.LazyFrame(schema=self.listing.schema)
        then, seen = self.seen.listing, self.seen.stop
        if not self.seen.same_generation:
            gone = then.live(stop=seen, newest=newest)
            if identity is None:
                return gone
            return gone.join(self.listing.live(stop=self.stop, newest=newest), on=identity, how="anti")
        # A row goes when something written since ends it, or something read since shadows it.
        keys = pl.concat([self.listing.keys_written(then.stop), self.listing.keys_written(seen, self.stop)])
        now = self.listing.live(keys.drop_nulls(), stop=max(seen, self.stop), newest=newest)
        return then.live(keys.drop_nulls(), stop=seen, newest=newest).join(now, on=[KEY, SEQ], how="anti")
