"""Which of a store's objects are garbage. Nothing here writes."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from media_assets.errors import CollectedError, StoreError, TransientError
from media_assets.store.blobs.reader import BlobReader
from media_assets.store.documents import READ_SETS, State
from media_assets.store.head import Repository
from media_assets.store.maintenance.indexes import CALL, LOOKUPS, RESULTS, blobs_in, read_index, result_files
from media_assets.store.maintenance.inventory import Inventory
from media_assets.store.maintenance.marks import Marks
from media_assets.store.media.item import Blob
from media_assets.store.rows.indexes import BLOBS
from media_assets.store.rows.segments import KEY, texts


@dataclass(frozen=True)
class Garbage:
    objects: set[str]
    """To be deleted, including the packs and result files whose live part is copied first."""
    dead: set[str]
    """The hashes of blobs that leave the store."""
    places: pl.DataFrame
    """The rows of the blob index that stay."""
    moving: pl.DataFrame
    results: pl.DataFrame
    """The entries of the results index that stay."""
    changes_indexes: bool
    freed: int
    forgotten: tuple[str, ...]

    @property
    def names(self) -> set[str]:
        return self.objects | self.dead


class Survey:
    """Keeps the store as it was at every moment since `keep`, and what no commit names yet if written since `grace`.

    The clock only ever decides to keep more: every state from `start` on is kept, whatever its time.
    """

    def __init__(self, repository: Repository, start: State, keep: datetime, grace: datetime) -> None:
        self._repository, self._keep, self._grace = repository, keep, grace
        self._inventory = Inventory.take(repository.storage)
        if (last := max(self._inventory.entries, default=0)) > repository.log.latest().number:
            raise StoreError(f"The log of {repository.storage.root} has a gap before entry {last}. Run verify.")
        self._marks = Marks(repository, keep, start.forgotten)
        self._committed: set[str] = set()
        self._last = first = start
        self._add(first)
        while first.number > max(start.oldest, 1) and (first.committed_at or keep) > keep:
            self._add(first := repository.log.entry(first.number - 1))
        self.oldest = first.number
        self._recorded = self._marks.recorded_hashes(first)
        self._note_committed(first, start)

    def garbage(self, state: State, fenced: set[str] | None = None) -> Garbage:
        """As of `state`. Given `fenced`, the names that writers have been warned of, nothing else may go."""
        for number in range(self._last.number + 1, state.number + 1):
            self._add(self._repository.log.entry(number))
        self._last = state
        listed, entries = self._inventory.objects, read_index(self._repository, state, RESULTS)
        results = self._kept_results(entries, state)
        live, whole_files, freed_rows = self._live_blobs(results)
        indexed = read_index(self._repository, state, BLOBS)
        places = self._homes(indexed, live)
        if fenced is None:
            places = places.with_columns(may_go=pl.lit(True))
        else:
            names = texts(fenced)
            places = places.with_columns(
                may_go=(pl.col("live") | pl.col(KEY).is_in(names))
                & (pl.col("location").is_in(names) | ~pl.col("location").is_in(texts(listed)))
            )
        staying, moving = self._split(places)
        # A live blob that the index lacks is damage, and what might still hold it is left alone.
        unindexed = live.join(indexed, left_on="sha256", right_on=KEY, how="anti")["location"].drop_nulls()
        needed = self._marks.objects() | whole_files | set(staying["location"].unique()) | set(unindexed)
        needed |= {segment.location for segments in state.indexes.values() for segment in segments}
        held_by_indexes = set(indexed["location"].unique()) | set(entries["location"].unique())
        objects = {
            location
            for location, found in listed.items()
            if location not in needed
            and (fenced is None or location in fenced)
            and (location in held_by_indexes or location in self._committed or found.modified <= self._grace)
        }
        copied = sum(
            listed[location].size * (1 - share) for location, share in freed_rows.items() if location in listed
        )
        return Garbage(
            objects,
            set(indexed[KEY]) - set(staying[KEY]) - set(moving[KEY]),
            staying.select(indexed.columns),
            moving,
            results,
            staying.height < indexed.height or results.height < entries.height,
            int(sum(listed[location].size for location in objects) - int(moving["size"].sum()) - copied),
            self._marks.ends(),
        )

    def _add(self, state: State) -> None:
        self._marks.add(state)
        self._note_indexes(state)

    def _note_indexes(self, state: State) -> None:
        self._committed.update(segment.location for segments in state.indexes.values() for segment in segments)

    def _note_committed(self, state: State, start: State) -> None:
        """What a commit once named is no running writer's new object, so it needs no grace."""
        past = Marks(self._repository, self._grace, start.forgotten)
        past.add(state)
        while state.number > max(start.oldest, 1) and (state.committed_at or self._grace) > self._grace:
            past.add(state := self._repository.log.entry(state.number - 1))
            self._note_indexes(state)
        self._committed |= past.objects()

    def _kept_results(self, entries: pl.DataFrame, state: State) -> pl.DataFrame:
        self._recorded += self._marks.recorded_hashes(state)
        version, subject = (pl.col(KEY).str.extract(r"^([^+]*).*:([^:]*)$", group) for group in (1, 2))
        recent, running = (pl.col("at") > int(moment.timestamp() * 1e9) for moment in (self._keep, self._grace))
        listed = subject.is_in(self._marks.blobs()["sha256"].implode())
        recorded = subject.is_in(pl.concat([pl.Series([READ_SETS]), *self._recorded]).unique().implode())
        newest = pl.col("at") == pl.col("at").max().over(*CALL)
        wanted = (listed | recorded) & (running | (newest & version.is_in(texts(self._marks.versions()))))
        if state.erased:  # what was made of an earlier row of a table cannot be traced to its path, so it all goes
            entries = entries.filter(listed | (recorded & ~subject.is_in(texts(state.erased))))
        if LOOKUPS in state.erased:
            entries = entries.filter(pl.col(LOOKUPS).is_null())
        return entries.filter(recent | wanted)

    def _live_blobs(self, results: pl.DataFrame) -> tuple[pl.DataFrame, set[str], dict[str, float]]:
        """Also the result files that are all live, and the dead share of each other one."""
        parts, whole, shares = [self._marks.blobs()], set(), {}
        for location, wanted in result_files(results):
            rows = self._repository.segments.read(location)
            parts.append(blobs_in(kept := rows.filter(wanted)))
            if kept.height == rows.height:
                whole.add(location)
            else:
                shares[location] = 1 - kept.height / rows.height
        return pl.concat(parts).filter(pl.col("url").is_null()).unique(["sha256", "location"]), whole, shares

    def _homes(self, indexed: pl.DataFrame, live: pl.DataFrame) -> pl.DataFrame:
        """The index, saying of each copy whether its blob is `live`, and whether it is the one `home` that is kept."""
        sizes = live.select(pl.col("sha256").alias(KEY), "size").unique(KEY)
        places = indexed.join(sizes, on=KEY, how="left").with_columns(live=pl.col("size").is_not_null())
        homes: dict[str, str] = {}
        copies = places.filter("live", pl.col(KEY).is_duplicated()).sort("location", "offset")
        reader = BlobReader(self._repository.storage)
        for blob in map(Blob._make, copies.select(KEY, "size", "location", "offset", pl.lit(None)).iter_rows()):
            if blob.sha256 not in homes and blob.location in self._inventory.objects:
                with suppress(TransientError, CollectedError):
                    reader.check(blob)
                    homes[blob.sha256] = str(blob.location)
        home = pl.col(KEY).replace_strict(homes, default=pl.col("location"), return_dtype=pl.String)
        return places.with_columns(home=pl.col("live") & ((pl.col("location") == home) if homes else True))

    def _split(self, places: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The copies that stay where they are, and those to move out of a pack that holds dead bytes."""
        totals = places.group_by("location").agg(
            pl.col("home").any(), pl.col("size").filter("home").sum(), pl.col("may_go").all()
        )
        retired, lost = [], []
        for location, has_home, live_bytes, may_go in totals.iter_rows():
            if (found := self._inventory.objects.get(location)) is None:
                if not self._repository.storage.exists(location):
                    lost.append(location)  # its dead rows go, or the next upload of those bytes would count on it
            elif may_go and (not has_home or (location.startswith("packs/") and live_bytes < found.size)):
                retired.append(location)
        is_retired, is_lost = (pl.col("location").is_in(texts(locations)) for locations in (retired, lost))
        staying = places.filter(~is_retired, ~(is_lost & ~pl.col("home") & pl.col("may_go")))
        return staying, places.filter(is_retired, "home").sort("location", "offset")
