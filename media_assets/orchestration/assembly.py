"""Nodes as a Dagster code location."""

from collections.abc import Iterable
from typing import Any

import dagster as dg

from media_assets.errors import DefinitionError
from media_assets.nodes.node import Node
from media_assets.orchestration import naming
from media_assets.orchestration.assets import assets_of, increments_job
from media_assets.orchestration.automation.launches import BUILD_JOB, JOBS
from media_assets.orchestration.automation.maintenance import maintenance, weekly_maintenance
from media_assets.orchestration.automation.options import Schedule, Sensor
from media_assets.orchestration.automation.schedules import schedule_for
from media_assets.orchestration.automation.sensors import sensor_for
from media_assets.orchestration.io_managers import IO_MANAGERS, SetIOManager
from media_assets.orchestration.resources import RUN, SETTINGS, BuildSettings, Watcher, run_config, run_resource
from media_assets.orchestration.users_resources import adapted
from media_assets.pipeline.graph import Graph
from media_assets.pipeline.project import RESOURCE, Project, StoreLike


def resources_for(project: Project, watcher: Watcher | None = None) -> dict[str, Any]:
    given = {manager.key: manager() for manager in IO_MANAGERS.values()} | dict(project.resources)
    given = {key: each.definition() if isinstance(each, SetIOManager) else each for key, each in given.items()}
    return {RESOURCE: project, SETTINGS: BuildSettings(), RUN: run_resource(watcher), **given}


def assemble(
    parts: Iterable[Any], store: StoreLike, sensor: Sensor | None, resources: dict[str, Any] | None
) -> dg.Definitions:
    flat = [each for part in parts for each in (part if type(part) in (list, tuple) else [part])]
    for part in flat:
        if not isinstance(part, Node | Schedule | dg.AssetsDefinition | dg.AssetSpec):
            raise DefinitionError(f"to_definitions got {part!r:.100}. Pass nodes, schedules or Dagster assets.")
    graph = Graph((part for part in flat if isinstance(part, Node)), adapted(resources or {}))
    project = Project(graph, store, resources or {})
    built = [node for node in project.graph.nodes if node.rebuild != "protected"]
    selection = dg.AssetSelection.assets(*(naming.asset_key(name) for node in built for name in node.assets))
    jobs = {
        name: dg.define_asset_job(name, selection, description=description, config=run_config(**settings))
        for name, (description, settings) in (JOBS if built else {}).items()
    }
    resources = resources_for(project)
    increments = [increments_job(node, resources) for node in built if node.batched]
    schedules = [part for part in flat if isinstance(part, Schedule)]
    return dg.Definitions(
        assets=[
            *(asset for node in project.graph.nodes for asset in assets_of(node)),
            *(part for part in flat if isinstance(part, dg.AssetsDefinition | dg.AssetSpec)),
        ],
        jobs=[*jobs.values(), *increments, maintenance],
        sensors=[sensor_for(project, sensor or Sensor(), [jobs[BUILD_JOB], *increments])] if built else [],
        schedules=[
            *(schedule_for(project, each, n, jobs.get(BUILD_JOB)) for n, each in enumerate(schedules, 1)),
            weekly_maintenance,
        ],
        resources=resources,
        # Each step already uses every core, and a process for each would add two seconds a step.
        executor=dg.in_process_executor,
    )
