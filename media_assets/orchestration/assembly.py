"""Nodes as a Dagster code location, beside what their users already have."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from media_assets.errors import DefinitionError
from media_assets.nodes.node import Node, defined_name
from media_assets.orchestration import naming, unofficial
from media_assets.orchestration.assets import parts_of, resources_for
from media_assets.orchestration.automation.launches import BUILD_JOB
from media_assets.orchestration.automation.options import Schedule, Sensor
from media_assets.orchestration.automation.schedules import schedule_for
from media_assets.orchestration.automation.sensors import SENSOR, sensor_for
from media_assets.orchestration.io_managers import IO_MANAGERS, SetIOManager
from media_assets.orchestration.jobs.builds import BUILD_JOBS
from media_assets.orchestration.jobs.maintenance import maintenance, weekly_maintenance
from media_assets.orchestration.jobs.plan import plan
from media_assets.orchestration.location import Pipeline
from media_assets.orchestration.plain import PlainAsset
from media_assets.orchestration.users_resources import adapted
from media_assets.pipeline.graph import Graph
from media_assets.pipeline.project import Project, StoreLike
from media_assets.store.documents import Kind

_ASSETS = dg.AssetsDefinition | dg.AssetSpec | dg.SourceAsset


def assemble(
    parts: Iterable[Any], store: StoreLike, sensor: Sensor | None, resources: dict[str, Any] | None
) -> dg.Definitions:
    flat = [each for part in parts for each in (part if type(part) in (list, tuple) else [part])]
    others = [part for part in flat if not isinstance(part, Node | Schedule)]
    theirs = dg.Definitions.merge(*map(_definitions, others), dg.Definitions(resources=resources))
    earlier = [each for each in (theirs.resources or {}).values() if isinstance(each, Pipeline)]
    project, assets = _project([part for part in flat if isinstance(part, Node)], theirs, earlier, store)
    graph = project.graph
    pipeline = Pipeline(project, sensor or next((each.sensor for each in earlier if each.sensor), None))

    builds = any(node.rebuild != "protected" for node in graph.nodes)
    increments = [job for node in graph.nodes if node.batched for job in parts_of(node).jobs]
    jobs = [*([*BUILD_JOBS.values(), plan] if builds else ()), *increments, maintenance]
    sensors = [sensor_for(graph, pipeline.sensor or Sensor(), BUILD_JOBS[BUILD_JOB], increments)] if builds else []
    wanted = enumerate((part for part in flat if isinstance(part, Schedule)), 1)
    schedules = [*(schedule_for(project, each, n, BUILD_JOBS[BUILD_JOB]) for n, each in wanted), weekly_maintenance]
    # Components copy what they hold, so what the pipelines among the parts brought is known by its name.
    ours = {SENSOR, weekly_maintenance.name, *(job.name for job in jobs)} if earlier else set()
    is_alone = all(isinstance(part, _ASSETS | unofficial.Definitions) for part in others)
    return (unofficial.Definitions if is_alone else dg.Definitions)(
        assets=assets,
        asset_checks=theirs.asset_checks,
        jobs=[*jobs, *(each for each in theirs.jobs or () if each.name not in ours)],
        sensors=[*sensors, *(each for each in theirs.sensors or () if each.name not in ours)],
        schedules=[*schedules, *(each for each in theirs.schedules or () if each.name not in ours)],
        resources=resources_for(pipeline),
        **unofficial.settings_of(theirs),
    )


def _project(
    nodes: list[Node], theirs: dg.Definitions, earlier: list[Pipeline], store: StoreLike
) -> tuple[Project, list[Any]]:
    """One that takes in the `earlier` pipelines, whose assets are among `theirs`; and all the assets."""
    brought = {key for each in earlier for key in resources_for(each)}
    resources = {key: each for key, each in (theirs.resources or {}).items() if key not in brought}
    joined: list[Node] = []
    for each in earlier:
        resources, store = resources | dict(each.project.resources), store or each.project.store
        joined += [node.original or node for node in each.project.graph.nodes if not isinstance(node, PlainAsset)]
    graph = Graph([*joined, *nodes], adapted(resources))
    new = [node for node in graph.nodes if (node.original or node) not in joined]
    assets = [*(asset for node in new for asset in parts_of(node).assets), *(theirs.assets or ())]
    if plain := list(_plain_assets(assets, graph, resources)):
        graph = Graph([*graph.nodes, *plain], graph.resources)
    return Project(graph, store, resources), assets


def _definitions(part: Any) -> dg.Definitions:
    if isinstance(part, dg.Definitions):
        return part
    if isinstance(part, dg.AssetChecksDefinition):
        return dg.Definitions(asset_checks=[part])
    kinds: dict[str, Any] = {
        "assets": _ASSETS,
        "jobs": dg.JobDefinition | unofficial.AssetJob,
        "sensors": dg.SensorDefinition,
        "schedules": dg.ScheduleDefinition | unofficial.PartitionedSchedule,
    }
    for field in (field for field, kind in kinds.items() if isinstance(part, kind)):
        return dg.Definitions(**{field: [part]})  # type: ignore[arg-type]
    raise DefinitionError(
        f"to_definitions got {part!r:.100}. Pass nodes, or Dagster's Definitions, assets, checks, jobs, sensors and "
        "schedules."
    )


def _plain_assets(assets: Sequence[Any], graph: Graph, resources: Mapping[str, Any]) -> Iterator[PlainAsset]:
    managers = dict(resources) | {each.key: each for each in IO_MANAGERS.values()}
    kinds: dict[Any, Kind] = {key: each.kind for key, each in managers.items() if isinstance(each, SetIOManager)}
    by_key = {key: each for each in assets if isinstance(each, _ASSETS) for key in _keys(each)}
    found = {key: kinds.get(unofficial.io_manager_key(each, key)) for key, each in by_key.items()}
    sets = {naming.name_of(key): kind for key, kind in found.items() if kind}
    for asset in {id(each): each for each in by_key.values()}.values():
        if isinstance(asset, dg.AssetsDefinition) and unofficial.is_materializable(asset):
            names = sorted(naming.name_of(spec.key) for spec in unofficial.specs_of(asset) if not spec.partitions_def)
            if outputs := {defined_name(n): sets[n] for n in names if n in sets and n not in graph.producers}:
                others = {id(by_key[key]): by_key[key] for key in asset.dependency_keys if key in by_key}
                others.pop(id(asset), None)
                yield PlainAsset(asset, outputs, sets, list(others.values()))


def _keys(asset: Any) -> Iterable[dg.AssetKey]:
    return asset.keys if isinstance(asset, dg.AssetsDefinition) else [asset.key]
