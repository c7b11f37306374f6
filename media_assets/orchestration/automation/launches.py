"""Turning a plan into the runs that a sensor or a schedule launches."""

import json
import time
from collections.abc import Iterable, Iterator

import dagster as dg

from media_assets.errors import BuildError
from media_assets.nodes.node import Node
from media_assets.orchestration import naming, unofficial
from media_assets.orchestration.liveness import HEARTBEAT_S, HEARTBEAT_TAG, fail_killed_runs
from media_assets.orchestration.resources import run_config
from media_assets.pipeline.graph import Graph
from media_assets.pipeline.planner import Plan, PlanStep
from media_assets.pipeline.project import Project

BUILD_JOB = "build_all"
JOBS: dict[str, tuple[str, dict[str, object]]] = {
    BUILD_JOB: ("Build what is out of date.", {}),
    "build_missing": ("Build what was never built or is empty, then the last sets.", {"strategy": "missing"}),
    "build_non_recursive": ("Run each selected set's own transform.", {"strategy": "non-recursive"}),
    "build_forced": ("Build everything again, reusing no earlier result.", {"strategy": "forced"}),
    "retry_failed": ("Try failed items again, and build what follows.", {"retry_failed": True}),
}
_UNFINISHED = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")]
_CODE_TAG = ".dagster/media_assets_code"  # the UI hides tags with this prefix
_SILENT_S = 10 * HEARTBEAT_S


def runs_in_flight(instance: dg.DagsterInstance, graph: Graph) -> Iterator[tuple[dg.DagsterRun, set[Node]]]:
    """Runs that build some of this pipeline, and what they build. Those that were killed are failed, or ignored."""
    fail_killed_runs(instance, lambda run: _built_by(instance, graph, run))
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        run = record.dagster_run
        alive = max(record.update_timestamp.timestamp(), float(run.tags.get(HEARTBEAT_TAG, 0)))
        if run.status != dg.DagsterRunStatus.QUEUED and time.time() - alive > _SILENT_S:
            continue
        if nodes := _built_by(instance, graph, run):
            yield run, nodes


def _built_by(instance: dg.DagsterInstance, graph: Graph, run: dg.DagsterRun) -> set[Node]:
    batched = [node for node in graph.nodes if node.batched]
    if nodes := {node for node in batched if naming.increments_job_name(node) == run.job_name}:
        return nodes
    by_key = {naming.asset_key(name): node for name, node in graph.producers.items()}
    by_key |= {naming.increments_key(node): node for node in batched}
    return {by_key[key] for key in run.asset_selection or _planned(instance, run) if key in by_key}


def _planned(instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[dg.AssetKey]:
    events = unofficial.events_of(instance, run.run_id, dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
    return [event.dagster_event.asset_key for event in events if event.dagster_event and event.dagster_event.asset_key]


def catch_up(steps: Iterable[PlanStep], run_key: str, tags: dict[str, str], **settings: object) -> dg.RunRequest:
    steps = list(steps)
    because = "; ".join(f"{step.name}: {step.reason}" for step in steps if not step.only_follows)
    return dg.RunRequest(
        run_key=run_key,
        job_name=BUILD_JOB,
        asset_selection=[naming.asset_key(name) for step in steps for name in step.node.assets],
        run_config=run_config(automatic=True, **settings),
        tags={**tags, "media_assets/because": because[:250]},
    )


def code_tags(project: Project) -> dict[str, str]:
    """A run imports the files anew, and may find an edit that was saved but never loaded."""
    return {_CODE_TAG: json.dumps(project.sources(), sort_keys=True)}


def require_same_code(run: dg.DagsterRun, project: Project) -> None:
    if (seen := json.loads(run.tags.get(_CODE_TAG, "{}"))) and (found := project.sources()):
        for file in (each for each in seen if found.get(each, seen[each]) != seen[each]):
            raise BuildError(
                f"{file.removeprefix('<project>/')} was edited after the code location was loaded, and an automatic "
                "run builds only the code that was loaded. Reload the code location, or undo the edit."
            )


def one_at_a_time(name: str) -> dict[str, str]:
    """Run tags that the instance's queue can limit: concurrent increments are safe, but all except one are wasted."""
    return {"media_assets/writes": name}


def why_idle(plan: Plan) -> str:
    notes = [
        f"{step.name}: {step.pending.note or step.reason}" for step in plan if step.pending.note or step.pending.held
    ]
    return f"{'. '.join(notes) or 'Everything is up to date'}."
