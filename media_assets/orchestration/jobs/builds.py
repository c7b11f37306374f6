"""The jobs that build all the pipelines of a code location."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import dagster as dg

from media_assets.orchestration import naming, unofficial
from media_assets.orchestration.assets import buildable
from media_assets.orchestration.automation.launches import JOBS
from media_assets.orchestration.location import project_of
from media_assets.orchestration.plain import PlainAsset
from media_assets.orchestration.resources import launchpad

_SHOWN = dg.AssetSelection.tag("dagster/kind/media_set", "") | dg.AssetSelection.tag("dagster/kind/table", "")


def _job(name: str, asset_graph: Any, resources: Mapping[str, Any]) -> dg.JobDefinition:
    """Dagster cannot leave out a step that has nothing to do, so in these jobs a plain asset's step is one of ours."""
    nodes = [node for node in project_of(resources).graph.nodes if node.rebuild != "protected"]
    description, settings = JOBS[name]
    job = dg.define_asset_job(
        name,
        dg.AssetSelection.assets(*(naming.asset_key(each) for node in nodes for each in node.assets)),
        description=description,
        config=launchpad(**settings),
        # Each step already uses every core, and a process for each would add two seconds a step.
        executor_def=dg.in_process_executor,
    )
    plain = [buildable(node) for node in nodes if isinstance(node, PlainAsset)]
    return unofficial.resolved(job, asset_graph, resources, plain)


BUILD_JOBS = {name: unofficial.late_job(name, _SHOWN, partial(_job, name)) for name in JOBS}
