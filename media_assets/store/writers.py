"""The writing vocabulary. Writes gather here until a transaction takes them."""

import threading
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, get_args

import polars as pl
import tenacity

from media_assets.errors import CollectedError, ConflictError, InvalidInputError
from media_assets.store.blobs.content import Content, store_content
from media_assets.store.blobs.writer import BlobWriter
from media_assets.store.documents import Changes, Kind, WriteMode
from media_assets.store.head import Head, check_kind
from media_assets.store.media import items, metadata
from media_assets.store.names import check_choice, item_path
from media_assets.store.readers import MediaSetReader, SetReader, TableReader
from media_assets.store.rows import schema
from media_assets.store.rows.listing import SYSTEM, Listing
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import CLEARS, DELETED, KEY
from media_assets.store.rows.table_keys import key_texts, require_distinct
from media_assets.store.rows.view import ReadMode, Seen, View
from media_assets.store.transaction import Apply, Transaction, Write

_PUBLISH_EVERY_S = 0.5


class Terms(NamedTuple):
    """On what terms a set is written. `producer` is None for an upload."""

    producer: str | None = None
    transactionless: bool = False
    append_only: bool = False
    hide_previous: bool = False
    key: tuple[str, ...] = ()


def _is_hopeless(retries: tenacity.RetryCallState) -> bool:
    """A collected listing can be written again, but collected bytes cannot."""
    collected = retries.outcome is not None and isinstance(retries.outcome.exception(), CollectedError)
    return retries.attempt_number >= (3 if collected else 100)


class SetWriter(SetReader):
    kind: ClassVar[Kind]
    _columns: ClassVar[Schema]

    def __init__(self, head: Head, name: str, base: Listing | None, mode: WriteMode, terms: Terms) -> None:
        self.name, self.terms, self._head, self._repository = name, terms, head, head.repository
        self._base = self._before = base or head.repository.listing(None, self._columns)
        self._lock = threading.RLock()
        self._cached_view: View | None = None
        self._was_read = self._closed = False
        self._committed = Changes()
        self._forget()
        self.set_write_mode(mode)

    def set_write_mode(self, mode: WriteMode) -> None:
        """`modify` adds to what is there; `replace` leaves only what was written here, before or after this call."""
        check_choice(mode, get_args(WriteMode), f"{self.name}: the write mode")
        if mode == "replace":
            self._check_may("be replaced")
            if self.terms.transactionless:
                raise InvalidInputError(f"{self.name!r} is transactionless, so it cannot be replaced. Use 'modify'.")
        with self._writing():
            self.mode = mode

    def stage(self, transaction: Transaction) -> Listing:
        """The set's next contents, with their bytes durable and adopted by `transaction`."""
        return self._listing()

    def commit(self, apply: Apply = Write.apply) -> Changes:
        """Commit this set alone, and say what all its commits changed.

        Writes that did not depend on reading the set are applied to whatever is there by then.
        """
        blind = self.terms.transactionless or not self._was_read
        with self._lock:
            if blind:
                self._follow(self._head.refreshed())
            transaction = Transaction(self._head)
            self.stage(transaction)
            for attempt in tenacity.Retrying(
                retry=tenacity.retry_if_exception_type(ConflictError),
                stop=_is_hopeless if blind else tenacity.stop_after_attempt(1),
                wait=tenacity.wait_random_exponential(0.01, max=1),
                reraise=True,
            ):
                with attempt:
                    if attempt.retry_state.attempt_number > 1:
                        transaction.rebase()
                        self._follow(transaction.head)
                    write = Write(transaction, self.name, self.kind, self._listing(), self.mode, *self.terms[:2])
                    changes = write.apply_through(apply)
                    transaction.commit()
            self._forget()
            self._follow(transaction.head)
            self._committed += changes
            return self._committed

    @contextmanager
    def opened(self, apply: Apply = Write.apply) -> Iterator[None]:
        """The time in which writes are taken. A transactionless set publishes them as they come, whatever follows."""
        done = threading.Event()

        def keep_publishing() -> None:
            while not done.wait(_PUBLISH_EVERY_S):
                if self._has_writes():
                    try:
                        self.commit(apply)
                    except Exception:
                        return  # the writes are still held, and the last commit reports the error

        publisher = threading.Thread(target=keep_publishing, daemon=True)
        if self.terms.transactionless:
            publisher.start()
        try:
            yield
        finally:
            done.set()
            self._closed = True
            if self.terms.transactionless:
                publisher.join()
                if self._has_writes():
                    self.commit(apply)

    def _follow(self, head: Head) -> None:
        manifest = head.manifest(self.name, own=self.terms.producer is not None)
        self._head, self._cached_view = head, None
        if manifest:
            self._base = head.repository.listing(check_kind(self.name, manifest, self.kind).ledger)

    def _listing(self) -> Listing:
        return self._apply(self._base if self.mode == "modify" else self._repository.listing(None, self._columns))

    def _view(self, mode: ReadMode | None = None) -> View:
        with self._lock:
            self._was_read = True
            if mode == "previous":
                before = self._before.emptied() if self.terms.hide_previous else self._before
                return View(before, before.stop, before.stop)
            if self._cached_view is None:
                listing, modify = self._readable(), self.mode == "modify"
                seen = Seen(self._before, self._before.stop, modify)
                self._cached_view = View(listing, self._before.stop if modify else 0, listing.stop, seen=seen)
            return self._cached_view

    def _readable(self) -> Listing:
        return self._listing()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if self._closed:
            raise InvalidInputError(f"The write to {self.name!r} has ended. Write inside its block or function.")
        with self._lock:
            self._cached_view = None
            yield

    def _check_may(self, action: str) -> None:
        if self.terms.append_only:
            raise InvalidInputError(
                f"{self.name!r} cannot {action} in an incremental build with strict_append=True. "
                "Write new paths only, or drop strict_append."
            )

    @abstractmethod
    def _apply(self, listing: Listing) -> Listing: ...

    @abstractmethod
    def _has_writes(self) -> bool: ...

    @abstractmethod
    def _forget(self) -> None: ...


class MediaSetWriter(SetWriter, MediaSetReader):
    kind = "media_set"
    _columns = items.COLUMNS
    _adopted: pl.DataFrame
    _WRITE: ClassVar[Schema] = {
        KEY: pl.String(),
        DELETED: pl.Boolean(),
        **{name: items.COLUMNS[name] for name in (items.RID, "mime", "metadata", "derived_from", "derived_from_path")},
        **items.BLOB,
    }

    def __init__(self, head: Head, name: str, base: Listing | None, mode: WriteMode, terms: Terms) -> None:
        super().__init__(head, name, base, mode, terms)
        self._blobs = BlobWriter(head.repository.storage)

    def put_media_item(self, data: Content, path: str, *, metadata: Mapping[str, Any] | None = None) -> str:
        """Add bytes, a binary stream, a local `Path` or an `Item`, shadowing what is at `path`. Returns the new id."""
        return self._put(data, path, metadata, None, None)

    def fast_copy_media_item(self, source: MediaSetReader, media_item_rid: str, path: str | None = None) -> str:
        """Add an item of another set, with its metadata, moving no bytes that the store already holds."""
        item = source.get_media_item(media_item_rid)
        return self._put(item, item.path if path is None else path, None, media_item_rid, item.path)

    def delete_media_item(self, path: str) -> None:
        """Remove every item at `path`, if there are any."""
        self._check_may(f"have {path!r} deleted")
        with self._writing():
            self._writes.append((item_path(path, self.name), True, *[None] * (len(self._WRITE) - 2)))

    def delete_media_items(self, where: pl.Expr) -> int:
        """Delete the paths whose row in `dataframe(metadata=True)` passes a filter, and say how many there were."""
        rows = self.dataframe("current", metadata=True)
        try:
            paths = rows.filter(where)["path"] if rows.height else rows["path"]
        except (pl.exceptions.PolarsError, TypeError) as error:
            raise InvalidInputError(
                f"{self.name}: the filter cannot be applied: {str(error).splitlines()[0]}. "
                "Use a Polars expression over the columns of dataframe(metadata=True)."
            ) from error
        for path in paths:
            self.delete_media_item(path)
        return paths.len()

    def stage(self, transaction: Transaction) -> Listing:
        self._blobs.flush()
        self._adopted = transaction.adopt(pl.concat([self._adopted, self._unadopted()]))
        self._writes.clear()
        return self._listing()

    def _put(self, data: Content, path: str, properties: Mapping[str, Any] | None, *origin: str | None) -> str:
        item_path(path, self.name)
        given = None if properties is None else metadata.encode(properties, f"{self.name}/{path}")
        with self._writing():
            mime, inherited, blob = store_content(data, path, self._blobs)
            rid = f"{self._rid_prefix}{self._written}"
            self._written += 1
            self._writes.append((path, False, rid, mime, given or inherited, *origin, *blob))
        return rid

    def _unadopted(self) -> pl.DataFrame:
        return pl.DataFrame(self._writes, schema=self._WRITE, orient="row")

    def _readable(self) -> Listing:
        self._blobs.flush()
        return self._listing()

    def _apply(self, listing: Listing) -> Listing:
        writes = pl.concat([self._adopted, self._unadopted()])
        deleted = pl.col(DELETED)
        if self.terms.append_only or writes[DELETED].any():
            present = pl.col(KEY).is_in(listing.get(writes[KEY])[KEY].implode()) | ~pl.col(KEY).is_first_distinct()
            for path in writes.filter(present)[KEY].head(1):
                self._check_may(f"have {path!r} overwritten")
            writes = writes.filter(~deleted | present)
        return listing.append(writes.with_columns(deleted.alias(CLEARS), items.added_now()))

    def _has_writes(self) -> bool:
        return bool(self._writes) or not self._adopted.is_empty()

    def _forget(self) -> None:
        self._writes: list[tuple[Any, ...]] = []
        self._adopted = pl.DataFrame(schema=self._WRITE)
        self._rid_prefix, self._written = items.new_rid_prefix(), 0


class TableWriter(SetWriter, TableReader):
    kind = "table"
    _columns: ClassVar[Schema] = {}

    def write_dataframe(self, df: pl.DataFrame | pl.LazyFrame) -> None:
        """Add rows, which take the place of any that have their keys. It may be called several times."""
        if not isinstance(df, pl.DataFrame | pl.LazyFrame):
            raise InvalidInputError(f"{self.name}: a {type(df).__name__} cannot be written. Pass a Polars frame.")
        rows = df.lazy().collect()
        for column, dtype in rows.schema.items():
            if column in SYSTEM or dtype == pl.Object:
                raise InvalidInputError(
                    f"{self.name}: column {column!r} has a reserved name or holds Python objects. Rename or convert it."
                )
        key = self.terms.key
        keys = key_texts(self.name, rows, key) if key else pl.repeat(None, rows.height, dtype=pl.String, eager=True)
        with self._writing():
            self._edits.append((keys.alias(KEY), rows))

    def delete_rows(self, keys: pl.DataFrame | Sequence[Any]) -> None:
        """Remove rows by key: give a frame with the key's columns, or the keys' values."""
        if not (key := self.terms.key):
            raise InvalidInputError(f"{self.name!r} has no key to delete rows by. Write it with key=, or replace it.")
        self._check_may("have rows deleted")
        if not isinstance(keys, pl.DataFrame):
            values = [keys] if isinstance(keys, str) else list(keys)
            keys = pl.DataFrame(values if key[1:] else [(each,) for each in values], list(key), orient="row")
        with self._writing():
            self._edits.append((key_texts(self.name, keys, key), None))

    def _apply(self, listing: Listing) -> Listing:
        key = self.terms.key
        if listing.stop and listing.key != key:
            raise InvalidInputError(
                f"{self.name!r} has the key {list(listing.key)}. To change that, replace the table."
            )
        listing, written = replace(listing, key=key), pl.Series(KEY, dtype=pl.String)
        for keys, rows in self._edits:
            if rows is None:
                listing = listing.delete(listing.get(keys)[KEY].unique())
                written = written.filter(~written.is_in(keys.implode()))
                continue
            listing = listing.with_columns(schema.merge(listing.columns, rows.schema, self.name))
            for text in listing.get(keys)[KEY].head(1) if key and self.terms.append_only else ():
                self._check_may(f"have {text!r} overwritten")
            listing = listing.sync(keys, rows.hstack([keys])) if key else listing.append(rows.with_columns(keys))
            written.append(keys)
        require_distinct(self.name, key, written.drop_nulls())
        return listing if listing.columns else listing.with_columns(self._base.columns)

    def _has_writes(self) -> bool:
        return bool(self._edits)

    def _forget(self) -> None:
        self._edits: list[tuple[pl.Series, pl.DataFrame | None]] = []
        """In order, some keys with their rows, or with None to delete them."""


WRITERS: Mapping[Kind, type[SetWriter]] = {"media_set": MediaSetWriter, "table": TableWriter}
