"""`map_media` and `map_rows`: a function of one item."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace as changed
from typing import Any, Generic, ParamSpec, TypeVar, Unpack

import polars as pl
from msgspec.structs import replace

from media_assets.compute.backends import cluster_address, open_pool
from media_assets.compute.job import is_async
from media_assets.compute.pace import interval_s
from media_assets.compute.work import Work
from media_assets.errors import DefinitionError, InvalidInputError
from media_assets.store.documents import Progress
from media_assets.store.head import Head
from media_assets.store.transaction import Transaction
from media_assets.transforms.calling import TRANSIENT, Calling
from media_assets.transforms.code_version import CodeVersion
from media_assets.transforms.dependencies import LOOKUPS, Dependencies
from media_assets.transforms.destinations import Destination, MediaDestination, TableDestination
from media_assets.transforms.engine import Engine, Increment, Step
from media_assets.transforms.inputs import MediaSetInput
from media_assets.transforms.item_build import ACCEPTED, ItemBuild, increment_limit, open_books, window_of
from media_assets.transforms.item_input import ItemsOrRows
from media_assets.transforms.item_options import ItemOptions, check_signature, checked, listed
from media_assets.transforms.node import Node, Pending, Request, defined_name
from media_assets.transforms.remote_checks import RemoteChecks

_P = ParamSpec("_P")
_R = TypeVar("_R")


class PerItem(Engine, Generic[_P, _R]):
    version_changed = "its code changed"
    keeps_equal_outputs = lists_failures = True

    def __init__(
        self,
        technique: str,
        function: Callable[_P, _R],
        source: Node | str,
        destination: Callable[[str], Destination],
        given: ItemOptions,
        later_stages: Sequence[object] = (),
    ) -> None:
        name = defined_name(given.get("name") or getattr(function, "__name__", None) or _unnamed(function))
        self.technique, self.__wrapped__, self.destination = technique, function, destination(name)
        self.options = options = checked(name, given)
        self._check_functions(name)
        self._patterns = sorted({pattern.lower() for pattern in listed(options.accepts)})
        fixed = [technique, repr(getattr(self.destination, "declared", None)), sorted(options.lookups)]
        if options.version is None:
            self.code = CodeVersion(
                [function, *later_stages, options.setup, *fixed], options.depends_on, in_workers=True
            )
        else:  # results are shared across the store, and two functions may pin the same version
            self.code = CodeVersion([name, str(options.version), *fixed])
        reader = (ItemsOrRows if self.destination.kind == "table" else MediaSetInput)(
            source, batch_limit=options.batch_limit
        )
        reader.counted = self.accepted_items
        super().__init__(
            name, {"items": reader}, {name: self.destination.kind}, options.rebuild, inspect.getdoc(function)
        )
        self.lookups: dict[str, tuple[str, str]] = {}
        """For each of the function's lookups, its set and key column."""
        for alias, given_set in options.lookups.items():
            looked_in, column = given_set if isinstance(given_set, tuple) else (given_set, "path")
            side = ItemsOrRows(looked_in)
            self.lookups[alias] = side.name, column
            self.upstream = {**self.upstream, side.name: side.node or self.upstream.get(side.name)}

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        """The plain function, for tests and for other functions."""
        return self.__wrapped__(*args, **kwargs)

    @property
    def accepted_items(self) -> pl.Expr:
        pattern = "|".join(pl.escape_regex(each).replace(r"\*", ".*") for each in self._patterns)
        return pl.col("mime").str.contains(f"^(?:{pattern})$") if pattern else pl.lit(True)

    @property
    def version(self) -> str:
        return str(self.code)

    def accept(self, head: Head) -> bool:
        """Adopt today's code for what is already built, with no calls. False if there was nothing to adopt."""
        published = self.published(head)
        if published is None or published.producer != self.name:
            raise InvalidInputError(f"{self.name!r} has not been built on branch {head.branch!r}. Build it first.")
        if published.version == self.code.refresh():
            return False
        notes = published.notes | {ACCEPTED: [published.version, *published.notes.get(ACCEPTED, [])]}
        transaction = Transaction(head)
        self.remember(
            transaction, replace(published, version=self.version, code=self.version, notes=notes, staged=None)
        )
        transaction.commit()
        return True

    def has_unread(self, increment: Increment) -> bool:
        then, now = increment.track.positions[self.inputs["items"].name], window_of(increment).position
        return (then.generation, then.stop) != (now.generation, now.stop)

    def _check_functions(self, name: str) -> None:
        state = ["state"] if self.options.setup else []
        check_signature(name, self.__wrapped__, "item", *state, keywords=self.options.lookups)

    def _describe(self, whole: Increment) -> Pending:
        pending = super()._describe(whole)
        if not pending.reason:
            return pending
        dependencies = Dependencies(whole.head, self.lookups)
        if self.lookups:
            token = hashlib.sha256(repr((pending.token, dependencies.marks)).encode()).hexdigest()[:16]
            pending = changed(pending, token=token)
        if pending.snapshot_reason == self.version_changed and pending.items > self.options.max_recompute:
            note = f"recomputing {pending.items:,} items is held: build it, or run `media-assets accept {self.name}`"
            return changed(pending, held=True, note=note)
        if pending.snapshot_reason:
            return pending
        books = open_books(self, whole)
        stale = dependencies.stale(whole.track.notes.get(LOOKUPS, {}), books.records, books.failures)
        return changed(pending, items=pending.items + pl.concat([books.failed_by(TRANSIENT), stale]).n_unique())

    def _waiting(self, increment: Increment) -> str | None:
        if self.has_unread(increment):
            return f"input {self.inputs['items'].name!r} has changes"
        for alias in Dependencies(increment.head, self.lookups).changed(increment.track.notes.get(LOOKUPS, {})):
            return f"{self.lookups[alias][0]!r}, in which it looks things up, has changes"
        if open_books(self, increment).failed_by(TRANSIENT).len():
            return "items wait after a transient error"
        return "a recompute is unfinished" if increment.hidden else None

    def _settings(self, head: Head) -> dict[str, str]:
        settings, manifest = {"accepts=": " ".join(self._patterns)}, head.manifest(self.inputs["items"].name)
        # A new or widened column changes every row that the function sees, though none was written.
        if manifest and manifest.kind == "table":
            settings["input's columns"] = repr(dict(head.repository.listing(manifest.ledger).columns))
        return settings

    def _default_limit(self, track: Progress | None) -> int:
        return increment_limit(track)

    def _input_reason(self, head: Head, track: Progress) -> str | None:
        return None  # a replaced input is compared item by item

    @contextmanager
    def _session(self, request: Request) -> Iterator[Step]:
        options, address = self.options, cluster_address()
        calling = Calling(
            request.head.repository.storage,
            self.__wrapped__,
            options.setup,
            tuple(listed(options.retry_on)),
            options.retries,
            0,
            bool(self.lookups),
            self.code.sources,
            RemoteChecks.of(self.name, request.head, self.code.depends_on) if address else None,
        )
        work = changed(
            self._work(calling),
            timeout=options.timeout,
            interval_s=None if options.rate is None else interval_s(options.rate, self.name),
            modules=[each.module for each in self.code.sources],
        )
        with open_pool(work, address) as pool:
            build = ItemBuild(self, request, pool)
            yield build.step
        build.finish()

    def _work(self, calling: Calling) -> Work:
        demand, lanes = self.options.spread(is_async(calling.function), on_cluster=bool(calling.remote))
        job = self.destination.job(calling._replace(concurrency=lanes))
        return Work(self.name, (job,), (calling.function, calling.setup), demand)


def _unnamed(function: object) -> str:
    raise DefinitionError(f"{function!r} has no name to give its set. Pass name=.")


def map_media(source: Node | str, **options: Unpack[ItemOptions]) -> Callable[[Callable[_P, _R]], PerItem[_P, _R]]:
    """Make a media set by calling a function on each item of another.

    It returns bytes, text, a stream, a `Path`, an `Item` or an `ma.File`; several of those; or None to drop the item.
    """
    return lambda function: PerItem("map_media", function, source, lambda name: MediaDestination(), options)


def map_rows(
    source: Node | str, *, schema: Mapping[str, Any] | None = None, **options: Unpack[ItemOptions]
) -> Callable[[Callable[_P, _R]], PerItem[_P, _R]]:
    """Make a table by calling a function on each item of a media set, or each row of a per-item table.

    It returns a dict, several, or None. Each row gets the item's `path`. `schema` fixes the types of some columns.
    """
    return lambda function: PerItem("map_rows", function, source, lambda name: TableDestination(name, schema), options)
