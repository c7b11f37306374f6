"""`map_media` and `map_rows`: a function of one item."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace as changed
from typing import Any, Generic, ParamSpec, TypeVar, Unpack

from media_assets.errors import InvalidInputError
from media_assets.failures import TRANSIENT
from media_assets.nodes.node import Calls, Pending, Proposals, Request
from media_assets.nodes.runner import commit
from media_assets.store.documents import Progress
from media_assets.store.head import Head
from media_assets.transforms.engine import Compute, Increment
from media_assets.transforms.per_item.adoption import adoption, check, needs_check
from media_assets.transforms.per_item.base import PerItemBase
from media_assets.transforms.per_item.build import (
    Due,
    ItemBuild,
    due_again,
    has_unread,
    increment_limit,
    item_state,
    subjects_of,
)
from media_assets.transforms.per_item.collectors import MediaCollector, TableCollector
from media_assets.transforms.per_item.counting import count_calls
from media_assets.transforms.per_item.inputs.dependencies import Dependencies
from media_assets.transforms.per_item.inputs.input import Readable
from media_assets.transforms.per_item.options import ItemOptions, listed
from media_assets.transforms.per_item.spot_check import SAMPLE
from media_assets.versioning.version import Version

_P = ParamSpec("_P")
_R = TypeVar("_R")
_COLUMNS = "input's columns"


class PerItem(PerItemBase, Generic[_P, _R]):
    __wrapped__: Callable[_P, _R]

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        """The plain function, for tests and for other functions."""
        return self.__wrapped__(*args, **kwargs)

    def accept(self, head: Head) -> bool:
        """Adopt today's code for what is already built, with no calls. False if there was nothing to adopt."""
        published, version = self.published(head), self.version_on(head)
        if published is None or published.producer != self.name:
            raise InvalidInputError(f"{self.name!r} has not been built on branch {head.branch!r}. Build it first.")
        if version.earlier:
            commit(adoption(self, head, version))
        return bool(version.earlier)

    def propose(self, request: Request) -> Proposals:
        version = self.version_on(request.head)
        if needs_check(self, request.head, version) and not request.force:
            yield from check(self, request, version, subjects_of(self, self._whole(request, version.as_built())))
            request = changed(request, head=request.head.refreshed())
            if request.automatic and self.pending(request.head).held:
                return
            version = self.version_on(request.head)
        yield from self._propose(request, version)

    def _keeps_equal_outputs(self, version: Version) -> bool:
        return True

    def _pending(self, head: Head, version: Version) -> Pending:
        if not needs_check(self, head, version):
            return super()._pending(head, version)
        pending = super()._pending(head, version.as_built())
        reason = f"{version.why}, so up to {SAMPLE} items are spot-checked"
        return changed(pending, reason=reason, token=pending.token + version.id, drift=version.drift)

    def _describe(self, whole: Increment) -> Pending:
        pending = super()._describe(whole)
        if not pending.reason:
            return pending
        dependencies = Dependencies(whole.head, self.lookups)
        if self.lookups:
            token = hashlib.sha256(repr((pending.token, dependencies.marks)).encode()).hexdigest()[:16]
            pending = changed(pending, token=token)
        if pending.snapshot_reason:
            return self._held(whole, pending) if whole.built_version else pending
        due = Due(self, whole, Request(whole.head), is_first=True)
        return changed(pending, items=pending.items + due.again.n_unique())

    def _held(self, whole: Increment, pending: Pending) -> Pending:
        most = self.options.max_recompute
        if pending.items <= most:
            return pending
        if (count_calls(self, whole, Request(whole.head), most).most or 0) <= most:
            return pending
        remedy = f", or run `media-assets accept {self.name}`" if pending.snapshot_reason == whole.version.why else ""
        return changed(pending, held=True, note=f"recomputing {pending.items:,} items is held: build it{remedy}")

    def calls(self, request: Request, pending: Pending) -> Calls:
        version = self.version_on(request.head)
        calls = count_calls(self, self._whole(request, version), request)
        if request.force or not needs_check(self, request.head, version):
            return calls
        adopted = count_calls(self, self._whole(request, version.as_built()), request)
        return Calls(0, (calls.most or 0) + SAMPLE + 1, (adopted.likely or 0) + min(SAMPLE, calls.likely or 0))

    def _waiting(self, increment: Increment) -> str | None:
        if has_unread(increment):
            return f"input {self.inputs['items'].name!r} has changes"
        for alias in Dependencies(increment.head, self.lookups).changed(increment.track.items.lookups):
            return f"{self.lookups[alias][0].name!r}, in which it looks things up, has changes"
        if item_state(self, increment).failed_by(TRANSIENT).len():
            return "items wait after a transient error"
        if item_state(self, increment).failed_where(due_again(self, increment)).len():
            return "failed items are tried again, after an upgrade or with a longer timeout"
        return "a recompute is unfinished" if increment.hidden else None

    def _settings(self, head: Head, version: Version) -> dict[str, str]:
        settings = self.accepts.settings | {"keep=": " ".join(listed(self.options.keep)), _COLUMNS: ""}
        is_there = not self.reader.in_store or head.manifest(self.reader.name)
        # A new or widened column changes every row that the function sees, though none was written.
        if is_there and (contents := self.reader.contents(head)).kind == "table":
            columns = repr(dict(contents.listing.columns))
            settings[_COLUMNS] = hashlib.sha256(columns.encode()).hexdigest()  # a name may be a word to be purged
            settings["input's key"] = "" if contents.listing.key == ("path",) else repr(contents.listing.key)
        return settings | super()._settings(head, version)

    def _default_limit(self, track: Progress | None) -> int:
        return increment_limit(track)

    def _input_reason(self, head: Head, track: Progress) -> str | None:
        return None  # a replaced input is compared item by item

    @contextmanager
    def _session(self, request: Request, version: Version) -> Iterator[Compute]:
        with self.workers(request, version) as (pool, observation):
            build = ItemBuild(self, request, pool, observation)
            yield build.step
        build.finish()


def map_media(source: Readable, **options: Unpack[ItemOptions]) -> Callable[[Callable[_P, _R]], PerItem[_P, _R]]:
    """Make a media set by calling a function on each item of another, or each row of a keyed table.

    It returns bytes, text, a stream, a `Path`, an `Item` or an `ma.File`; several of those; or None to drop the item.
    """
    return lambda function: PerItem("map_media", function, source, lambda name: MediaCollector(), options)


def map_rows(
    source: Readable, *, schema: Mapping[str, Any] | None = None, **options: Unpack[ItemOptions]
) -> Callable[[Callable[_P, _R]], PerItem[_P, _R]]:
    """Make a table by calling a function on each item of a media set, or each row of a keyed table.

    It returns a dict, several, or None. Each row gets the input's key. `schema` fixes the types of some columns.
    """
    return lambda function: PerItem("map_rows", function, source, lambda name: TableCollector(name, schema), options)
