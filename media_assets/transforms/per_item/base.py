"""A per-item transform's function and options, and the workers that call it."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace as changed
from functools import partial
from typing import Any, cast

from media_assets.compute.backends import cluster_address, open_pool
from media_assets.compute.dispatch import EXIT_S
from media_assets.compute.job import is_async
from media_assets.compute.rate_limit import interval_s
from media_assets.compute.shipping import Later, ship
from media_assets.compute.work import Pool, Work
from media_assets.errors import DefinitionError, InvalidInputError
from media_assets.nodes.node import Request, defined_name
from media_assets.store.head import Head
from media_assets.store.rows.listing import Listing
from media_assets.transforms.engine import Engine
from media_assets.transforms.observation import Observation, UnsuppliedError
from media_assets.transforms.per_item.collectors import Collector
from media_assets.transforms.per_item.inputs.accepts import Accepts
from media_assets.transforms.per_item.inputs.input import ItemsOrRows, Readable, VirtualRows, reader_of
from media_assets.transforms.per_item.inputs.subjects import Items, Rows, Subjects
from media_assets.transforms.per_item.options import ItemOptions, checked, listed
from media_assets.transforms.per_item.worker.calling import Calling
from media_assets.transforms.per_item.worker.remote_checks import RemoteChecks
from media_assets.transforms.signature import Parameters, check_signature
from media_assets.versioning.code import Code
from media_assets.versioning.handover import Handover, Supplies
from media_assets.versioning.version import Version

_TEARDOWN_S = 60


class PerItemBase(Engine):
    lists_failures = True

    def __init__(
        self,
        technique: str,
        function: Callable[..., Any],
        source: Readable,
        collector: Callable[[str], Collector],
        given: ItemOptions,
        later_stages: Sequence[object] = (),
    ) -> None:
        name = defined_name(given.get("name") or getattr(function, "__name__", None) or _unnamed(function))
        self.technique, self.__wrapped__, self.collector = technique, function, collector(name)
        self.options = options = checked(name, given)
        for_setup = check_signature(f"{name}: setup", options.setup) if options.setup else {}
        self.parameters = [*self._check_functions(name), for_setup]
        self.accepts = Accepts(listed(options.accepts))
        fixed = [technique, repr(getattr(self.collector, "declared", None)), sorted(options.lookups)]
        functions = [function, *later_stages, options.setup]
        self.code = Code(
            name, functions, fixed=fixed, pinned=options.version, depends_on=options.depends_on, in_workers=True
        )
        reader = reader_of(source, options.batch_limit)
        reader.counted = self.accepts.taken if reader.in_store else None
        super().__init__(name, {"items": reader}, {name: self.collector.kind}, options.asset, inspect.getdoc(function))
        self.lookups: dict[str, tuple[ItemsOrRows | VirtualRows, str | None]] = {}
        """For each of the function's lookups, its set and key column."""
        for alias, given_set in options.lookups.items():
            looked_in, column = given_set if isinstance(given_set, tuple) else (given_set, None)
            self.lookups[alias] = (side := reader_of(looked_in)), column
            if side.in_store:
                self.upstream = {**self.upstream, side.name: side.node or self.upstream.get(side.name)}

    @property
    def reader(self) -> ItemsOrRows | VirtualRows:
        return cast(ItemsOrRows | VirtualRows, self.inputs["items"])

    def subjects(self, head: Head, listing: Listing) -> Subjects:
        """`listing` is that of an increment's window."""
        name, contents, keep = self.reader.name, self.reader.contents(head), listed(self.options.keep)
        if contents.kind == "media_set":
            return Items(listing, self.accepts, keep)
        if contents.size and not listing.key:
            raise InvalidInputError(
                f"{self.name}: the table {name!r} has no key, so its rows cannot be followed one by one. Give it "
                "key=, or read it with @ma.transform or through lookups=."
            )
        if self.options.accepts:
            raise InvalidInputError(f"{self.name}: the rows of {name!r} have no mime type. Drop accepts=.")
        return Rows(listing, keep)

    def decoders(self, version: Version, subjects: Subjects) -> dict[str, str]:
        """With rows or lookups, an item's type does not tell what is decoded."""
        revisions = version.record.fingerprint.decoders
        if revisions and (not isinstance(subjects, Items) or self.lookups):
            return {"*": "+" + hashlib.sha256(repr(sorted(revisions.items())).encode()).hexdigest()[:8]}
        return revisions

    def _check_functions(self, name: str) -> list[Parameters]:
        state = ["state"] if self.options.setup else []
        return [check_signature(name, self.__wrapped__, "item", *state, keywords=self.options.lookups)]

    @contextmanager
    def workers(self, request: Request, version: Version) -> Iterator[tuple[Pool, Observation]]:
        options, address, record = self.options, cluster_address(), version.record
        likely = [*record.inputs, *(version.earlier.inputs if version.earlier else ())]
        supplies = Supplies.of(self.code, record.fingerprint, likely) if address else None
        extras, shipper = (tuple(listed(options.retry_on)), self.parameters), partial(ship, owner=self.name)
        calling = Calling(
            request.head.repository.storage,
            cast(Handover, Later(lambda: Handover.of(self.code, record.fingerprint, extras, shipper, supplies))),
            stage=0,
            runs_setup=True,
            retries=options.retries,
            timeout=options.timeout,
            concurrency=0,
            has_lookups=bool(self.lookups),
            remote=RemoteChecks.of(self.name, request.head, self.code) if address else None,
        )
        work = changed(
            self._work(calling),
            timeout=options.timeout,
            interval_s=None if options.rate is None else interval_s(options.rate, self.name),
            project=self.code.project,
            exit_s=_TEARDOWN_S if self.code.resources else EXIT_S,
        )
        start, warm = partial(open_pool, work, address), None if address else request.warm_pools
        try:
            with warm.lend(self.name, version.id, start) if warm else start() as pool:
                yield pool, Observation(self.name, record, supplies)
        except UnsuppliedError:
            record.save(request.head)
            raise

    def _work(self, calling: Calling) -> Work:
        demand, lanes = self.options.spread(is_async(self.__wrapped__), on_cluster=bool(calling.remote))
        return Work(self.name, (self.collector.job(calling._replace(concurrency=lanes)),), (), demand)


def _unnamed(function: object) -> str:
    raise DefinitionError(f"{function!r} has no name to give its set. Pass name=.")
