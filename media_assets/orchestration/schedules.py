"""Building on a timetable."""

from dataclasses import dataclass
from typing import Any

import dagster as dg

from media_assets.errors import DefinitionError
from media_assets.orchestration import launches, partitions
from media_assets.pipeline.goal import Goal, Strategy
from media_assets.pipeline.planner import make_plan
from media_assets.pipeline.project import Project
from media_assets.pipeline.watch import Watch
from media_assets.transforms.node import Node

_SCAN_BUDGET_S = 20
_RUNS_AT_ONCE = 100


@dataclass(frozen=True)
class Schedule:
    name: str | None
    cron: str
    timezone: str
    goal: Goal
    run_per_increment: bool
    running: bool


def schedule(
    cron: str,
    *targets: Node | str,
    timezone: str = "UTC",
    strategy: Strategy = "smart",
    downstream: bool = False,
    run_per_increment: bool = False,
    name: str | None = None,
    running: bool = True,
) -> Schedule:
    """Build `targets`, or everything, at the times that `cron` gives. Pass the result to `to_definitions`."""
    names = tuple(name for target in targets for name in (target.assets if isinstance(target, Node) else [target]))
    return Schedule(name, cron, timezone, Goal(names, strategy, downstream, automatic=True), run_per_increment, running)


def schedule_for(project: Project, wanted: Schedule, number: int, job: Any) -> dg.ScheduleDefinition:
    graph, goal = project.graph, wanted.goal
    name = wanted.name or f"schedule_{number}"
    if not goal.roles(graph):
        raise DefinitionError(
            f"{name} would never build anything: schedules pass over explicit sets. Pick other targets."
        )

    def tick(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        if run_id := launches.run_in_flight(context.instance, graph):
            return dg.SkipReason(f"Run {run_id[:8]} is in flight.")
        store = project.open_store()
        plan = make_plan(graph, store.head(), goal, Watch(None, store.head(), scan_budget=_SCAN_BUDGET_S).look)
        single, together = launches.split(plan, graph, wanted.run_per_increment and goal.strategy != "forced")
        settings = {"strategy": goal.strategy, "targets": list(goal.targets), "downstream": goal.downstream}
        requests = [launches.catch_up(together, None, {}, branch=store.branch, **settings)] if together else []
        for step in single:
            keys = list(step.pending.increments)[:_RUNS_AT_ONCE]
            partitions.add_keys(context.instance, step.node, keys)
            requests += [
                launches.catch_up([step], key, launches.one_at_a_time(step.node), partition=key) for key in keys
            ]
        return requests or dg.SkipReason(f"{launches.why_idle(plan)}.")

    try:
        return dg.ScheduleDefinition(
            name=name,
            cron_schedule=wanted.cron,
            execution_timezone=wanted.timezone,
            job=job,
            execution_fn=tick,
            default_status=dg.DefaultScheduleStatus.RUNNING if wanted.running else dg.DefaultScheduleStatus.STOPPED,
            description=f"A {goal.strategy} build, skipped when there is nothing to do.",
        )
    except dg.DagsterInvalidDefinitionError as error:
        raise DefinitionError(f"{name}: {error}") from None
