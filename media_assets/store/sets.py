"""Media sets and tables as opened from a store: one version to read, its history, and uploads."""

import copy
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, ClassVar, Generic, Self, TypeVar

import polars as pl

from media_assets.errors import InvalidInputError, NotFoundError
from media_assets.store import difference
from media_assets.store.documents import Kind, Manifest, WriteMode
from media_assets.store.head import Head, check_kind
from media_assets.store.readers import MediaSetReader, SetReader, TableReader
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.nearest import nearest
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY
from media_assets.store.rows.table_keys import KeyColumns, as_columns
from media_assets.store.rows.view import ReadMode, View
from media_assets.store.transaction import Apply, Transaction, Write
from media_assets.store.writers import MediaSetWriter, SetWriter, TableWriter, Terms

_HISTORY: Schema = {
    "version": pl.Int64(),
    "committed_at": pl.Datetime("us", "UTC"),
    "mode": pl.String(),
    "producer": pl.String(),
    **dict.fromkeys(("added", "changed", "removed", "total"), pl.Int64()),
    "code_version": pl.String(),
    "inputs": pl.List(pl.Struct({"set": pl.String, "version": pl.Int64})),
    **dict.fromkeys(("run_id", "git_commit"), pl.String()),
}
_Writer = TypeVar("_Writer", bound=SetWriter)


class StoredSet(SetReader, Generic[_Writer]):
    """Keeps showing the version that it was opened at, until it is written through or refreshed."""

    kind: ClassVar[Kind]
    _writer: type[_Writer]
    _sorts = False
    _cached_view: View | None

    def __init__(self, head: Head, name: str, apply: Apply = Write.apply) -> None:
        self.name, self._repository, self._apply = name, head.repository, apply
        self._pin(head)

    def __getstate__(self) -> dict[str, Any]:
        """Its version, and nothing that changes with other sets."""
        place = self._head.branch, self._head.tag
        return {"name": self.name, "_repository": self._repository, "_manifest": self._manifest, "_place": place}

    def __setstate__(self, state: dict[str, Any]) -> None:
        repository, place = state["_repository"], state.pop("_place")
        vars(self).update(state, _head=Head(repository, repository.log.latest(), *place))
        self._apply, self._cached_view = Write.apply, None

    def __copy__(self) -> Self:
        vars(twin := object.__new__(type(self))).update(vars(self))
        return twin

    def exists(self) -> bool:
        return self._manifest is not None or self.refresh()._manifest is not None

    @property
    def version(self) -> int:
        """1 for the first commit, 2 for the next."""
        return self._required().version

    @property
    def committed_at(self) -> datetime:
        return self._required().committed_at

    @property
    def etag(self) -> str:
        """Sets that share it hold the same, on whichever branch or tag. A version's number does not tell that."""
        return hashlib.sha256(repr(self._required()).encode()).hexdigest()[:32]

    def __len__(self) -> int:
        return self._required().count

    def __bool__(self) -> bool:
        return True

    def refresh(self) -> Self:
        """Move to the newest version."""
        self._pin(self._head.refreshed())
        return self

    def history(self) -> pl.DataFrame:
        """One row a commit, oldest first."""
        rows = [
            (
                m.version,
                m.committed_at,
                m.mode,
                m.producer,
                m.changes.added,
                m.changes.changed,
                m.changes.removed,
                m.count,
                m.provenance.code_version,
                [{"set": name, "version": version} for name, version in m.provenance.inputs.items()],
                m.provenance.run_id,
                m.provenance.git_commit,
            )
            for m in self._ancestry()
        ]
        return pl.DataFrame(rows[::-1], schema=_HISTORY, orient="row")

    def failures(self) -> pl.DataFrame:
        """The items that could not be processed: `path`, `error`, `traceback` and `cause`."""
        self._required()
        return self._head.failures(self.name)

    def inputs(self) -> list[str]:
        """The names of the sets that it was last built from."""
        progress, known = self._head.progress_behind(self.name), self._head.readable()
        return [name for name in (progress.positions if progress else ()) if name in known]

    def siblings(self) -> "dict[str, MediaSet | Table]":
        """Every set of the store, as it was when this one was opened."""
        return open_sets(self._head)

    def at(self, version: int) -> Self:
        """The set as it was after one commit."""
        for manifest in self._ancestry():
            if manifest.version == version:
                earlier = copy.copy(self)
                earlier._manifest, earlier._cached_view = check_kind(self.name, manifest, self.kind), None
                return earlier
        raise NotFoundError(f"{self.name!r} has no version {version!r}. history() lists those that are kept.")

    def changes(self, since: int | Self) -> pl.DataFrame:
        """The key columns and `change` (added, changed or removed) of what differs from a version or another set."""
        old, new = self._since(since), self._listing()
        if self.kind == "table" and (not new.key or (old.stop and old.key != new.key)):
            raise InvalidInputError(f"{self.name!r} has no key, or had another then. diff() compares whole rows.")
        follows = (
            isinstance(since, int) and since and self.at(since)._required().generation == self._required().generation
        )
        changed = difference.changed_keys(self.kind, old, new, new.keys_written(old.stop) if follows else None)
        return difference.with_key_columns(self.kind, changed, old, new).drop(KEY)

    def restore(self, version: int) -> None:
        """Make an earlier version the newest, in a commit that replaces."""
        transaction = Transaction(self.refresh()._head)
        if self._required().transactionless:
            raise InvalidInputError(f"{self.name!r} is transactionless, so it cannot be restored. Copy the items back.")
        Write(transaction, self.name, self.kind, self.at(version)._listing(), "replace").apply_through(self._apply)
        transaction.commit()
        self._pin(transaction.head)

    @contextmanager
    def write(
        self, mode: WriteMode = "modify", *, transactionless: bool = False, key: KeyColumns | None = None
    ) -> Iterator[_Writer]:
        """Commits on a clean exit, creating the set if need be. A table's `key`, and being transactionless, last."""
        self._head.check_writable()
        manifest = self.refresh()._manifest
        if key and self.kind == "media_set":
            raise InvalidInputError(f"{self.name!r} is a media set, whose key is the path. Leave key= out.")
        terms = Terms(
            transactionless=transactionless or bool(manifest and manifest.transactionless),
            key=as_columns(key) if key is not None else manifest.ledger.key if manifest else (),
        )
        writer = self._writer(self._head, self.name, self._listing() if manifest else None, mode, terms)
        try:
            with writer.opened(self._apply):
                yield writer
            writer.commit(self._apply)
        finally:
            self._pin(writer._head)

    def _pin(self, head: Head) -> None:
        manifest = head.manifest(self.name)
        self._head, self._manifest = head, manifest and check_kind(self.name, manifest, self.kind)
        self._cached_view = None

    def _required(self) -> Manifest:
        self.exists()
        return self._manifest or self._head.require(self.name, self.kind)

    def _listing(self) -> Listing:
        return self._repository.listing(self._required().ledger)

    def _view(self, mode: ReadMode | None = None) -> View:
        self._cached_view = self._cached_view or View.whole(self._listing())
        return self._cached_view

    def _ancestry(self) -> Iterator[Manifest]:
        return self._head.ancestry(self._required())

    def _since(self, earlier: int | Self) -> Listing:
        if isinstance(earlier, int):
            return self.at(earlier)._listing() if earlier else self._listing().emptied()
        return earlier._listing()


class MediaSet(StoredSet[MediaSetWriter], MediaSetReader):
    kind = "media_set"
    _writer = MediaSetWriter

    def diff(self, earlier: "int | MediaSet") -> pl.DataFrame:
        """The `path` and `change` (added, changed or removed) of what differs from a version, or from another set."""
        return self.changes(earlier)


class Table(StoredSet[TableWriter], TableReader):
    kind = "table"
    _writer = TableWriter

    def diff(self, earlier: "int | Table") -> pl.DataFrame:
        """The rows that differ from a version, or from another table, with `__change` (added or removed) first."""
        return difference.changed_rows(self._since(earlier), self._listing()).drop(KEY)

    def search(
        self, vector: Iterable[float], column: str = "vector", k: int = 10, where: pl.Expr | None = None
    ) -> pl.DataFrame:
        """Of the rows that `where` lets through, exactly the `k` nearest, best first, with the cosine as `score`."""
        return nearest(self.name, self._listing(), vector, column, k, where)


def open_set(head: Head, name: str) -> MediaSet | Table:
    """A set of either kind."""
    manifest = head.manifest(name)
    return Table(head, name) if manifest and manifest.kind == "table" else MediaSet(head, name)


def open_sets(head: Head) -> dict[str, MediaSet | Table]:
    return {name: open_set(head, name) for name in sorted(head.readable())}
