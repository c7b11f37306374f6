"""A Dagster run in the caller's process."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import dagster as dg

from media_assets.errors import BuildError, MediaAssetsError
from media_assets.orchestration import naming
from media_assets.orchestration.assembly import resources_for
from media_assets.orchestration.assets import assets_of
from media_assets.orchestration.resources import Watcher, run_config
from media_assets.pipeline.project import Project
from media_assets.pipeline.summary import BuildResult

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@cache
def _instance(home: str | None) -> dg.DagsterInstance:
    return (
        dg.DagsterInstance.get() if home else dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}})
    )


def launch(
    project: Project,
    names: Sequence[str],
    settings: Mapping[str, object],
    on_progress: Callable[[str, int, int], None] | None,
) -> BuildResult:
    """The run is recorded in `$DAGSTER_HOME`, if that is set."""
    watcher, graph = Watcher(on_progress, planned=True), project.graph
    nodes = dict.fromkeys(graph.producers[name] for name in names)
    result = dg.materialize(
        [asset for node in nodes for asset in assets_of(node, graph)],
        selection=[naming.asset_key(name) for name in names],
        resources=resources_for(project, watcher),
        run_config=run_config(**settings) | _QUIET,
        instance=_instance(os.environ.get("DAGSTER_HOME")),
        raise_on_error=False,
    )
    if result.success:
        return watcher.summaries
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
