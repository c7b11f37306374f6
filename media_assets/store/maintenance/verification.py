"""Reading everything that a store keeps, and checking it against its hashes."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from media_assets.errors import StoreError, TransientError
from media_assets.store.blobs.reader import BlobReader
from media_assets.store.documents import State
from media_assets.store.head import Repository
from media_assets.store.maintenance.indexes import RESULTS, blobs_in, read_index, result_files
from media_assets.store.maintenance.inventory import Inventory
from media_assets.store.maintenance.marks import FOREVER, Marks
from media_assets.store.media import items
from media_assets.store.media.item import Blob
from media_assets.store.objects.storage import Storage
from media_assets.store.rows.indexes import BLOBS
from media_assets.store.rows.segments import KEY, collect

_READERS = 8


@dataclass(frozen=True)
class Verification:
    """True when nothing is wrong. `damaged_items` are the branch, set and path of current items that do not read."""

    problems: list[str]
    damaged_items: list[tuple[str, str, str]]
    commits: int
    versions: int
    blobs: int
    bytes_checked: int

    def __bool__(self) -> bool:
        return not self.problems


class Verifier:
    def __init__(self, storage: Storage) -> None:
        self._repository = Repository(storage)  # with empty caches
        self._problems: dict[str, None] = {}

    def run(self) -> Verification:
        repository, state = self._repository, self._check_log()
        marks = Marks(repository, FOREVER, state.forgotten, self._noting)
        marks.add(state)
        for location in sorted(marks.objects().difference(marks.documents, marks.tags)):
            with self._noting():
                repository.segments.read(location)
        parts = [marks.blobs()]
        with self._noting():
            for location, wanted in result_files(read_index(repository, state, RESULTS)):
                with self._noting():
                    parts.append(blobs_in(repository.segments.read(location).filter(wanted)))
        blobs = pl.concat(parts).filter(pl.col("url").is_null()).unique("sha256")
        damaged = self._damaged_items(state, marks, self._check_blobs(state, blobs))
        sizes = (state.number, len(marks.manifests), blobs.height, int(blobs["size"].sum()))
        return Verification(list(self._problems), damaged, *sizes)

    def _check_log(self) -> State:
        """The newest entry that reads."""
        state = State()
        for number in range(1, max(Inventory.take(self._repository.storage).entries, default=0) + 1):
            with self._noting():
                state = self._repository.log.entry(number)
        with self._noting():
            self._repository.log.latest()  # from here on, what a collection removes is not taken for damage
        return state

    def _check_blobs(self, state: State, blobs: pl.DataFrame) -> list[str]:
        """The hashes of those that do not read."""
        with self._noting():
            index = read_index(self._repository, state, BLOBS)
            if lacking := blobs.join(index, left_on="sha256", right_on=KEY, how="anti").height:
                self._problems[f"The blob index lacks {lacking:,} blobs. Restore the store from a backup."] = None
            placed = blobs.drop("location", "offset").join(index, left_on="sha256", right_on=KEY, how="left")
            blobs = placed.select(*items.BLOB)
        with ThreadPoolExecutor(_READERS) as threads:
            found = threads.map(self._check_object, blobs.sort("offset").partition_by("location"))
            return [sha256 for damaged in found for sha256 in damaged]

    def _check_object(self, blobs: pl.DataFrame) -> list[str]:
        reader, damaged = BlobReader(self._repository.storage), []
        for blob in map(Blob._make, blobs.iter_rows()):
            try:
                reader.check(blob)
            except TransientError as error:
                self._problems[f"A blob cannot be read: {error.__cause__}"] = None
                damaged.append(blob.sha256)
        return damaged

    def _damaged_items(self, state: State, marks: Marks, hashes: list[str]) -> list[tuple[str, str, str]]:
        found: list[tuple[str, str, str]] = []
        for branch, pointers in marks.pointers(state).items() if hashes else ():
            for name, location in pointers.sets.items():
                if (manifest := marks.manifests.get(location)) and manifest.kind == "media_set":
                    with self._noting():
                        rows = self._repository.listing(manifest.ledger).live(newest=True)
                        rows = rows.filter(pl.col("sha256").is_in(hashes), pl.col("url").is_null())
                        found += [(branch, name, path) for path in collect(rows)[KEY]]
        return sorted(found)

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self._problems[str(error)] = None
