"""What a build will do: a function of the graph and the store's state, which writes nothing."""

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import polars as pl

from media_assets.errors import MediaAssetsError
from media_assets.nodes.node import Calls, Node, Pending, Request
from media_assets.pipeline.costs import Costs
from media_assets.pipeline.goal import Goal, Role
from media_assets.pipeline.graph import Graph
from media_assets.store.head import Head
from media_assets.store.rows.schema import Schema
from media_assets.transforms.engine import Engine

UP_TO_DATE = "it is up to date"
NOT_FORCED = "it is not rebuilt, since it may hold what its inputs no longer have: name it as a target to force it"
_COLUMNS: Schema = {
    "set": pl.String(),
    "runs": pl.Boolean(),
    **dict.fromkeys(("reason", "mode", "snapshot_reason"), pl.String()),
    **dict.fromkeys(("waiting", "calls_min", "calls_max", "calls_estimate"), pl.Int64()),
    "seconds": pl.Float64(),
    "increments": pl.List(pl.String),
    "note": pl.String(),
}


@dataclass(frozen=True)
class PlanStep:
    """`pending` is what waits today, before anything upstream is built."""

    node: Node
    runs: bool
    reason: str
    snapshot_reason: str | None
    pending: Pending
    only_follows: bool = False
    """It runs only because something upstream does."""
    request: Request | None = None

    @property
    def name(self) -> str:
        return self.node.assets[0]


@dataclass(frozen=True)
class Plan:
    """One step for each node of the pipeline, in build order."""

    steps: tuple[PlanStep, ...]

    def __iter__(self) -> Iterator[PlanStep]:
        return iter(self.steps)

    @property
    def will_run(self) -> list[str]:
        return [name for step in self if step.runs for name in step.node.assets]

    @cached_property
    def _costs(self) -> list[tuple[Calls, float | None]]:
        """Worked out on demand, since a build needs none of it."""
        requests = [step.request for step in self if step.request]
        costs = Costs(requests[0].head) if requests else None
        return [
            costs.of(s.node, s.request, s.pending) if costs and s.runs and s.request else (Calls(), 0) for s in self
        ]

    def dataframe(self) -> pl.DataFrame:
        rows = [
            (
                name,
                s.runs,
                s.reason,
                _mode(s),
                s.snapshot_reason,
                s.pending.items,
                *astuple(calls),
                seconds,
                list(s.pending.increments),
                s.pending.note,
            )
            for s, (calls, seconds) in zip(self, self._costs, strict=True)
            for name in s.node.assets
        ]
        return pl.DataFrame(rows, schema=_COLUMNS, orient="row")

    def __repr__(self) -> str:
        return "\n".join(
            f"{'run ' if step.runs else 'skip'} {', '.join(step.node.assets)}: {step.reason}"
            + (f" (calls: {calls})" if calls.most != 0 else "")
            for step, (calls, _) in zip(self, self._costs, strict=True)
        )


def _mode(step: PlanStep) -> str | None:
    return ("snapshot" if step.snapshot_reason else "incremental") if step.runs else None


def make_plan(graph: Graph, head: Head, goal: Goal, look: Callable[[Node], Pending] | None = None) -> Plan:
    """`look` says what waits for a node, in place of asking it."""
    roles = goal.roles(graph)
    steps: dict[Node, PlanStep] = {}
    for node in graph.nodes:
        role = roles.get(node)
        if skipped := reason_to_skip(node, role, head) or _unbuilt_input(node, role, graph, steps, head):
            steps[node] = PlanStep(node, False, skipped, None, Pending())
        elif role:
            pending = look(node) if look else what_waits(node, head)
            upstream = {name: steps[graph.producers[name]] for name in node.upstream if name in graph.producers}
            steps[node] = _step(node, request_for(role, goal, head), goal, pending, upstream)
    return Plan(tuple(steps.values()))


def what_waits(node: Node, head: Head) -> Pending:
    """A node that cannot tell is out of date: its build will report the error, and stop only what depends on it."""
    try:
        return node.pending(head)
    except MediaAssetsError as error:
        return Pending(str(error), token=str(error))


def is_source(node: Node) -> bool:
    return not node.upstream and not isinstance(node, Engine)


def request_for(role: Role, goal: Goal, head: Head) -> Request:
    return Request(head, role.force, role.named, role.rerun, goal.retry_failed, automatic=goal.automatic)


def reason_to_skip(node: Node, role: Role | None, head: Head) -> str | None:
    if role is None:
        shielded = {"explicit": "it is built only when named", "protected": "it is protected"}
        return shielded.get(node.rebuild, "it is not part of this build")
    if not node.runs_on(head.branch):
        return "it writes outside the store, so it runs on main only"
    if role.only_if_missing:
        manifests = [head.manifest(name, own=True) for name in node.outputs]
        if all(manifest and manifest.count for manifest in manifests) and head.progress(node.assets[0]):
            return "it is not missing"
    return None


def _unbuilt_input(node: Node, role: Role | None, graph: Graph, steps: dict[Node, PlanStep], head: Head) -> str | None:
    for name in node.upstream if role and not role.named else ():
        if name in graph.producers and not steps[graph.producers[name]].runs and head.manifest(name) is None:
            return f"input {name!r} has never been built"
    return None


def _step(node: Node, request: Request, goal: Goal, pending: Pending, upstream: dict[str, PlanStep]) -> PlanStep:
    if goal.automatic and pending.held:
        return PlanStep(node, False, pending.note or "it is held", None, replace(pending, note=None))
    running = {name: step for name, step in upstream.items() if step.runs}
    forced = node.forced_reason(request)
    retrying = goal.retry_failed and node.lists_failures and request.head.failures(node.name).height
    reason = (
        (pending.reason if all(request.head.manifest(name) for name in running) else None)
        or next((f"input {name!r} will be built" for name in running), None)
        or forced
        or ("its failed items are retried" if retrying else None)
    )
    after = (node.snapshot_reason_after(name, step.snapshot_reason is not None) for name, step in running.items())
    # A forced source reads its files again, but is never emptied.
    snapshot = pending.snapshot_reason or (None if is_source(node) else forced) or next(filter(None, after), None)
    idle = NOT_FORCED if request.force else UP_TO_DATE
    only_follows = not (pending.reason or forced or retrying)
    return PlanStep(node, reason is not None, reason or idle, snapshot, pending, only_follows, request)
