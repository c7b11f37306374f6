"""Stopping a node before it follows an unmounted disk, a wrong path or a wrong store into deleting what it has."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace

import polars as pl

from media_assets.errors import SourceError
from media_assets.store.rows.keys import Keys
from media_assets.store.rows.segments import KEY

CONFIRM_VARIABLE = "MEDIA_ASSETS_CONFIRM_DELETE"
_SMALL_SET = 20


def is_confirmed(name: str, by_request: bool) -> bool:
    return by_request or name in os.environ.get(CONFIRM_VARIABLE, "").split(",")


def how_to_confirm(name: str) -> str:
    return (
        f"If they really are gone, run once with --confirm-delete, with {CONFIRM_VARIABLE}={name} set, or with "
        f"confirm_delete: [{name}] in the launchpad."
    )


def is_too_much(held: int, lost: int, remaining: int) -> bool:
    return (held > 0 and remaining == 0) or (held >= _SMALL_SET and lost > held / 2)


@dataclass(frozen=True)
class DeletionGuard:
    """`held` has the path and hash of every item, and `gone` the paths that would be deleted."""

    name: str
    origin: str
    held: pl.DataFrame
    gone: pl.Series
    confirmed: bool
    suspects: str = "the path and the mount"

    @property
    def at_risk(self) -> bool:
        """Whether the content turns up elsewhere is known only once all is read, and until then nothing may commit."""
        if is_confirmed(self.name, self.confirmed):
            return False
        return is_too_much(self.held.height, self.gone.len(), self.held.height - self.gone.len())

    def with_earlier(self, held: pl.DataFrame) -> "DeletionGuard":
        """As if what has left since the set `held` those were leaving now."""
        left = held.join(self.held, on=KEY, how="anti")
        return replace(self, held=pl.concat([self.held[left.columns], left]), gone=pl.concat([self.gone, left[KEY]]))

    def check(self, read: pl.DataFrame) -> None:
        if not self.at_risk:
            return
        gone = Keys(self.gone).filter
        staying = pl.concat([self.held.filter(~gone, ~Keys(read[KEY]).filter)["sha256"], read["sha256"]])
        lost = self.held.filter(gone, ~pl.col("sha256").is_in(staying.implode())).height
        if is_too_much(self.held.height, lost, staying.len()):
            raise SourceError(
                f"{self.name}: following {self.origin} would delete {lost:,} of its {self.held.height:,} items, so "
                f"nothing was changed. Check {self.suspects}. {how_to_confirm(self.name)}"
            )


def emptied(folders: Iterable[str], gone: pl.Series) -> dict[str, pl.Series]:
    """The empty folders that held so many of the `gone` paths that they may be mounts which dropped, with those."""
    if gone.len() < _SMALL_SET:
        return {}
    # In sorted paths, those under `a/` lie before `a0`.
    spans = {folder: gone.search_sorted(pl.Series([folder, f"{folder[:-1]}0"]), "left") for folder in folders}
    return {folder: gone[start:stop] for folder, (start, stop) in spans.items() if stop - start >= _SMALL_SET}
