"""`build`, which plans and then launches a Dagster run in this process, and the calls that take resources."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from media_assets.errors import InvalidInputError
from media_assets.nodes.node import check_at_least
from media_assets.nodes.partition_keys import PartitionKey
from media_assets.pipeline import project as projects
from media_assets.pipeline.goal import Goal, Strategy
from media_assets.pipeline.planner import make_plan
from media_assets.pipeline.project import Resources, StoreLike, gather
from media_assets.pipeline.summary import BuildResult
from media_assets.previews import preview as previews
from media_assets.sources.source import scanning_once

_P = ParamSpec("_P")
_R = TypeVar("_R")


def _adapted(resources: Any) -> Resources:
    if not resources or "dagster" not in sys.modules:
        return resources or None
    from media_assets.orchestration.users_resources import adapted

    return adapted(resources)


def _taking_dagsters_resources(function: Callable[_P, _R]) -> Callable[_P, _R]:
    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        kwargs["resources"] = _adapted(kwargs.get("resources"))
        return function(*args, **kwargs)

    return call


plan = _taking_dagsters_resources(projects.plan)
accept = _taking_dagsters_resources(projects.accept)
preview = _taking_dagsters_resources(previews.preview)


def build(
    *what: Any,
    strategy: Strategy = "smart",
    downstream: bool = False,
    retry_failed: bool = False,
    confirm_delete: Sequence[str] = (),
    partition: str | None = None,
    max_calls: int | None = None,
    store: StoreLike = None,
    branch: str | None = None,
    resources: Resources = None,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> BuildResult:
    """Build targets, or with none the whole pipeline, and return a summary of each set that ran.

    A node or a name is a target; the result of `to_definitions`, or a list of nodes, supplies the rest of the graph.
    A failure stops only what depends on it, and is raised at the end.
    """
    check_at_least(0, "build", max_calls=max_calls)
    project, targets = gather(what, store, _adapted(resources))
    confirmed = [confirm_delete] if isinstance(confirm_delete, str) else confirm_delete
    confirmed = [project.graph.known_name(name) for name in confirmed]
    if partition:
        if not any(project.graph.buildable(name).batched for name in targets):
            raise InvalidInputError(f"{partition!r} is an increment of which set? Name one that has a batch_limit.")
        branch = PartitionKey.parse(partition).branch
    opened = project.open_store(branch)
    settings = {
        "strategy": strategy,
        "targets": list(targets),
        "downstream": downstream,
        "retry_failed": retry_failed,
        "confirm_delete": confirmed,
        "partition": partition or "",
        "max_calls": max_calls,
    }
    with scanning_once():
        plan = make_plan(project.graph, head := opened.head(), Goal(targets, strategy, downstream, retry_failed))
        if not plan.will_run:
            return {}

        from media_assets.orchestration.jobs.in_process import launch  # Dagster takes a second to import

        with project.running(), ExitStack() as afterwards:
            # Dagster's objects keep the store alive, until Python next happens to look for cycles.
            afterwards.callback(head.repository.segments.release_memory)
            return launch(
                replace(project, store=opened, resources={**project.resources, **(resources or {})}),
                plan,
                settings,
                on_progress,
            )
