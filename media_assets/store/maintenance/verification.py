"""Reading everything that a store keeps, and checking it against its hashes."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from media_assets.errors import StoreError, TransientError
from media_assets.store import reach
from media_assets.store.blobs.reader import BlobReader
from media_assets.store.documents import Ledger, State
from media_assets.store.head import Repository
from media_assets.store.maintenance import inventory
from media_assets.store.maintenance.indexes import BY_FILE, ENTRY, blobs_in, read_index, read_results, result_files
from media_assets.store.maintenance.marks import FOREVER, Marks
from media_assets.store.maintenance.spill import Spill
from media_assets.store.media import items
from media_assets.store.media.item import Blob
from media_assets.store.objects.storage import Storage
from media_assets.store.rows.indexes import BLOB_PLACES, BLOBS
from media_assets.store.rows.results import RESULTS
from media_assets.store.rows.segments import KEY, texts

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
        parts = marks.parts(state)
        blobs = Spill(parts, items.BLOB, "sha256").add_all(marks.new_blobs())
        blobs.add_all(self._of_results(state, parts, marks.objects()))
        placed, count, size = self._placed(state, blobs)
        with ThreadPoolExecutor(_READERS) as threads:
            runs = (rows.sort("location", "offset").iter_slices(1 + rows.height // (4 * _READERS)) for rows in placed)
            hashes = [sha256 for each in runs for damaged in threads.map(self._check_blobs, each) for sha256 in damaged]
        damaged = self._damaged_items(state, marks, hashes)
        return Verification(list(self._problems), damaged, state.number, len(marks.manifests), count, size)

    def _check_log(self) -> State:
        """The newest entry that reads."""
        log, sizes, state = self._repository.log, inventory.entries(self._repository.storage), State()
        for number in range(1, max(sizes, default=0) + 1):
            with self._noting():
                state = (sizes.get(number) != 0 and log.read(number)) or state
        with self._noting():
            oldest = log.latest().oldest  # from here on, what a collection removes is not taken for damage
            for number in (number for number, size in sizes.items() if not size and number >= oldest):
                log.entry(number)
        return state

    def _of_results(self, state: State, parts: int, checked: set[str]) -> Iterator[pl.DataFrame]:
        index = Spill(parts, ENTRY, BY_FILE)
        with self._noting():
            index.add_all(read_index(self._repository, state, RESULTS))
        for file in (file for entries in index for file in result_files(entries, checked)):
            with self._noting():
                if found := read_results(self._repository, *file):
                    yield blobs_in(found[0])

    def _placed(self, state: State, blobs: Spill) -> tuple[Spill, int, int]:
        """Each copy of the stored blobs, by its location, and how many blobs and bytes they are."""
        index = Spill(blobs.parts, BLOB_PLACES)
        placed = Spill(blobs.parts, items.BLOB, pl.coalesce("location", "sha256"))
        is_whole, count, size, lacking = False, 0, 0, 0
        with self._noting():
            index.add_all(read_index(self._repository, state, BLOBS))
            is_whole = True
        for rows, places in zip(blobs, index, strict=True):
            rows = rows.filter(pl.col("url").is_null()).unique("sha256")
            count, size = count + rows.height, size + int(rows["size"].sum())
            if is_whole:
                rows = rows.drop("location", "offset").join(places.unique(), left_on="sha256", right_on=KEY, how="left")
                lacking += rows["location"].null_count()
            placed.add(rows.select(*items.BLOB))
        if lacking:
            self._problems[f"The blob index lacks {lacking:,} blobs. Restore the store from a backup."] = None
        return placed, count, size

    def _check_blobs(self, blobs: pl.DataFrame) -> list[str]:
        """The hashes of those that do not read."""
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
                        found += [(branch, name, path) for path in self._paths(manifest.ledger, hashes)]
        return sorted(set(found))

    def _paths(self, ledger: Ledger, hashes: list[str]) -> Iterator[str]:
        is_damaged = pl.col("sha256").is_in(texts(hashes)) & pl.col("url").is_null()
        for rows in reach.live_rows(self._repository, ledger, [KEY, "sha256", "url"]):
            shown = self._repository.listing(ledger).get(rows.filter(is_damaged)[KEY], newest=True)
            yield from shown.filter(is_damaged)[KEY]

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self._problems[str(error)] = None
