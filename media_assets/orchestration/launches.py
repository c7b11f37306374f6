"""Turning a plan into the runs that a sensor or a schedule launches."""

import time
from collections.abc import Iterable

import dagster as dg

from media_assets.orchestration import naming
from media_assets.orchestration.resources import HEARTBEAT_S, HEARTBEAT_TAG, run_config
from media_assets.pipeline.graph import Graph
from media_assets.pipeline.planner import Plan, Step
from media_assets.transforms.node import Node

BUILD_JOB = "build_all"
_UNFINISHED = ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")
_SILENT_S = 10 * HEARTBEAT_S


def run_in_flight(instance: dg.DagsterInstance, graph: Graph) -> str | None:
    """The id of a run that is building this pipeline. One that has fallen silent was killed, and does not count."""
    keys = {naming.asset_key(name) for name in graph.producers}
    jobs = {naming.increments_job_name(node) for node in graph.nodes if node.batched}
    for record in instance.get_run_records(dg.RunsFilter(statuses=[dg.DagsterRunStatus[name] for name in _UNFINISHED])):
        run = record.dagster_run
        assets = run.asset_selection
        ours = run.job_name in jobs or (keys & assets if assets else _planned(instance, run.run_id) & keys)
        alive = max(record.update_timestamp.timestamp(), float(run.tags.get(HEARTBEAT_TAG, 0)))
        if ours and (run.status == dg.DagsterRunStatus.QUEUED or time.time() - alive < _SILENT_S):
            return run.run_id
    return None


def _planned(instance: dg.DagsterInstance, run_id: str) -> set[dg.AssetKey | None]:
    found = instance.get_records_for_run(run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
    return {record.asset_key for record in found.records}


def catch_up(steps: Iterable[Step], run_key: str | None, tags: dict[str, str], **settings: object) -> dg.RunRequest:
    return dg.RunRequest(
        run_key=run_key,
        job_name=BUILD_JOB,
        asset_selection=[naming.asset_key(name) for step in steps for name in step.node.assets],
        run_config=run_config(automatic=True, **settings),
        tags=tags,
    )


def one_at_a_time(node: Node) -> dict[str, str]:
    """Run tags that the instance's queue can limit: concurrent increments are safe, but all except one are wasted."""
    return {"media_assets/writes": naming.increments_job_name(node)}


def split(plan: Plan, graph: Graph, run_per_increment: bool) -> tuple[list[Step], list[Step]]:
    """The steps to run one increment at a time, and the others that have work whatever those do."""
    single, rest = [], {}
    for step in plan:
        if step.runs and step.node.batched and run_per_increment:
            single += [step] if step.pending.increments else []
        elif step.runs and (not step.only_follows or any(p in rest for p in graph.parents(step.node))):
            rest[step.node] = step
    return single, list(rest.values())


def why_idle(plan: Plan) -> str:
    notes = [
        f"{step.name}: {step.pending.note or step.reason}" for step in plan if step.pending.note or step.pending.held
    ]
    return ". ".join(notes) or "Everything is up to date"
