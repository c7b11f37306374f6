"""After an upgrade: whether a function still gives the results that a set holds."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from media_assets.errors import BuildError
from media_assets.failures import TRANSIENT
from media_assets.store.media import items
from media_assets.store.rows.keys import Keys
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import KEY, collect
from media_assets.transforms.per_item.inputs.subjects import INPUT, Subjects
from media_assets.transforms.per_item.resolver import Resolved, Resolver
from media_assets.transforms.per_item.results import ResultCache, rows_of

SAMPLE = 5
_CANDIDATES = 200
_PLACE = set(items.BLOB) - {"sha256"}


class SpotCheck(NamedTuple):
    owner: str
    resolver: Resolver
    old: ResultCache
    new: ResultCache

    def passes(self, records: Listing, subjects: Subjects) -> bool:
        paths = _candidates(records)
        current = subjects.at(paths)
        rank = pl.col(INPUT).replace_strict(paths, range(paths.len()))
        found = self.old.find(self.resolver.head, current)
        if found.is_empty():
            return False
        # Each path's first row before any path's second.
        wanted = current.filter(Keys(found[KEY]).filter).sort(pl.int_range(pl.len()).over(rank), rank).head(SAMPLE)
        before = self._by_item(rows_of(records.files, found.filter(Keys(wanted[KEY]).filter)))
        now = self._call(wanted, self.new)
        differing = [key for key in wanted[KEY] if not _same(before.get(key, []), now.get(key, []))]
        if not differing:
            return True
        key = differing[0]
        if now.get(key, []) is None:
            return False
        again = self._call(wanted.filter(pl.col(KEY) == key), replace(self.new, since=time.time_ns()))
        return not _same(now.get(key, []), again.get(key, []))  # a random function never gives the same twice

    def _call(self, wanted: pl.DataFrame, cache: ResultCache) -> dict[str, Any]:
        """None for an item that failed."""
        self.resolver.resolve(wanted, cache, resolved := Resolved(), judge=False)
        failed = resolved.failed()
        if failed.height == wanted.height or TRANSIENT in failed["cause"]:
            path, error, traceback = failed.select(KEY, "error", "traceback").row(0)
            raise BuildError(
                f"{self.owner}: the spot check after an upgrade got no answer, so the set is left as it is. Fix the "
                f"cause and build again, or force the build. {path.partition(chr(0))[0]!r}: {error}\n{traceback}"
            )
        return self._by_item(resolved.loaded) | dict.fromkeys(failed[KEY])

    def _by_item(self, frames: Iterable[pl.DataFrame]) -> dict[str, Any]:
        rows: dict[str, list[Any]] = {}
        for frame in frames:
            for row in frame.drop(_PLACE if self.resolver.collector.kind == "media_set" else ()).to_dicts():
                rows.setdefault(row.pop(KEY), []).append(row)
        return rows


def _candidates(records: Listing) -> pl.Series:
    """One path for each type of item and shape of result, then others as if at random."""
    live = records.live().select(KEY, "sha256", "mime", "shape")
    unlike = live.group_by("mime", "shape").agg(pl.all().min_by("sha256")).sort("sha256").head(_CANDIDATES)
    parts = [unlike.select(KEY), live.sort("sha256").head(_CANDIDATES).select(KEY)]
    return collect(pl.concat(parts))[KEY].unique(maintain_order=True)


def _same(one: Any, other: Any) -> bool:
    """Floats may differ by rounding. A column that only other items fill is null."""
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_same(one.get(name), other.get(name)) for name in {*one, *other})
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-4, abs_tol=1e-5) or (math.isnan(one) and math.isnan(other))
    return bool(one == other)
