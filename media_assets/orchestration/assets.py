"""Nodes as Dagster assets, and the companion asset and job of a batch-limited transform."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from media_assets.orchestration import display, launches, naming, partitions
from media_assets.orchestration.io_managers import IO_MANAGERS, MediaSetIOManager
from media_assets.orchestration.resources import RUN, Run
from media_assets.orchestration.step import Step
from media_assets.pipeline.graph import Graph
from media_assets.transforms.node import Node

_RESOURCES = {RUN, MediaSetIOManager.key}


def _spec(node: Node, name: str) -> dg.AssetSpec:
    kind = node.outputs.get(name)
    folder = name.rpartition("/")[0]
    return dg.AssetSpec(
        naming.asset_key(name),
        deps=[naming.asset_key(upstream) for upstream in node.upstream],
        description=node.description,
        group_name=naming.identifier(folder).removesuffix("_set")
        if folder
        else "transforms"
        if node.upstream
        else "sources",
        kinds={node.technique, *([kind] if kind else [])},
        code_version=node.version,
        tags={"rebuild": node.rebuild} if node.rebuild != "normal" else {},
        skippable=True,
    ).with_io_manager_key(IO_MANAGERS[kind or "media_set"].key)


def assets_of(node: Node, graph: Graph) -> list[dg.AssetsDefinition | dg.AssetSpec]:
    specs = [_spec(node, name) for name in node.assets]
    if node.rebuild == "protected":
        return [spec.replace_attributes(skippable=False, code_version=None) for spec in specs]
    check = dg.AssetCheckSpec(
        naming.FAILURES_CHECK, asset=specs[0].key, description="Items that could not be processed."
    )

    @dg.multi_asset(
        name=naming.identifier(node.assets[0]),
        specs=specs,
        check_specs=[check] if node.lists_failures else [],
        can_subset=True,
        required_resource_keys=_RESOURCES,
    )
    def build(context: dg.AssetExecutionContext) -> Iterator[Any]:
        keys = context.job_def.asset_layer.executable_asset_keys
        selected = {producer for name, producer in graph.producers.items() if naming.asset_key(name) in keys}
        step = Step(node, context.op_execution_context, selected)
        try:
            if context.selected_asset_keys:
                step.build()
                yield from _outputs(step, context)
        except Exception:
            yield from (step.check() for _ in context.selected_asset_check_keys)
            raise
        yield from (step.check() for _ in context.selected_asset_check_keys)

    return [build, _companion(node)] if node.batched else [build]


def _outputs(step: Step, context: dg.AssetExecutionContext) -> Iterator[Any]:
    for name, summary, event in step.results():
        key = naming.asset_key(name)
        if key in context.selected_asset_keys:
            yield dg.MaterializeResult(asset_key=key, value=summary, **event)
        else:  # outputs commit together, whichever of them were selected
            yield _materialization(name, event)


def _materialization(name: str, event: dict[str, Any]) -> dg.AssetMaterialization:
    tags = {"dagster/data_version": event["data_version"].value}
    return dg.AssetMaterialization(naming.asset_key(name), metadata=event["metadata"], tags=tags)


def _companion(node: Node) -> dg.AssetsDefinition:
    """Observable and without deps, so that `--select '*'` and `set+` do not ask for a partition."""
    key = naming.increments_key(node)
    spec = dg.AssetSpec(
        key,
        description=f"One partition for each increment of `{node.assets[0]}`. "
        f"Launch or backfill them from the job `{naming.increments_job_name(node)}`.",
        group_name="increments",
        partitions_def=naming.increments_partitions(node),
    )

    def observe(context: dg.AssetExecutionContext) -> Iterator[dg.ObserveResult]:
        run: Run = getattr(context.resources, RUN)
        waiting = partitions.waiting_increments(node, run.store.head())
        for event in partitions.announce(context.instance, node, waiting):
            context.log_event(event)
        yield dg.ObserveResult(asset_key=key, metadata={"waiting_increments": display.increments_table(waiting)})

    companion: dg.AssetsDefinition = dg.multi_observable_source_asset(
        specs=[spec], name=f"{naming.increments_job_name(node)}s", required_resource_keys={RUN}
    )(observe)
    return companion


def increments_job(node: Node) -> dg.JobDefinition:
    """A plain job, because an asset job over the companion has no partition picker in the UI."""
    name = naming.increments_job_name(node)

    @dg.op(name=f"run_{name}", required_resource_keys=_RESOURCES, out={})
    def run_increment(context: dg.OpExecutionContext) -> None:
        step = Step(node, context, {node})
        step.build()
        for asset, summary, event in step.results():
            if summary.increments:
                context.log_event(_materialization(asset, event))

    @dg.job(
        name=name,
        description=f"One increment of `{node.assets[0]}`, after any earlier ones that still wait.",
        partitions_def=naming.increments_partitions(node),
        run_tags=launches.one_at_a_time(node),
    )
    def job() -> None:
        run_increment()

    return job
