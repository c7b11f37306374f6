"""Building on a timetable."""

from typing import Any

import dagster as dg

from media_assets.errors import DefinitionError
from media_assets.orchestration.automation import launches
from media_assets.orchestration.automation.options import Schedule
from media_assets.orchestration.other_assets import asking
from media_assets.orchestration.ui import partitions
from media_assets.pipeline.planner import make_plan
from media_assets.pipeline.polling import Scanner
from media_assets.pipeline.project import Project

_SCAN_BUDGET_S = 20
_RUNS_AT_ONCE = 100
_SCHEDULE_TAG = "media_assets/schedule"


def schedule_for(project: Project, wanted: Schedule, number: int, job: Any) -> dg.ScheduleDefinition:
    graph, goal = project.graph, wanted.goal
    name = wanted.name or f"schedule_{number}"
    if not goal.roles(graph):
        raise DefinitionError(f"{name} would never build anything: schedules skip explicit sets. Pick other targets.")

    def tick(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest] | list[dg.SkipReason]:
        head = project.open_store().head()
        with asking(context.instance):
            plan = make_plan(graph, head, goal, Scanner(head, _SCAN_BUDGET_S).look)
        steps = [step for step in plan if step.runs]
        if not steps:
            return [dg.SkipReason(launches.why_idle(plan))]
        for run, nodes in launches.runs_in_flight(context.instance, graph):
            # Any other run would leave this tick's work undone until the next, which may be a day away.
            if run.tags.get(_SCHEDULE_TAG) == name or (goal.strategy == "smart" and nodes >= {s.node for s in steps}):
                return [dg.SkipReason(f"Run {run.run_id[:8]} is in flight.")]
        tags, requests = {_SCHEDULE_TAG: name, **launches.one_at_a_time(name), **launches.code_tags(project)}, []
        for step in steps if wanted.run_per_increment and goal.strategy != "forced" else ():
            # The last increment is left to the run that also builds what follows.
            keys = list(step.pending.increments)[:_RUNS_AT_ONCE][:-1]
            partitions.add_keys(context.instance, step.node, keys)
            requests += [launches.catch_up([step], f"{step.name}/{key}", tags, partition=key) for key in keys]
        settings = {"strategy": goal.strategy, "targets": list(goal.targets), "downstream": goal.downstream}
        return [*requests, launches.catch_up(steps, "all", tags, branch=head.branch, **settings)]

    try:
        return dg.ScheduleDefinition(
            name=name,
            cron_schedule=wanted.cron,
            execution_timezone=wanted.timezone,
            job=job,
            execution_fn=lambda context: (yield from tick(context)),
            default_status=dg.DefaultScheduleStatus.RUNNING if wanted.running else dg.DefaultScheduleStatus.STOPPED,
            description=f"A {goal.strategy} build, skipped when there is nothing to do.",
        )
    except dg.DagsterInvalidDefinitionError as error:
        raise DefinitionError(f"{name}: {error}") from None
