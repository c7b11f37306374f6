"""A scan of a folder, set against what the store holds of it."""

from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from media_assets.sources.fetch.origin import Scan
from media_assets.sources.state import SourceState
from media_assets.store.rows.keys import Keys
from media_assets.store.rows.segments import KEY, collect


def held_files(state: SourceState, among: pl.Series | None) -> pl.DataFrame:
    return collect(state.files.live(among).select(KEY, pl.col("stamp").alias("was"), "sha256"))


@dataclass(frozen=True)
class Survey:
    scan: Scan
    held: pl.DataFrame
    unread: pl.DataFrame
    gone: pl.Series
    """Less the paths in `emptied`, which has those of each subfolder that may be a dropped mount."""
    emptied: dict[str, pl.Series]
    matched: str | None
    among: pl.Series | None = None
    """If only some files were looked at, their paths."""

    def less_taken(self, state: SourceState) -> Self:
        """Without the files that a build has taken since. It costs what differed, not what the folder holds."""
        differing = pl.concat([self.unread[KEY], self.gone, *self.emptied.values()])
        then, now = self.held.filter(Keys(differing).filter), held_files(state, differing)
        taken = pl.concat([then, now]).unique(keep="none")[KEY]
        if taken.is_empty():
            return self
        is_taken = Keys(taken).filter
        return replace(
            self,
            held=pl.concat([self.held.filter(~is_taken), now.filter(is_taken)]),
            unread=self.unread.filter(~is_taken),
            gone=self.gone.filter(~self.gone.is_in(taken.implode())),
            emptied={each: paths for each, paths in self.emptied.items() if not paths.is_in(taken.implode()).any()},
        )
