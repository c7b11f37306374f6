"""The store at one moment, seen from one branch or tag."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import msgspec
import polars as pl

from media_assets.errors import InvalidInputError, NotFoundError
from media_assets.failures import Failure
from media_assets.store.blobs.reader import BlobReader
from media_assets.store.documents import FAILURES, Branch, Kind, Ledger, Manifest, Progress, State, Tag, parse
from media_assets.store.migration import manifest_of_today, progress_of_today
from media_assets.store.names import MAIN, did_you_mean
from media_assets.store.objects.log import Log
from media_assets.store.objects.storage import Storage
from media_assets.store.rows.forks import require_polars
from media_assets.store.rows.indexes import search
from media_assets.store.rows.keys import Keys
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY, Segments

UPLOAD_PREFIX = "load:"
"""Before a set's name, the key of what uploads to it remember."""
FAILURE_COLUMNS: Schema = {"error": pl.String(), "traceback": pl.String(), "cause": pl.String()}
_NO_FAILURES = pl.DataFrame(schema={"path": pl.String(), **FAILURE_COLUMNS})

_Document = TypeVar("_Document", Manifest, Progress)
_FOLDERS = {Manifest: "manifests", Progress: "progress", Tag: "tags"}


class Repository:
    """One store's objects, with caches of the immutable ones."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.log = Log(storage)
        self.segments = Segments(storage, self.log)
        self.blobs = BlobReader(storage)
        self._read = lru_cache(maxsize=256)(storage.read_checked)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.storage,)

    def head(self, branch: str) -> "Head":
        return Head(self, self.log.latest(), branch)

    def load(self, location: str, kind: type[_Document]) -> _Document:
        data = self._document(location)
        document = parse(progress_of_today(data) if kind is Progress else data, kind, self.storage.url(location))
        return manifest_of_today(document) if isinstance(document, Manifest) else document

    def load_tag(self, location: str) -> Tag:
        return parse(self._document(location), Tag, self.storage.url(location))

    def _document(self, location: str) -> bytes:
        try:
            return self._read(location)
        except FileNotFoundError as error:
            raise self.log.missing(location) from error

    def save(self, document: Manifest | Progress | Tag) -> str:
        return self.storage.write_checked(_FOLDERS[type(document)], ".json", msgspec.json.encode(document))

    def listing(self, ledger: Ledger | None, columns: Schema | None = None) -> Listing:
        """The rows of a ledger, or none with these columns."""
        require_polars()
        return Listing(self.segments, columns or {}) if ledger is None else Listing.open(self.segments, ledger)


@dataclass(frozen=True)
class Head:
    repository: Repository
    state: State
    branch: str
    tag: str | None = None
    """If it is read in place of the branch, from which it was made."""

    @cached_property
    def pointers(self) -> Branch:
        return self.tagged(self.tag).pointers if self.tag else self.state.branches.get(self.branch) or Branch()

    @property
    def where(self) -> str:
        return f"at tag {self.tag!r}" if self.tag else f"on branch {self.branch!r}"

    def refreshed(self) -> "Head":
        return Head(self.repository, self.repository.log.latest(), self.branch, self.tag)

    def tagged(self, name: str) -> Tag:
        if name not in self.state.tags:
            hint = did_you_mean(name, self.state.tags) or " `media-assets tag` lists them."
            raise NotFoundError(f"There is no tag {name!r} in the store at {self.repository.storage.root}.{hint}")
        return self.repository.load_tag(self.state.tags[name])

    def at_tag(self, name: str) -> "Head":
        return Head(self.repository, self.state, self.tagged(name).branch, name)

    def forked_as(self, branch: str) -> "Head":
        """What a fork of this branch would be. Nothing is written."""
        incarnation = (self.state.branches.get(branch) or Branch()).incarnation
        branches = self.state.branches | {branch: Branch(self.readable(), self.pointers.progress, True, incarnation)}
        return Head(self.repository, msgspec.structs.replace(self.state, branches=branches), branch)

    def check_writable(self) -> None:
        if self.tag:
            raise InvalidInputError(f"Tag {self.tag!r} cannot be written. Write to a branch, or fork one from the tag.")

    def readable(self) -> dict[str, str]:
        """The manifest of each set that can be read here: the branch's own, else main's."""
        main = self.state.branches.get(MAIN)
        return self.pointers.sets if self.pointers.forked or main is None else main.sets | self.pointers.sets

    def manifest(self, name: str, *, own: bool = False) -> Manifest | None:
        location = (self.pointers.sets if own else self.readable()).get(name)
        return None if location is None else self.repository.load(location, Manifest)

    def require(self, name: str, kind: Kind) -> Manifest:
        manifest = self.manifest(name)
        if manifest is None:
            raise NotFoundError(
                f"There is no set {name!r} {self.where} of the store at {self.repository.storage.root}. "
                f"{'Read another tag, or a branch' if self.tag else 'Build it or write to it first'}."
                f"{did_you_mean(name, self.readable())}"
            )
        return check_kind(name, manifest, kind)

    def ancestry(self, manifest: Manifest) -> Iterator[Manifest]:
        """It, and then the kept versions before it."""
        yield manifest
        forgotten = self.refreshed().state.forgotten
        while manifest.parent and manifest.parent not in forgotten:
            yield (manifest := self.repository.load(manifest.parent, Manifest))

    def listing(self, name: str) -> Listing:
        """Of a set of either kind, which must exist."""
        return self.repository.listing((self.manifest(name) or self.require(name, "media_set")).ledger)

    def progress(self, key: str) -> Progress | None:
        location = self.pointers.progress.get(key)
        return None if location is None else self.repository.load(location, Progress)

    def behind(self, name: str) -> Branch:
        """The pointers from which a set is read, which may be main's."""
        own = name in self.pointers.sets or self.pointers.forked
        return self.pointers if own else self.state.branches.get(MAIN) or Branch()

    def progress_behind(self, name: str) -> Progress | None:
        """Of what made a set as this branch reads it."""
        location = self.behind(name).progress.get(name)
        return None if location is None else self.repository.load(location, Progress)

    def failures(self, name: str) -> pl.DataFrame:
        """The items that the producer of a set could not process."""
        progress = self.progress_behind(name)
        listing = self.repository.listing(progress.ledgers.get(FAILURES) if progress else None, FAILURE_COLUMNS)
        if not listing.segments:  # as for most sets, and every step asks
            return _NO_FAILURES.clone()
        return listing.get().select(pl.col(KEY).alias("path"), *FAILURE_COLUMNS)

    def look_up(self, index: str, keys: pl.Series | pl.Expr, columns: Schema, limit: int | None = None) -> pl.DataFrame:
        """Rows of an index that all branches share, by their keys or by a filter."""
        where = Keys(keys) if isinstance(keys, pl.Series) else keys
        return search(self.repository.segments, self.state, index, where, columns, limit)


def failure_rows(failures: Mapping[str, Failure]) -> pl.DataFrame:
    columns = {KEY: pl.String(), **dict.fromkeys(Failure._fields[:4], pl.String())}
    return pl.DataFrame([(key, *failure[:4]) for key, failure in failures.items()], columns, orient="row")


def check_kind(name: str, manifest: Manifest, kind: Kind) -> Manifest:
    if manifest.kind != kind:
        actual, asked = (text.replace("_", " ") for text in (manifest.kind, kind))
        raise InvalidInputError(f"{name!r} is a {actual}, not a {asked}. Use it as a {actual}, or pick another name.")
    return manifest
