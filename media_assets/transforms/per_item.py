"""`map_media` and `map_rows`: a function of one item."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from dataclasses import replace as changed
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack

import polars as pl
from msgspec.structs import replace

from media_assets.compute.pool import WorkerPool
from media_assets.errors import DefinitionError, InvalidInputError
from media_assets.store.documents import Progress
from media_assets.store.head import Head
from media_assets.store.names import did_you_mean
from media_assets.store.transaction import Transaction
from media_assets.transforms.calling import TRANSIENT
from media_assets.transforms.code_version import CodeVersion
from media_assets.transforms.destinations import Destination, MediaDestination, TableDestination
from media_assets.transforms.engine import Engine, Increment, Step
from media_assets.transforms.inputs import MediaSetInput
from media_assets.transforms.item_build import ACCEPTED, ItemBuild, open_books, window_of
from media_assets.transforms.node import Node, Pending, Rebuild, Request, check_at_least, defined_name

_P = ParamSpec("_P")
_R = TypeVar("_R")


class ItemOptions(TypedDict, total=False):
    name: str
    accepts: str | Sequence[str]
    batch_limit: int
    setup: Callable[[], Any]
    version: str | int
    depends_on: Sequence[object]
    workers: int
    timeout: float | None
    retries: int
    retry_on: type[Exception] | Sequence[type[Exception]]
    max_failures: int
    max_recompute: int
    rebuild: Rebuild


@dataclass(frozen=True)
class _Options:
    name: str | None = None
    accepts: str | Sequence[str] = ()
    batch_limit: int | None = None
    setup: Callable[[], Any] | None = None
    version: str | int | None = None
    depends_on: Sequence[object] = ()
    workers: int | None = None
    timeout: float | None = 3600
    retries: int = 3
    retry_on: type[Exception] | Sequence[type[Exception]] = ()
    max_failures: int | None = None
    max_recompute: int = 1000
    rebuild: Rebuild = "normal"


class PerItem(Engine, Generic[_P, _R]):
    version_changed = "its code changed"
    default_limit = 50_000
    keeps_equal_outputs = lists_failures = True
    _ASYNC_CALLS_PER_WORKER = 16

    def __init__(
        self,
        technique: str,
        function: Callable[_P, _R],
        source: Node | str,
        destination: Callable[[str], Destination],
        given: ItemOptions,
    ) -> None:
        name = defined_name(given.get("name") or getattr(function, "__name__", None) or _unnamed(function))
        self.technique, self.__wrapped__, self.destination = technique, function, destination(name)
        self.options = options = _checked(name, function, given)
        self._patterns = sorted({pattern.lower() for pattern in _listed(options.accepts)})
        declared = repr(getattr(self.destination, "declared", None))
        if options.version is None:
            self.code = CodeVersion([function, options.setup, technique, declared], options.depends_on)
        else:  # results are shared across the store, and two functions may pin the same version
            self.code = CodeVersion([name, str(options.version), technique, declared])
        reader = MediaSetInput(source, batch_limit=options.batch_limit)
        reader.counted = self.accepted_items
        super().__init__(
            name, {"items": reader}, {name: self.destination.kind}, options.rebuild, inspect.getdoc(function)
        )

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

    def _describe(self, whole: Increment) -> Pending:
        pending = super()._describe(whole)
        if pending.snapshot_reason == self.version_changed and pending.items > self.options.max_recompute:
            note = f"recomputing {pending.items:,} items is held: build it, or run `media-assets accept {self.name}`"
            return changed(pending, held=True, note=note)
        if pending.reason and not pending.snapshot_reason:
            return changed(pending, items=pending.items + open_books(self, whole).failed_by(TRANSIENT).len())
        return pending

    def _waiting(self, increment: Increment) -> str | None:
        if self.has_unread(increment):
            return f"input {self.inputs['items'].name!r} has changes"
        if open_books(self, increment).failed_by(TRANSIENT).len():
            return "items wait after a transient error"
        return "a recompute is unfinished" if increment.hidden else None

    def _settings(self, head: Head) -> dict[str, str]:
        return {"accepts=": " ".join(self._patterns)}

    def _input_reason(self, head: Head, track: Progress) -> str | None:
        return None  # a replaced input is compared item by item

    @contextmanager
    def _session(self, request: Request) -> Iterator[Step]:
        options, function = self.options, self.__wrapped__
        job = self.destination.job(
            request.head.repository.storage,
            function,
            options.setup,
            tuple(_listed(options.retry_on)),
            options.retries,
            self._ASYNC_CALLS_PER_WORKER,
        )
        functions = (function, options.setup)
        with WorkerPool(job, self.name, functions=functions, workers=options.workers, timeout=options.timeout) as pool:
            build = ItemBuild(self, request, pool)
            yield build.step
        build.finish()


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | type) else list(value)


def _unnamed(function: object) -> str:
    raise DefinitionError(f"{function!r} has no name to give its set. Pass name=.")


def _checked(name: str, function: Callable[..., Any], given: Mapping[str, Any]) -> _Options:
    known = [field.name for field in fields(_Options)]
    for unknown in sorted(set(given) - set(known)):
        raise DefinitionError(f"{name}: there is no option {unknown!r}.{did_you_mean(unknown, known)}")
    options = _Options(**given)
    check_at_least(1, name, batch_limit=options.batch_limit, workers=options.workers)
    check_at_least(
        0, name, retries=options.retries, max_failures=options.max_failures, max_recompute=options.max_recompute
    )
    check_at_least(0.001, name, whole=False, timeout=options.timeout)
    for pattern in _listed(options.accepts):
        if not re.fullmatch(r"\*|[\w.+*-]+/[\w.+*-]+", str(pattern)):
            raise DefinitionError(
                f"{name}: accepts={pattern!r} is not a mime type. Use one like 'image/*' or 'application/pdf'."
            )
    for kind in _listed(options.retry_on):
        if not (isinstance(kind, type) and issubclass(kind, Exception)):
            raise DefinitionError(f"{name}: retry_on holds {kind!r}. Pass exception classes.")
    arguments = ("item", "state") if options.setup else ("item",)
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError as error:
        raise DefinitionError(
            f"{name} cannot be called as f({', '.join(arguments)}): {error}. Change its parameters."
        ) from None
    return options


def map_media(source: Node | str, **options: Unpack[ItemOptions]) -> Callable[[Callable[_P, _R]], PerItem[_P, _R]]:
    """Make a media set by calling a function on each item of another.

    It returns bytes, text, a stream, a `Path`, an `Item` or an `ma.File`; several of those; or None to drop the item.
    """
    return lambda function: PerItem("map_media", function, source, lambda name: MediaDestination(), options)


def map_rows(
    source: Node | str, *, schema: Mapping[str, Any] | None = None, **options: Unpack[ItemOptions]
) -> Callable[[Callable[_P, _R]], PerItem[_P, _R]]:
    """Make a table by calling a function on each item of a media set.

    It returns a dict, several, or None. Each row gets the item's `path`. `schema` fixes the types of some columns.
    """
    return lambda function: PerItem("map_rows", function, source, lambda name: TableDestination(name, schema), options)
