"""All that we use of Dagster and that it does not mark public. Check these before raising its upper bound."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import dagster as dg

AssetJob: Any = type(dg.define_asset_job("any"))
PartitionedSchedule: Any = type(dg.build_schedule_from_partitioned_job(dg.define_asset_job("any")))
_ONE_PROCESS = ("in_process", None)  # execute_in_process names no executor


class Definitions(dg.Definitions):
    """As a code location of its own it runs in one process. Merged with others, it brings no executor."""

    def get_repository_def(self) -> dg.RepositoryDefinition:
        if "_alone" not in vars(self):
            vars(self)["_alone"] = dg.Definitions.merge(self, dg.Definitions(executor=dg.in_process_executor))
        alone: dg.Definitions = vars(self)["_alone"]
        return alone.get_repository_def()


def late_job(name: str, shown: dg.AssetSelection, make: Callable[[Any, Mapping[str, Any]], dg.JobDefinition]) -> Any:
    """A job that is made once the code location is whole, from its asset graph and its resources."""

    class LateJob(AssetJob):  # type: ignore[misc]
        def resolve(self, asset_graph: Any, default_executor_def: Any = None, resource_defs: Any = None) -> Any:
            return make(asset_graph, resource_defs)

    return LateJob(name, shown)


def resolved(job: Any, graph: Any, resources: Any, substitutes: Sequence[dg.AssetsDefinition]) -> dg.JobDefinition:
    """An asset job over a graph in which some assets take the place of those that have their keys."""
    if keys := {key for each in substitutes for key in each.keys}:
        graph = type(graph).from_assets(
            [*(each for each in graph.assets_defs if keys.isdisjoint(each.keys)), *substitutes]
        )
    made: dg.JobDefinition = job.resolve(graph, None, resources)
    return made


class GatheringResource(dg.ResourceDefinition):
    """Its context also has every resource whose key starts with `prefix`, in `resources_in`."""

    prefix: str

    def get_required_resource_keys(self, resource_defs: Mapping[str, Any]) -> set[str]:
        return {*self.required_resource_keys, *(key for key in resource_defs if key.startswith(self.prefix))}


def resources_in(context: dg.InitResourceContext | dg.SensorEvaluationContext) -> Mapping[str, dg.ResourceDefinition]:
    if isinstance(context, dg.InitResourceContext):
        return context.all_resource_defs
    return context.repository_def.get_top_level_resources() if context.repository_def else {}


def settings_of(definitions: dg.Definitions) -> dict[str, Any]:
    """What holds for a whole code location."""
    return {name: getattr(definitions, name) for name in ("executor", "loggers", "metadata", "component_tree")}


def io_manager_key(asset: Any, key: dg.AssetKey) -> str | None:
    if isinstance(asset, dg.AssetSpec):
        return asset.metadata.get("dagster/io_manager_key")
    return (
        asset.get_io_manager_key() if isinstance(asset, dg.SourceAsset) else asset.get_io_manager_key_for_asset_key(key)
    )


def assets_by_hand(**parts: Any) -> dg.AssetsDefinition:
    return dg.AssetsDefinition(**parts)


def specs_of(asset: dg.AssetsDefinition) -> list[dg.AssetSpec]:
    return list(asset.specs)


def input_context(step: dg.OpExecutionContext, name: str, key: dg.AssetKey, metadata: Any) -> dg.InputContext:
    """`build_input_context` would set the run's resources up again."""
    return dg.InputContext(
        name=name, asset_key=key, definition_metadata=metadata, resources=step.resources, log_manager=step.log
    )


def output_context(step: dg.OpExecutionContext, name: str, key: dg.AssetKey) -> dg.OutputContext:
    return dg.OutputContext(
        name=name, asset_key=key, run_id=step.run.run_id, resources=step.resources, log_manager=step.log
    )


def is_materializable(asset: dg.AssetsDefinition) -> bool:
    return asset.is_materializable


def assets_in_run(context: dg.OpExecutionContext) -> set[dg.AssetKey]:
    return set(context.job_def.asset_layer.executable_asset_keys)


def is_shared(instance: dg.DagsterInstance) -> bool:
    """Whether other processes can see it."""
    return not instance.is_ephemeral


def is_throwaway(context: dg.OpExecutionContext) -> bool:
    """A command with no home deletes its instance as it ends."""
    is_launched = context.run.remote_job_origin is not None
    return not (is_launched or context.instance.is_ephemeral) and ".tmp_dagster_home" in context.instance.root_directory


def latest_materializations(
    instance: dg.DagsterInstance, keys: Iterable[dg.AssetKey]
) -> dict[dg.AssetKey, dg.AssetMaterialization]:
    """In one query, which costs little more than a query for one set does."""
    entries = [record.asset_entry for record in instance.get_asset_records(list(keys))]
    events = {entry.asset_key: entry.last_materialization for entry in entries}
    return {key: event.asset_materialization for key, event in events.items() if event and event.asset_materialization}


def events_of(
    instance: dg.DagsterInstance, run_id: str, kind: dg.DagsterEventType | None = None, limit: int | None = None
) -> list[dg.EventLogEntry]:
    """Newest first."""
    found = instance.get_records_for_run(run_id, of_type=kind, limit=limit, ascending=False)
    return [record.event_log_entry for record in found.records]


def runs_with(instance: dg.DagsterInstance, **conditions: Any) -> list[dg.DagsterRun]:
    return list(instance.get_runs(dg.RunsFilter(**conditions)))


def running_sensors_cursor(instance: dg.DagsterInstance, name: str, since: float) -> str | None:
    """None unless a sensor of that name is on, and has ticked since then."""
    for state in instance.all_instigator_state():
        data: Any = state.instigator_data
        ticked_at = getattr(data, "last_tick_timestamp", None) or 0
        if state.instigator_name == name and state.is_running and ticked_at > since:
            return str(data.cursor or "")
    return None


def tag_run(instance: dg.DagsterInstance, run_id: str, tags: Mapping[str, str]) -> None:
    instance.add_run_tags(run_id, tags)


def tell_run(instance: dg.DagsterInstance, run: dg.DagsterRun, message: str) -> None:
    instance.report_engine_event(message, run)


def fail_run(instance: dg.DagsterInstance, run: dg.DagsterRun, why: str) -> None:
    instance.report_run_failed(run, why)


def is_one_process(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    plan = run.execution_plan_snapshot_id and instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id)
    return bool(plan and plan.executor_name in _ONE_PROCESS)


class PoolSlots(NamedTuple):
    """The runs that hold a pool's slots, and those that wait for one."""

    holding: set[str]
    waiting: set[str]


def pool_slots(instance: dg.DagsterInstance, pools: Iterable[str]) -> dict[str, PoolSlots]:
    """Of those that are limited by op."""
    storage = instance.event_log_storage
    limited = storage.get_concurrency_keys() if storage.supports_global_concurrency_limits else set()
    found = {pool: storage.get_concurrency_info(pool) for pool in limited.intersection(pools)}
    return {pool: PoolSlots(info.assigned_run_ids, info.pending_run_ids) for pool, info in found.items()}


def free_slots(instance: dg.DagsterInstance, run_id: str) -> None:
    if instance.event_log_storage.supports_global_concurrency_limits:
        instance.event_log_storage.free_concurrency_slots_for_run(run_id)


def configurable(resource: Any) -> tuple[Any, dict[str, Any]] | None:
    """The class and the settings of a `ConfigurableResource`, or of what its `configure_at_launch` gives."""
    if not (hasattr(resource, "get_resource_definition") and hasattr(type(resource), "model_fields")):
        return None
    if hasattr(resource, "resource_cls"):
        return resource.resource_cls, resource.data
    fields = type(resource).model_fields
    return type(resource), {fields[name].alias or name: value for name, value in resource if name in fields}


def function_and_schema(resource: dg.ResourceDefinition) -> tuple[Any, Any]:
    return resource.resource_fn, resource.config_schema


def default_config(resource: Any) -> Any:
    """What the launchpad shows for a `ConfigurableResource`."""
    field = resource.get_resource_definition().config_schema.as_field()
    return field.default_value if field.default_provided else None


def variable_name(setting: object) -> str | None:
    """Of an `EnvVar`, or of an `EnvVar.int`."""
    return setting.env_var_name if isinstance(setting, dg.EnvVar | type(dg.EnvVar.int(""))) else None
