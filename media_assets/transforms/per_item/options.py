"""The options that per-item transforms share."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, cast

from media_assets.compute.pool import available_cores
from media_assets.compute.rate_limit import interval_s
from media_assets.compute.work import Demand
from media_assets.errors import DefinitionError
from media_assets.nodes.node import NODE_OPTIONS, Node, NodeOptions, check_at_least
from media_assets.store.names import did_you_mean
from media_assets.transforms.per_item.inputs.input import Readable
from media_assets.transforms.virtual.tables import VirtualTableInput

LookupSets = Mapping[str, Readable | tuple[Readable, str]]
_ASYNC_CALLS_PER_WORKER = 16


class SharedOptions(NodeOptions, total=False):
    accepts: str | Sequence[str]
    batch_limit: int
    setup: Callable[[], Any]
    lookups: LookupSets
    keep: str | Sequence[str]
    version: str | int
    depends_on: Sequence[object]
    workers: int
    cpus: float
    gpus: float
    max_concurrency: int
    rate: str
    timeout: float | None
    retries: int
    retry_on: type[Exception] | Sequence[type[Exception]]
    max_failures: int
    max_recompute: int


class ItemOptions(SharedOptions, total=False):
    name: str


@dataclass(frozen=True)
class Options:
    name: str | None = None
    accepts: str | Sequence[str] = ()
    batch_limit: int | None = None
    setup: Callable[[], Any] | None = None
    lookups: LookupSets = field(default_factory=dict)
    keep: str | Sequence[str] = ()
    version: str | int | None = None
    depends_on: Sequence[object] = ()
    workers: int | None = None
    cpus: float = 1
    gpus: float = 0
    max_concurrency: int | None = None
    rate: str | None = None
    timeout: float | None = 3600
    retries: int = 3
    retry_on: type[Exception] | Sequence[type[Exception]] = ()
    max_failures: int | None = None
    max_recompute: int = 1000
    asset: NodeOptions = field(default_factory=NodeOptions)

    def spread(self, asynchronous: bool, on_cluster: bool) -> tuple[Demand, int]:
        """How many workers, and async calls in each. Together they never pass `max_concurrency`."""
        workers, lanes = self.workers, _ASYNC_CALLS_PER_WORKER if asynchronous else 0
        if (most := self.max_concurrency) is not None:
            workers = min(most, workers or (math.ceil(most / (lanes or 1)) if on_cluster else available_cores()))
            if asynchronous:
                workers = min(range(workers, 0, -1), key=lambda count: most % count)
                lanes = most // workers
        return Demand(workers, self.workers is not None, self.cpus, self.gpus), lanes


def listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | type) else list(value)


def checked(name: str, given: Mapping[str, Any]) -> Options:
    known = [*(each.name for each in fields(Options) if each.name != "asset"), *NODE_OPTIONS]
    for unknown in sorted(set(given) - set(known)):
        raise DefinitionError(f"{name}: there is no option {unknown!r}.{did_you_mean(unknown, known)}")
    asset = cast(NodeOptions, {key: given[key] for key in given if key in NODE_OPTIONS})
    options = Options(**{key: given[key] for key in given if key not in asset}, asset=asset)
    check_at_least(
        1, name, batch_limit=options.batch_limit, workers=options.workers, max_concurrency=options.max_concurrency
    )
    check_at_least(
        0, name, retries=options.retries, max_failures=options.max_failures, max_recompute=options.max_recompute
    )
    check_at_least(0.001, name, whole=False, timeout=options.timeout)
    check_at_least(0.001, name, whole=False, cpus=options.cpus or 0)
    if options.gpus != 0:
        check_at_least(0.001, name, whole=False, gpus=options.gpus or 0)
    if math.inf in (options.cpus, options.gpus) or (options.gpus > 1 and options.gpus % 1):
        raise DefinitionError(
            f"{name}: cpus={options.cpus!r} and gpus={options.gpus!r} cannot be reserved. Ask for a number of cores, "
            "and for a share of one GPU or for whole ones."
        )
    if options.rate is not None:
        interval_s(options.rate, name)
    if not isinstance(options.lookups, Mapping) or not all(map(_is_lookup, options.lookups.values())):
        raise DefinitionError(
            f"{name}: lookups={options.lookups!r} cannot be used. Map each of the function's parameters to a set, or "
            "to a table and its key column: lookups={'sidecars': originals, 'labels': ('labels', 'id')}."
        )
    if not isinstance(options.keep, Sequence) or not all(isinstance(each, str) for each in options.keep):
        raise DefinitionError(f"{name}: keep={options.keep!r} cannot be used. List the names of columns or properties.")
    for pattern in listed(options.accepts):
        if not re.fullmatch(r"\*|[\w.+*-]+/[\w.+*-]+", str(pattern)):
            raise DefinitionError(
                f"{name}: accepts={pattern!r} is not a mime type. Use one like 'image/*' or 'application/pdf'."
            )
    for kind in listed(options.retry_on):
        if not (isinstance(kind, type) and issubclass(kind, Exception)):
            raise DefinitionError(f"{name}: retry_on holds {kind!r}. Pass exception classes.")
    return options


def _is_lookup(given: object) -> bool:
    match given:
        case Node() | str() | VirtualTableInput() | tuple((Node() | str() | VirtualTableInput(), str())):
            return True
    return False
