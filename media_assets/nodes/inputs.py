"""A transform's inputs, and the window of each that one increment reads."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import msgspec
import polars as pl

from media_assets.errors import DefinitionError
from media_assets.nodes.node import Node, check_at_least, defined_name
from media_assets.store.documents import Kind, Manifest, Position
from media_assets.store.head import Head, Repository
from media_assets.store.readers import MediaSetReader, SetReader, TableReader
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.segments import KEY, SEQ, collect
from media_assets.store.rows.view import ReadMode, Seen, View


class Window(ABC):
    position: Position
    """Where the input stands once the increment has committed."""
    has_more: bool

    @property
    @abstractmethod
    def added(self) -> int: ...

    @property
    @abstractmethod
    def removed(self) -> int: ...

    @abstractmethod
    def reader(self, default: ReadMode) -> object: ...

    def after_abandoned(self, position: Position) -> "Window":
        """This window, with `removed` also covering what an unfinished snapshot delivered up to `position`."""
        return self

    def confirm(self) -> None:
        """Raise `ConflictError` if what was read may differ from what `position` records."""
        return


class Input(ABC):
    name: str
    node: Node | None = None
    batch_limit: int | None = None
    in_store = True
    kind: ClassVar[Kind] = "table"
    counted: pl.Expr | None = None
    """Which items count toward a limit, if not all."""

    @abstractmethod
    def snapshot_reason(self, head: Head, position: Position) -> str | None:
        """Why reading cannot go on from `position`, if it cannot."""

    @abstractmethod
    def has_changed(self, head: Head, position: Position) -> bool: ...

    @abstractmethod
    def window(self, head: Head, position: Position | None, *, restart: bool, limit: int | None) -> Window:
        """The next `limit` items after `position`; with `restart`, from the beginning."""


class _StoredInput(Input):
    def __init__(self, source: Node | str, *, batch_limit: int | None = None) -> None:
        if isinstance(source, Node):
            fitting = [name for name, kind in source.outputs.items() if kind == self.kind]
            if len(fitting) != 1:
                raise DefinitionError(
                    f"{source.name!r} has {len(fitting)} {self.kind.replace('_', ' ')} outputs, so it cannot be this "
                    f"input. Name the set to read; its outputs are: {', '.join(source.outputs) or 'none'}."
                )
            self.node, source = source, fitting[0]
        self.name, self.batch_limit = defined_name(source), batch_limit
        check_at_least(1, f"Input {self.name!r}", batch_limit=batch_limit)

    def snapshot_reason(self, head: Head, position: Position) -> str | None:
        replaced = head.require(self.name, self.kind).generation != position.generation
        return f"input {self.name!r} was replaced" if replaced else None

    def has_changed(self, head: Head, position: Position) -> bool:
        return head.require(self.name, self.kind).id != head.repository.load(position.manifest, Manifest).id

    def window(self, head: Head, position: Position | None, *, restart: bool, limit: int | None) -> "StoredWindow":
        manifest, repository = head.require(self.name, self.kind), head.repository
        listing, seen, start = repository.listing(manifest.ledger), None, 0
        if position:
            seen = _seen(repository, position, manifest.generation)
            start = position.stop if seen.same_generation and not restart else 0
        stop, count = batch(listing, start, limit, self.counted)
        reach = max(stop, seen.stop if seen and seen.same_generation else 0)
        after = Position(manifest.generation, head.readable()[self.name], stop, reach)
        view = View(listing, start, stop, seen=seen)
        window = StoredWindow(self, repository, view, after, stop < listing.stop, count)
        return window.after_abandoned(position) if position and not start and position.stop < position.seen else window


class MediaSetInput(_StoredInput):
    """A media set to read: a node, or a set's name. `batch_limit` bounds the items that one increment reads."""

    kind = "media_set"


class TableInput(_StoredInput):
    """A table to read. Deleted rows force a snapshot, unless `reads_removed` has them delivered in `removed`."""

    kind = "table"

    def __init__(self, source: Node | str, *, batch_limit: int | None = None, reads_removed: bool = False) -> None:
        super().__init__(source, batch_limit=batch_limit)
        self.reads_removed = reads_removed

    def snapshot_reason(self, head: Head, position: Position) -> str | None:
        if reason := super().snapshot_reason(head, position):
            return reason
        if not self.reads_removed and self.window(head, position, restart=False, limit=self.batch_limit).removed:
            return f"rows of input {self.name!r} were overwritten or deleted"
        return None


@dataclass
class StoredWindow(Window):
    source: Input
    repository: Repository
    view: View
    position: Position
    has_more: bool
    counted: int | None
    abandoned: tuple[Seen, ...] = ()

    def after_abandoned(self, position: Position) -> "StoredWindow":
        seen = _seen(self.repository, position, self.position.generation)
        reach = max(self.position.seen, seen.stop if seen.same_generation else 0)
        # Up to its own end it delivered again items that are shadowed further on.
        abandoned = (*self.abandoned, seen, replace(seen, stop=position.stop))
        return replace(self, abandoned=abandoned, position=msgspec.structs.replace(self.position, seen=reach))

    @cached_property
    def added(self) -> int:
        if self.counted is not None:
            return self.counted
        if self.view.start == self.view.stop:
            return 0
        return _height(_countable(self.view.listing, self.view.start, self.view.stop, self.source.counted))

    @cached_property
    def removed(self) -> int:
        seen = self.view.seen
        if seen is None or (seen.same_generation and seen.listing.stop == self.view.listing.stop):
            return 0
        rows = self.view.removed(newest=False)
        return _height(rows if self.source.counted is None else rows.filter(self.source.counted))

    def reader(self, default: ReadMode) -> "MediaSetBatch | TableBatch":
        view = _BatchView(self.view.listing, self.view.start, self.view.stop, default, self.view.seen, self.abandoned)
        return (MediaSetBatch if self.source.kind == "media_set" else TableBatch)(
            self.source.name, self.repository, view
        )


@dataclass(frozen=True)
class _BatchView(View):
    abandoned: tuple[Seen, ...] = ()

    def removed(self, newest: bool, identity: str | None = None) -> pl.LazyFrame:
        if self.abandoned:
            # Later increments count as seen all that any of the builds reached, so what that shadows must go now.
            earlier = [seen for seen in (self.seen, *self.abandoned) if seen]
            reach = max([self.stop, *(seen.stop for seen in earlier if seen.same_generation)])
            views = (View(self.listing, 0, reach if seen.same_generation else self.stop, seen=seen) for seen in earlier)
            return pl.concat([view.removed(newest, identity) for view in views], how="diagonal_relaxed").unique(
                identity
            )
        gone, seen = super().removed(newest, identity), self.seen
        if not (newest and seen and seen.same_generation and 0 < self.start < seen.stop):
            return gone
        # A limited snapshot delivers again items that the build before it saw shadowed, and they must go again too.
        again = seen.listing.live(stop=self.start, newest=True)
        shadowed = again.join(self.listing.live(stop=self.stop, newest=True), on=[KEY, SEQ], how="anti")
        return pl.concat([gone, shadowed]).unique(SEQ)


class _Batch(SetReader):
    def __init__(self, name: str, repository: Repository, view: View) -> None:
        self.name, self._repository, self._fixed_view = name, repository, view

    def _view(self, mode: ReadMode | None = None) -> View:
        return self._fixed_view


class MediaSetBatch(_Batch, MediaSetReader):
    """A media set as one increment sees it."""


class TableBatch(_Batch, TableReader):
    """A table as one increment sees it."""


def _seen(repository: Repository, position: Position, generation: str) -> Seen:
    then = repository.listing(repository.load(position.manifest, Manifest).ledger)
    return Seen(then, position.seen, position.generation == generation)


def batch(listing: Listing, start: int, limit: int | None, counted: pl.Expr | None) -> tuple[int, int | None]:
    """Where a batch ends, which is just before the first item that does not fit, and its size if that is known."""
    if limit is None or listing.stop - start <= limit:
        return listing.stop, None
    span = limit + 1
    while True:
        stop = min(start + span, listing.stop)
        numbers = collect(_countable(listing, start, stop, counted).select(SEQ))[SEQ].sort()
        if numbers.len() > limit:
            return numbers[limit], limit
        if stop == listing.stop:
            return stop, numbers.len()
        span *= 4


def _countable(listing: Listing, start: int, stop: int, counted: pl.Expr | None) -> pl.LazyFrame:
    rows = listing.live(start=start, stop=stop)
    return rows if counted is None else rows.filter(counted)


def _height(rows: pl.LazyFrame) -> int:
    return int(collect(rows.select(pl.len())).item())
