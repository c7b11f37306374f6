"""Which of a store's objects are garbage. Rows are spilled by hash or by location, and judged a part at a time."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import repeat

import polars as pl

from media_assets.errors import CollectedError, TransientError
from media_assets.store.blobs.reader import BlobReader
from media_assets.store.documents import READ_SETS, State
from media_assets.store.maintenance.indexes import (
    BY_FILE,
    CALL,
    ENTRY,
    LOOKUPS,
    SUBJECT,
    VERSION,
    blobs_in,
    index_files,
    read_index,
    read_results,
    result_files,
)
from media_assets.store.maintenance.spill import Spill
from media_assets.store.maintenance.survey import Survey
from media_assets.store.media import items
from media_assets.store.media.item import Blob
from media_assets.store.rows.indexes import BLOB_PLACES, BLOBS
from media_assets.store.rows.results import HAS_ID, PLACE, RESULTS, places_in
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY, RESULT, texts

NAMES: Schema = {KEY: pl.String()}
_SIZED: Schema = {**BLOB_PLACES, "size": pl.Int64()}
_COPY: Schema = {**_SIZED, **dict.fromkeys(("live", "home", "may_go"), pl.Boolean())}


class Garbage:
    """As of `state`. If writers have been warned of something `proposed`, nothing else may go."""

    def __init__(self, survey: Survey, state: State, proposed: "Garbage | None" = None) -> None:
        self._survey, self._repository, self.parts = survey, survey.repository, survey.parts
        self.objects = Spill(self.parts, NAMES)
        """To be deleted, including the packs and result files whose live part is copied first."""
        self.dead = Spill(self.parts, NAMES)
        """The hashes of blobs that leave the store."""
        self.moving = Spill(self.parts, _SIZED, "location")
        self.results = Spill(self.parts, ENTRY, BY_FILE)
        """The entries of the results index that stay."""
        self.trimmed: set[str] = set()
        """The result files among the objects that have rows which stay."""
        self.changes_indexes, self.freed, self.versions = False, 0, 0
        self._result_files: set[str] = set()
        self._live_share: dict[str, float] = {}
        survey.extend(state)
        self._marked = survey.marks.objects()
        self.sorted_results = self._keep_results(state)
        """Empty, and ready for `results` once they have their final places."""
        index = Spill(self.parts, BLOB_PLACES).add_all(read_index(self._repository, state, BLOBS))
        self.places = index.ranges()
        """The rows of the blob index that stay."""
        copies, unindexed = self._copies(index, self._blobs_of_results(), proposed)
        del index  # and its working file
        self._find_objects(state, copies, unindexed, proposed)

    def names(self) -> Iterator[pl.DataFrame]:
        return map(pl.concat, zip(self.objects, self.dead, strict=True))

    def _keep_results(self, state: State) -> Spill:
        index = Spill(self.parts, ENTRY, SUBJECT).add_all(read_index(self._repository, state, RESULTS))
        recent, running = (pl.col("at") > int(at.timestamp() * 1e9) for at in (self._survey.keep, self._survey.grace))
        is_newest = pl.col("at") == pl.col("at").max().over(*CALL)
        is_current = running | (is_newest & VERSION.is_in(texts(self._survey.marks.versions())))
        movable = Spill(self.parts, ENTRY, RESULT)
        is_movable = HAS_ID & ~_located(self._marked).fill_null(True)
        for entries, listed, recorded in zip(index, self._survey.blobs, self._survey.recorded, strict=True):
            kept = entries = entries.unique() if entries[KEY].n_unique() < entries.height else entries
            self._result_files.update(entries["location"].drop_nulls().unique())
            is_listed = SUBJECT.is_in(listed["sha256"].implode())
            is_recorded = SUBJECT.is_in(pl.concat([pl.Series([READ_SETS]), recorded["sha256"]]).implode())
            if state.erased:  # what was made of an earlier row of a table cannot be traced to its path, so it all goes
                kept = kept.filter(is_listed | (is_recorded & ~SUBJECT.is_in(texts(state.erased))))
            if LOOKUPS in state.erased:
                kept = kept.filter(pl.col(LOOKUPS).is_null())
            kept = kept.filter(recent | ((is_listed | is_recorded) & is_current))
            kept = kept.filter(~HAS_ID | (pl.col("at") == pl.col("at").max().over(RESULT)))  # else it has moved
            self.results.add(kept.filter(~is_movable))
            movable.add(kept.filter(is_movable))
            self.changes_indexes |= kept.height < entries.height
        if movable.height:
            self._move_into_tables(movable)
        return index.ranges()

    def _move_into_tables(self, movable: Spill) -> None:
        """A heavy result needs no file of its own while a segment that stays has its rows."""
        segments = places_in(self._repository.segments, self._survey.marks.segments)
        for entries, places in zip(movable, Spill(self.parts, PLACE, RESULT).add_all(segments), strict=True):
            self.results.add(entries.update(places.unique(RESULT), on=RESULT))
            self.changes_indexes |= entries[RESULT].is_in(places[RESULT].implode()).any()

    def _blobs_of_results(self) -> Spill:
        def blobs() -> Iterator[pl.DataFrame]:
            for location, own in (file for entries in self.results for file in result_files(entries, self._marked)):
                if found := read_results(self._repository, location, own):
                    rows, self._live_share[location] = found
                    yield blobs_in(rows)

        return Spill(self.parts, items.BLOB, "sha256").add_all(blobs())

    def _copies(self, index: Spill, of_results: Spill, proposed: "Garbage | None") -> tuple[Spill, Spill]:
        """The blob index by location, and the places of live blobs that it lacks. Those are damage, and left alone."""
        copies, unindexed = (Spill(self.parts, each, "location") for each in (_COPY, {"location": pl.String()}))
        warnings = proposed.dead if proposed else repeat(None, self.parts)
        for indexed, listed, more, warned in zip(index, self._survey.blobs, of_results, warnings, strict=True):
            live = pl.concat([listed, more]).filter(pl.col("url").is_null()).rename({"sha256": KEY})
            unindexed.add(live.join(indexed, on=KEY, how="anti").select("location").drop_nulls().unique())
            places = indexed.unique().join(live.select(KEY, "size").unique(KEY), on=KEY, how="left")
            places = self._with_homes(places.with_columns(live=pl.col("size").is_not_null()))
            copies.add(places.with_columns(may_go=pl.col("live") | _among(warned, KEY)))
        return copies, unindexed

    def _with_homes(self, places: pl.DataFrame) -> pl.DataFrame:
        """Of several copies of a live blob, the first that reads is its `home`, and the others need not be kept."""
        homes: dict[str, str] = {}
        copies = places.filter("live", pl.col(KEY).is_duplicated()).sort("location", "offset")
        reader, exists = BlobReader(self._repository.storage), cache(self._repository.storage.exists)
        for blob in map(Blob._make, copies.select(KEY, "size", "location", "offset", pl.lit(None)).iter_rows()):
            if blob.sha256 not in homes and exists(blob.location):  # or the reader would turn to another copy
                with suppress(TransientError, CollectedError):
                    reader.check(blob)
                    homes[blob.sha256] = str(blob.location)
        home = pl.col(KEY).replace_strict(homes, default=pl.col("location"), return_dtype=pl.String)
        return places.with_columns(home=pl.col("live") & ((pl.col("location") == home) if homes else True))

    def _find_objects(self, state: State, copies: Spill, unindexed: Spill, proposed: "Garbage | None") -> None:
        needed = self._marked | {location for location, share in self._live_share.items() if share == 1}
        needed |= {file for segments in state.indexes.values() for file in index_files(self._repository, segments)}
        is_old = pl.col("modified") <= self._survey.grace.timestamp()
        is_abandoned = is_old | _located(self._survey.committed | self._result_files)
        unused = Spill(self.parts, {**NAMES, "stays": pl.Boolean()})
        warnings = proposed.objects if proposed else repeat(None, self.parts)
        for places, lacking, listed, warned in zip(copies, unindexed, self._survey.objects, warnings, strict=True):
            listed = listed.with_columns(may_go=_among(warned, "location"))
            places = self._settled(places, listed)
            staying, moving = places.filter("stays"), places.filter(~pl.col("stays"), "home")
            self.places.add(staying.select(*BLOB_PLACES))
            self.moving.add(moving.select(*_SIZED))
            unused.add(places.filter(~pl.col("live")).select(KEY, "stays"))
            is_needed = _located(needed) | _located(staying["location"].unique()) | _located(lacking["location"])
            going = listed.filter("may_go", is_abandoned | _located(places["location"].unique()), ~is_needed)
            self.objects.add(going.select(pl.col("location").alias(KEY)))
            self.changes_indexes |= staying.height < places.height
            self.versions += going.filter(pl.col("location").str.starts_with("manifests/")).height
            self.freed += int(going["size"].sum()) - int(moving["size"].sum())
            for location, size, *_ in going.filter(_located(self._live_share)).iter_rows():
                self.trimmed.add(location)
                self.freed -= int(size * self._live_share[location])
        self.dead.add_all(rows.filter(~pl.col("stays").any().over(KEY)).select(KEY).unique() for rows in unused)

    def _settled(self, places: pl.DataFrame, listed: pl.DataFrame) -> pl.DataFrame:
        """Says whether each copy `stays`. None does in an object that has no home, or in a pack with dead bytes."""
        totals = places.group_by("location").agg(
            pl.col("home").any(), pl.col("size").filter("home").sum(), pl.col("may_go").all()
        )
        has_dead_bytes = pl.col("location").str.starts_with("packs/") & (pl.col("size") < pl.col("size_right"))
        retired = totals.join(listed, on="location").filter("may_go", "may_go_right", ~pl.col("home") | has_dead_bytes)
        unlisted = totals.join(listed, on="location", how="anti")["location"]
        # The dead rows of a lost object go, or the next upload of those bytes would count on it.
        lost = [location for location in unlisted if not self._repository.storage.exists(location)]
        is_dropped = _located(lost) & ~pl.col("home") & pl.col("may_go")
        return places.with_columns(stays=~_located(retired["location"]) & ~is_dropped)


def _located(locations: Iterable[str]) -> pl.Expr:
    return pl.col("location").is_in(locations.implode() if isinstance(locations, pl.Series) else texts(locations))


def _among(names: pl.DataFrame | None, column: str) -> pl.Expr:
    return pl.lit(True) if names is None else pl.col(column).is_in(names[KEY].implode())
