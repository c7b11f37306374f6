"""A Dagster run in the caller's process."""

import os
import threading
from collections.abc import Callable, Mapping
from contextlib import nullcontext

import dagster as dg

from media_assets.errors import BuildError, MediaAssetsError
from media_assets.orchestration.assets import buildable, resources_for
from media_assets.orchestration.location import Pipeline
from media_assets.orchestration.other_assets import instance_at
from media_assets.orchestration.resources import RUN, RunReport, run_config, run_resource
from media_assets.pipeline.planner import Plan
from media_assets.pipeline.project import Project
from media_assets.pipeline.summary import BuildResult

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
# An instance that has settings configures logging as each run starts, which deadlocks with a run that is logging.
_ONE_RECORDED_RUN = threading.RLock()


def launch(
    project: Project, plan: Plan, settings: Mapping[str, object], on_progress: Callable[[str, int, int], None] | None
) -> BuildResult:
    """The run is recorded in `$DAGSTER_HOME`, if that is set."""
    home = os.environ.get("DAGSTER_HOME")
    watcher = RunReport(on_progress, plan, recorded=bool(home))
    with _ONE_RECORDED_RUN if home else nullcontext():
        result = dg.materialize(
            [buildable(step.node) for step in plan if step.runs],
            resources=resources_for(Pipeline(project)) | {RUN: run_resource(watcher)},
            run_config=run_config(**settings) | _QUIET,
            instance=instance_at(home, threading.get_ident()),
            raise_on_error=False,
        )
    if result.success:
        return watcher.summaries
    if watcher.interrupted:
        raise KeyboardInterrupt
    errors = list(watcher.errors.items())
    if len(errors) == 1 and isinstance(errors[0][1], MediaAssetsError):
        raise errors[0][1]
    described = [
        str(e) if isinstance(e, MediaAssetsError) else f"{name} raised {type(e).__name__}: {e}" for name, e in errors
    ]
    others = (event.event_specific_data for event in result.all_events if event.is_failure)
    raise BuildError("\n".join(described or [str(getattr(data, "error", data)) for data in others])) from (
        errors[0][1] if errors else None
    )
