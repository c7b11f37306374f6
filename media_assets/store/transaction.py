"""Everything that one commit changes: sets, a producer's progress, and the shared indexes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl
from msgspec.structs import replace

from media_assets.errors import ConflictError, InvalidInputError, StoreError, TransientError
from media_assets.store import difference, fence
from media_assets.store.blobs.writer import BlobWriter
from media_assets.store.documents import (
    Branch,
    Changes,
    Kind,
    Manifest,
    Progress,
    Provenance,
    State,
    WriteMode,
)
from media_assets.store.head import Head
from media_assets.store.media.item import Blob
from media_assets.store.media.origins import relinked, with_former_paths
from media_assets.store.objects.storage import new_id
from media_assets.store.rows.forks import require_polars
from media_assets.store.rows.indexes import BLOB_PLACES, BLOBS, Extension, extend
from media_assets.store.rows.keys import Keys
from media_assets.store.rows.listing import Listing, key_ranges
from media_assets.store.rows.segments import KEY


class Transaction:
    """Commits only if the sets and progress that it writes are still as they were at `head`."""

    def __init__(self, head: Head) -> None:
        head.check_writable()
        require_polars()
        self.head = head
        self.provenance = Provenance()
        self.manifests: dict[str, Manifest] = {}
        self.changes: dict[str, Changes] = {}
        """For each write that was applied."""
        self._progress: dict[str, Progress] = {}
        self._index_rows: dict[str, pl.DataFrame] = {}
        self._guarded: set[str] = set()
        self._adopted: list[pl.Series] = []
        self.vacated: set[str] = set()
        """Files whose results all move with this commit, after which they are deleted."""

    def _write(self, write: "Write") -> Changes:
        name, kind, listing, mode, producer = write.name, write.kind, write.listing, write.mode, write.producer
        self._guarded.add(name)
        own = producer is not None
        base = self.head.manifest(name, own=own)
        alike = base is not None and base.kind == kind
        old = self.head.repository.listing(base.ledger if base and alike else None, listing.columns)
        same_columns = (list(old.columns.items()), old.key) == (list(listing.columns.items()), listing.key)
        if base is None or mode == "replace":
            changes, count = difference.count_replaced(kind, old, listing)
            if (
                write.unless_equal
                and alike
                and same_columns
                and (not changes or difference.same_rows(kind, old, listing))
            ):
                for keys in key_ranges(listing) if kind == "media_set" else ():
                    old = relinked(old, listing.get(keys, newest=True))
                return self._amend(name, base, old)
            if kind == "media_set" and own and old.stop:
                listing = with_former_paths(listing, old)
            generation, writers = new_id(), set[str | None]()
        elif listing.stop == old.stop and same_columns and base.transactionless == write.transactionless:
            return self._amend(name, base, listing)
        else:
            changes, growth = difference.count_modified(kind, old, listing)
            generation, writers, count = base.generation, set(base.writers), base.count + growth
        self.manifests[name] = Manifest(
            id=new_id(),
            version=base.version + 1 if base else 1,
            generation=generation,
            parent=(self.head.pointers.sets if own else self.head.readable()).get(name),
            kind=kind,
            transactionless=write.transactionless,
            committed_at=datetime.now(UTC),
            mode=mode,
            producer=producer,
            writers=tuple(sorted(writers | {producer}, key=str)),
            changes=changes,
            count=count,
            ledger=listing.save(),
            provenance=self.provenance,
        )
        return changes

    def _amend(self, name: str, base: Manifest | None, listing: Listing) -> Changes:
        """The version stays the one that it is, so nothing downstream is out of date."""
        if base and base.kind == "media_set" and listing.segments != base.ledger.segments:
            self.manifests[name] = replace(base, ledger=listing.save())
        return Changes()

    def id_after(self, name: str) -> str | None:
        """The id that the branch's own version of a set will have."""
        manifest = self.manifests.get(name) or self.head.manifest(name, own=True)
        return manifest.id if manifest else None

    def remember(self, key: str, progress: Progress) -> None:
        if before := self.head.progress(key):
            former = {*before.former_inputs, *before.positions} - progress.positions.keys()
            progress = replace(progress, former_inputs=tuple(sorted(former)))
        if progress != before:
            self._progress[key] = progress

    def index(self, name: str, rows: pl.DataFrame) -> None:
        if not rows.is_empty():
            self._index_rows[name] = pl.concat([self._index_rows[name], rows]) if name in self._index_rows else rows

    def adopt(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Take in the blobs that a `BlobWriter` wrote, keep one copy of each, and return `rows` with their places.

        Rows that give no location but name stored bytes get theirs too.
        """
        stored = pl.col("sha256").is_not_null() & pl.col("url").is_null()
        blobs = rows.filter(stored).select(pl.col("sha256").alias(KEY), "size", "location", "offset")
        if blobs.is_empty():
            return rows
        self._adopted.append(blobs[KEY])
        known = self.head.refreshed().look_up(BLOBS, blobs[KEY], BLOB_PLACES)
        if BLOBS in self._index_rows:
            known = pl.concat([known, self._index_rows[BLOBS]])
        written = blobs.drop_nulls("location").unique([KEY, "location"], maintain_order=True)
        if not known.is_empty():  # a place that the index has is no new copy
            written = written.join(known, on=[KEY, "location"], how="anti", maintain_order="left")
        needed = pl.col(KEY).is_first_distinct() & ~Keys(known[KEY]).filter
        fresh, wasteful = written.filter(needed), written.filter(~needed)["location"].unique()
        if wasteful.len():
            fresh = self._repack(fresh, wasteful)
            self._discard(written.filter(pl.col("location").is_in(wasteful.implode())))
        self.index(BLOBS, fresh.select(*BLOB_PLACES))
        if not wasteful.len() and not blobs["location"].has_nulls():
            return rows
        places = pl.concat([known, fresh.select(*BLOB_PLACES)]).unique(KEY)
        if places.height < blobs[KEY].n_unique():
            raise fence.collected(self.head)
        return (
            rows.drop("location", "offset")
            .join(places, left_on=pl.when(stored).then("sha256"), right_on=KEY, how="left", maintain_order="left")
            .select(rows.columns)
        )

    def _repack(self, fresh: pl.DataFrame, wasteful: pl.Series) -> pl.DataFrame:
        repository = self.head.repository
        moving, writer = pl.col("location").is_in(wasteful.implode()), BlobWriter(repository.storage)
        try:
            moved = [
                writer.add(repository.blobs.read(Blob(*row), row[0]), row[0])[:4]
                for row in fresh.filter(moving).sort("location", "offset").rows()
            ]
        except TransientError as error:
            if all(map(repository.storage.exists, wasteful)):
                raise
            raise fence.collected(self.head) from error
        writer.flush()
        return pl.concat([fresh.filter(~moving), pl.DataFrame(moved, schema=fresh.schema, orient="row")])

    def _discard(self, blobs: pl.DataFrame) -> None:
        """Delete the objects that hold nothing but `blobs`. Another transaction may have the rest of a pack."""
        storage = self.head.repository.storage
        for location, size in blobs.group_by("location").agg(pl.col("size").sum()).iter_rows():
            with suppress(FileNotFoundError):
                if location.startswith("blobs/") or (size and len(storage.read(location, size - 1, size + 1)) == 1):
                    storage.delete(location)

    @property
    def is_empty(self) -> bool:
        return not (self.manifests or self._progress or self._index_rows)

    def rebase(self) -> None:
        """Forget the sets, keep the adopted blobs, and go on from the store as it is now."""
        self.head = self.head.refreshed()
        self.manifests, self.changes = {}, {}

    def commit(self) -> None:
        """Afterwards `head` shows the result. With nothing to say, nothing is written."""
        if self.is_empty:
            return
        repository, files = self.head.repository, self.head.repository.segments
        sets = {name: repository.save(manifest) for name, manifest in self.manifests.items()}
        progress = {key: repository.save(document) for key, document in self._progress.items()}
        written = {*sets.values(), *progress.values()}
        for rows in self._index_rows.values():
            written.update(rows.get_column("location", default=pl.Series([])).drop_nulls().unique())
        packed = self._index_rows.get(BLOBS, pl.DataFrame(schema=BLOB_PLACES))[KEY]
        prepared: dict[int, tuple[dict[str, Extension], bool]] = {}

        def prepare(head: Head) -> tuple[dict[str, Extension], bool]:
            extensions = {name: extend(files, head.state, name, rows) for name, rows in self._index_rows.items()}
            objects = written | {each.location for extension in extensions.values() for each in extension.added}
            offer = fence.Offer(objects, self.manifests, self._progress, self._adopted, packed)
            return extensions, fence.calls_off_collection(head, offer)

        def change(state: State) -> State:
            now = state.branches.get(self.head.branch) or Branch()
            self._check_unmoved(now)
            if state.epoch not in prepared:  # what holds for one state holds for all of its epoch
                prepared[state.epoch] = prepare(Head(repository, state, self.head.branch))
            extensions, calls_off = prepared[state.epoch]
            branch = replace(now, sets=now.sets | sets, progress=now.progress | progress)
            indexes = {name: extension.apply(state.indexes.get(name, ())) for name, extension in extensions.items()}
            return replace(
                state.with_sweep(None) if calls_off else state,
                branches=state.branches | {self.head.branch: branch},
                indexes=state.indexes | indexes,
            )

        self.head = Head(repository, repository.log.commit(change), self.head.branch)
        vacated, self._index_rows, self._adopted, self.vacated = self.vacated, {}, [], set()
        with suppress(StoreError):  # garbage collection takes what is left
            for location in vacated:
                repository.storage.delete(location)

    def _check_unmoved(self, now: Branch) -> None:
        then = self.head.pointers
        moved = [name for name in self._guarded if now.sets.get(name) != then.sets.get(name)]
        moved += [key for key in self._progress if now.progress.get(key) != then.progress.get(key)]
        if (now.incarnation, now.forked) != (then.incarnation, then.forked):
            moved += [*self._guarded, *self._progress]
        if moved:
            raise ConflictError(
                f"{moved[0]!r} was changed by another writer on branch {self.head.branch!r}, so nothing was "
                "committed. Try again."
            )


@dataclass(frozen=True)
class Write:
    """The next version of one set. Once it is applied, it commits with the rest of its transaction.

    A producer's output never starts from main's contents.
    """

    transaction: Transaction
    name: str
    kind: Kind
    listing: Listing
    mode: WriteMode
    producer: str | None = None
    transactionless: bool = False
    unless_equal: bool = False

    def apply(self) -> None:
        self.transaction.changes[self.name] = self.transaction._write(self)

    def apply_through(self, apply: "Apply") -> Changes:
        """In a Dagster run, that is the set's IO manager."""
        apply(self)
        if self.name not in self.transaction.changes:
            raise InvalidInputError(
                f"{self.name}: its IO manager did not apply the write, so nothing was committed. Subclass "
                "ma.MediaSetIOManager or ma.TableIOManager, and either call the base class or raise."
            )
        return self.transaction.changes[self.name]


Apply = Callable[[Write], None]
