"""What sources, transforms and exports have in common: they say what is waiting, and propose increments."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict, get_args

import polars as pl

from media_assets.compute.warm import WarmPools
from media_assets.errors import DefinitionError, InvalidInputError
from media_assets.store.documents import Changes, Kind, Progress
from media_assets.store.head import Head
from media_assets.store.names import check_choice, did_you_mean, set_name
from media_assets.store.rows.listing import Listing
from media_assets.store.transaction import Apply, Transaction, Write
from media_assets.versioning.resources import Resource

Rebuild = Literal["normal", "explicit", "protected"]
FIRST_BUILD = "it is the first build on this branch"
FORCED = "a rebuild was forced"


class NodeOptions(TypedDict, total=False):
    """What every node takes. All but `rebuild` mean what they do for a Dagster asset, and change no version."""

    rebuild: Rebuild
    group_name: str
    owners: Sequence[str]
    tags: Mapping[str, str]
    metadata: Mapping[str, Any]
    description: str
    automation_condition: Any


NODE_OPTIONS = tuple(NodeOptions.__annotations__)


@dataclass(frozen=True)
class Pending:
    """What a build would find. Without a `reason`, the node is up to date."""

    reason: str | None = None
    items: int = 0
    snapshot_reason: str | None = None
    increments: Mapping[str, int] = field(default_factory=dict)
    """The first waiting increments under a batch limit: partition key to item count."""
    held: bool = False
    """Sensors and schedules leave this build to a person."""
    note: str | None = None
    token: str = ""
    """Changes whenever the waiting work does."""
    drift: str = ""
    """If this process sees another version than is built: the two of them."""
    lacks: bool = False
    """Whether that is because a file or variable is missing here, as it may be where only sensors run."""


@dataclass(frozen=True)
class Calls:
    """How often a build calls a node's function, counting first attempts. None is for what cannot be known."""

    least: int = 0
    most: int | None = 0
    likely: int | None = 0

    def __str__(self) -> str:
        if self.least == self.most:
            return f"{self.least:,}"
        bounds = f"{self.least:,} or more" if self.most is None else f"{self.least:,} to {self.most:,}"
        return bounds if self.likely in (None, self.most) else f"{bounds}, about {self.likely:,}"


@dataclass
class Budget:
    """The calls that a build may still make, in all its steps."""

    limit: int | None = None
    spent: int = 0

    def allowed(self, wanted: int) -> int:
        return wanted if self.limit is None else min(wanted, self.limit - self.spent)

    @property
    def refusal(self) -> str:
        return f"it stopped at the limit of {self.limit:,} calls. What is done is kept, so build again to go on"


@dataclass(frozen=True)
class Request:
    """How to build."""

    head: Head
    force: bool = False
    """Reuse no earlier result."""
    named: bool = False
    rerun: bool = False
    """Run a plain transform even if it is up to date."""
    retry_failed: bool = False
    confirm_delete: bool = False
    automatic: bool = False
    """Leave a large recompute to a person."""
    partition: str | None = None
    """Stop after this increment."""
    resumed: bool = False
    """An increment of this build has committed already."""
    apply: Apply = Write.apply
    report: Callable[[int, int], None] = lambda done, total: None
    on_wait: Callable[[str], object] = logging.getLogger("media_assets").warning
    """Is told that another build has to end first."""
    on_calls: Callable[[pl.DataFrame], None] | None = None
    """Is told what became of each call of a per-item function, which the store keeps only by key."""
    neighbours: Collection[str] = ()
    """The names of the pipeline's nodes."""
    budget: Budget = field(default_factory=Budget)
    run_id: str | None = None
    warm_pools: WarmPools | None = None


@dataclass(frozen=True)
class Outcome:
    """What one increment did."""

    items: int = 0
    changes: Mapping[str, Changes] = field(default_factory=dict)
    processed: int = 0
    reused: int = 0
    failed: int = 0
    partition: str | None = None
    snapshot_reason: str | None = None
    aborted: bool = False
    busy_s: float | None = None
    """Seconds of calls, shared among the workers, without their start-up."""
    tally: Mapping[str, int] = field(default_factory=dict)
    """A node's own counts, such as what became of a manifest's rows."""
    note: str | None = None


@dataclass(frozen=True)
class Proposal:
    """What one increment would commit. Once the node is asked for its next, `transaction.head` shows the result."""

    transaction: Transaction
    outcome: Outcome | None = None
    writes: Sequence[Write] = ()
    progress: Mapping[str, Progress] = field(default_factory=dict)
    ledgers: Mapping[str, Listing] = field(default_factory=dict)
    """They join the progress."""
    is_routine: bool = False
    """Its outcome is worth telling only if it commits something."""


Proposals = Generator[Proposal, None, None]


class Node(ABC):
    technique: str
    """A word for the kind of node."""
    batched = False
    """Whether its increments are partitions."""
    lists_failures = False
    scan_every: float | None = None
    """For a node that looks outside the store, the seconds between a sensor's looks."""
    is_automatic = True
    """Whether sensors and schedules build it."""
    original: "Node | None" = None
    """The node as it was defined, if this is a copy that has resources."""

    def __init__(
        self,
        name: str,
        upstream: Mapping[str, "Node | None"],
        outputs: Mapping[str, Kind],
        options: NodeOptions,
        description: str | None,
    ) -> None:
        for unknown in sorted(set(options) - set(NODE_OPTIONS)):
            raise DefinitionError(f"{name}: there is no option {unknown!r}.{did_you_mean(unknown, NODE_OPTIONS)}")
        self.name, self.upstream, self.outputs, self.asset_options = name, upstream, outputs, options
        self.rebuild, self.description = options.get("rebuild", "normal"), options.get("description") or description
        check_option(self.rebuild, get_args(Rebuild), f"{name}: rebuild")

    @property
    def assets(self) -> tuple[str, ...]:
        """The names that stand for it in the graph: its outputs, or its own if it has none."""
        return tuple(self.outputs) or (self.name,)

    @property
    def writes_outside(self) -> bool:
        """Whether a build has effects outside the store."""
        return not self.outputs

    @property
    def looks_outside(self) -> bool:
        """Whether `pending` reads something besides the store, which may take long."""
        return self.scan_every is not None

    @property
    @abstractmethod
    def version(self) -> str:
        """The node is out of date when this changes."""

    @abstractmethod
    def pending(self, head: Head) -> Pending:
        """What is waiting. It writes nothing."""

    def pending_as_built(self, head: Head) -> Pending:
        """What would be waiting if its code had not changed."""
        return self.pending(head)

    @abstractmethod
    def propose(self, request: Request) -> Proposals:
        """Do the work of each waiting increment in turn. After a conflict it is asked afresh."""

    def calls(self, request: Request, pending: Pending) -> Calls:
        """If it runs with its inputs as they are. It writes nothing."""
        return Calls()

    def size(self, head: Head, name: str) -> tuple[int, str]:
        """How much one of its assets holds, and of what."""
        manifest = head.manifest(name)
        return manifest.count if manifest else 0, "rows" if self.outputs.get(name) == "table" else "items"

    def forced_reason(self, request: Request) -> str | None:
        """Why this request runs the node even if it is up to date."""
        return FORCED if request.force else None

    def runs_on(self, branch: str) -> bool:
        """False off `main` for a node that writes outside the store, unless each branch has its own destination."""
        return True

    def snapshot_reason_after(self, upstream: str, replaced: bool) -> str | None:
        """Why it will be a snapshot once one of its inputs has been built."""
        return None

    def with_resources(self, resources: Mapping[str, Resource]) -> "Node":
        """This node, or a copy whose functions get the resources that they name."""
        return self

    def validate(self) -> None:
        """Raise for mistakes that show only once all decorators have been applied."""
        return

    def validate_after(self, ancestors: Iterable["Node"]) -> None:
        """Raise for mistakes that depend on the nodes upstream, at any distance."""
        return

    def __repr__(self) -> str:
        return f"<{self.technique} {self.name}>"


def defined_name(name: str) -> str:
    try:
        return set_name(name)
    except InvalidInputError as error:
        raise DefinitionError(str(error)) from None


def check_option(value: object, choices: tuple[str, ...], what: str) -> None:
    try:
        check_choice(value, choices, what)
    except InvalidInputError as error:
        raise DefinitionError(str(error)) from None


def check_at_least(least: float, owner: str, *, whole: bool = True, **options: object) -> None:
    """Each option must be None, or a number no smaller than `least`."""
    for option, value in options.items():
        usable = isinstance(value, int | float) and not isinstance(value, bool) and value >= least
        if value is not None and not (usable and (isinstance(value, int) or not whole)):
            number = "a whole number" if whole else "a number"
            raise DefinitionError(f"{owner}: {option} cannot be {value!r}. Use {number} of {least:g} or more.")
