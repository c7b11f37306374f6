"""The sensor that keeps a pipeline up to date."""

import hashlib
import os
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import dagster as dg

from media_assets.nodes.node import Node
from media_assets.orchestration import naming, unofficial
from media_assets.orchestration.automation import launches
from media_assets.orchestration.automation.options import Sensor
from media_assets.orchestration.location import project_of
from media_assets.orchestration.other_assets import asking
from media_assets.orchestration.resources import run_config
from media_assets.orchestration.ui import partitions
from media_assets.orchestration.ui.records import Records
from media_assets.pipeline.goal import Goal
from media_assets.pipeline.graph import Graph
from media_assets.pipeline.planner import Plan, PlanStep, make_plan
from media_assets.pipeline.polling import UNSCANNED, Poll

SENSOR = "keep_up_to_date"
ON_VARIABLE = "MEDIA_ASSETS_SENSORS"
_LAUNCH_TAG = "media_assets/launch"
_sensors = WeakValueDictionary[Hashable, dg.SensorDefinition]()
"""Pipelines whose sensors are alike get the same one."""


def sensor_for(graph: Graph, options: Sensor, build_job: Any, increments: list[Any]) -> dg.SensorDefinition:
    running = os.environ.get(ON_VARIABLE) == "on" if options.running is None else options.running
    interval = min([options.interval, *(node.scan_every for node in graph.nodes if node.scan_every is not None)])
    jobs = [build_job, *(increments if options.run_per_increment else ())]
    settings = replace(options, running=running, interval=max(1, int(interval)))
    return _sensors.setdefault((settings, *map(id, jobs)), _sensor(settings, jobs))


def _sensor(options: Sensor, jobs: list[Any]) -> dg.SensorDefinition:
    @dg.sensor(
        name=SENSOR,
        jobs=jobs,
        minimum_interval_seconds=options.interval,
        default_status=dg.DefaultSensorStatus.RUNNING if options.running else dg.DefaultSensorStatus.STOPPED,
        description="Builds what is out of date: after changes to sources, commits from outside, and changed code.",
    )
    def tick(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        graph = (project := project_of(unofficial.resources_in(context))).graph
        for run, _ in launches.runs_in_flight(context.instance, graph):
            return dg.SensorResult(skip_reason=f"Run {run.run_id[:8]} is in flight. Later changes follow it.")
        head = project.open_store().head()
        watch = Poll(
            context.cursor,
            head,
            code=code_digest(code := launches.code_tags(project)),
            scan_budget=options.scan_budget,
            backoff=options.backoff,
            has_failed=partial(_has_ended, context.instance, ["FAILURE", "CANCELED"]),
            has_succeeded=partial(_has_ended, context.instance, ["SUCCESS"]),
        )
        with asking(context.instance):
            plan = make_plan(graph, head, Goal(automatic=True), watch.look)
        for step in plan:
            partitions.add_keys(context.instance, step.node, step.pending.increments)
        events = Records(context.instance, graph, graph.nodes).missed(plan, head, watch.seen)
        single, together = _split(plan, graph, options.run_per_increment)
        if not single and not together:
            return dg.SensorResult(skip_reason=launches.why_idle(plan), cursor=watch.cursor, asset_events=events)
        launch = watch.launching(single + together)
        tags = {_LAUNCH_TAG: launch, **code}
        requests = [
            dg.RunRequest(
                run_key=f"{launch}-{step.name}",
                job_name=naming.increments_job_name(step.node),
                partition_key=next(iter(step.pending.increments)),
                run_config=run_config(automatic=True),
                tags=tags,
            )
            for step in single
        ]
        if together:
            requests.append(launches.catch_up(together, launch, tags, branch=head.branch))
        return dg.SensorResult(requests, cursor=watch.cursor, asset_events=events)

    return tick


def code_digest(tags: Mapping[str, str]) -> str:
    return hashlib.sha256(repr(tags).encode()).hexdigest()[:12]


def _split(plan: Plan, graph: Graph, run_per_increment: bool) -> tuple[list[PlanStep], list[PlanStep]]:
    """The steps to run one increment at a time, and those for one run.

    What only follows an increment, or a source that may turn out unchanged, is left to a later tick.
    """
    single: list[PlanStep] = []
    together: list[PlanStep] = []
    changing: set[Node] = set()
    for step in plan:
        if step.runs and step.node.batched and run_per_increment and step.pending.reason != UNSCANNED:
            single += [step] if step.pending.increments else []
        elif step.runs and not (step.only_follows and changing.isdisjoint(graph.parents(step.node))):
            together.append(step)
            if step.pending.reason != UNSCANNED:
                changing.add(step.node)
    return single, together


def _has_ended(instance: dg.DagsterInstance, how: list[str], launch: str) -> bool:
    statuses = [dg.DagsterRunStatus[each] for each in how]
    return bool(unofficial.runs_with(instance, tags={_LAUNCH_TAG: launch}, statuses=statuses))
