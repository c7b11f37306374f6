"""Nodes as Dagster assets, and the companion asset and job of a batch-limited transform."""

import warnings
from collections.abc import Iterator
from typing import Any

import dagster as dg

from media_assets.errors import DefinitionError
from media_assets.nodes.node import Node
from media_assets.orchestration import naming
from media_assets.orchestration.automation import launches
from media_assets.orchestration.io_managers import IO_MANAGERS
from media_assets.orchestration.resources import RUN
from media_assets.orchestration.step import NodeStep
from media_assets.orchestration.ui import partitions
from media_assets.pipeline.planner import what_waits

_RESOURCES = {RUN, *(manager.key for manager in IO_MANAGERS.values())}


def assets_of(node: Node) -> list[dg.AssetsDefinition | dg.AssetSpec]:
    if node.rebuild == "protected":
        return [_spec(node, name).replace_attributes(skippable=False, code_version=None) for name in node.assets]
    return [buildable(node), _companion(node)] if node.batched else [buildable(node)]


def buildable(node: Node) -> dg.AssetsDefinition:
    """Put together by hand: `multi_asset` names inputs and outputs after the sets, and refuses `type` or `größe`."""
    specs = {naming.identifier(name): _spec(node, name) for name in node.assets}
    inputs = {f"after_{naming.identifier(name)}": naming.asset_key(name) for name in node.upstream}
    check = dg.AssetCheckSpec(
        naming.FAILURES_CHECK, asset=naming.asset_key(node.assets[0]), description="Items that could not be processed."
    )
    checks = {naming.FAILURES_CHECK: check} if node.lists_failures else {}
    outs = {
        naming.identifier(name): dg.Out(is_required=False, io_manager_key=_io_manager(node, name))
        for name in node.assets
    }

    @dg.op(
        name=naming.identifier(node.assets[0]),
        ins=dict.fromkeys(inputs, dg.In(dg.Nothing)),
        out=outs | dict.fromkeys(checks, dg.Out(dg.Nothing, is_required=False)),
        required_resource_keys=_RESOURCES,
        pool=_pool(node),
    )
    def build(context: dg.OpExecutionContext) -> Iterator[Any]:
        selected = _selected(context)
        partition = _partition(context) if naming.increments_key(node) in selected else None
        step = NodeStep(node, context, selected, partition)
        try:
            if context.selected_asset_keys:
                yield from step.events(context.selected_asset_keys)
        except Exception:  # a build that fails may have recorded failed items
            yield from step.check()
            raise
        yield from step.check()

    return dg.AssetsDefinition(
        node_def=build,
        specs=list(specs.values()),
        keys_by_input_name=inputs,
        keys_by_output_name={output: spec.key for output, spec in specs.items()},
        check_specs_by_output_name=checks,
        can_subset=True,
    )


def increments_job(node: Node, resources: dict[str, Any]) -> dg.JobDefinition:
    """A plain job, because an asset job over the companion has no partition picker in the UI."""
    name = naming.increments_job_name(node)

    @dg.op(name=f"run_{name}", required_resource_keys=_RESOURCES, pool=_pool(node))
    def run_increment(context: dg.OpExecutionContext) -> None:
        _run_increment(node, context)

    @dg.job(
        name=name,
        description=f"One increment of `{node.assets[0]}`, after any earlier ones that still wait.",
        partitions_def=naming.increments_partitions(node),
        resource_defs=resources,
        run_tags=launches.one_at_a_time(name),
    )
    def job() -> None:
        run_increment()

    return job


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
        """With a partition it runs that increment, unless the set's own step does. Without, it lists them."""
        step_context = context.op_execution_context
        if not _partition(step_context):
            head = getattr(context.resources, RUN).store.head()
            waiting = what_waits(node, head).increments
            partitions.add_keys(context.instance, node, waiting)
            context.log_event(partitions.observation(node, partitions.board((), waiting)))
        elif _selected(step_context).isdisjoint(map(naming.asset_key, node.assets)):
            _run_increment(node, step_context)
        yield from ()  # an output would need a partition, and would hide that partition's counts

    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # the choice is ours, not the user's
        companion: dg.AssetsDefinition = dg.multi_observable_source_asset(
            specs=[spec],
            name=f"{naming.increments_job_name(node)}s",
            required_resource_keys=_RESOURCES,
            can_subset=True,
        )(observe)
    return companion


def _run_increment(node: Node, context: dg.OpExecutionContext) -> None:
    list(NodeStep(node, context, [naming.asset_key(name) for name in node.assets], _partition(context)).events())


def _selected(context: dg.OpExecutionContext) -> set[dg.AssetKey]:
    return set(context.job_def.asset_layer.executable_asset_keys)


def _pool(node: Node) -> str:
    """It does nothing until the instance limits pools, which then gives each set one writer."""
    return naming.identifier(node.assets[0])


def _partition(context: dg.OpExecutionContext) -> str | None:
    return context.run.tags.get("dagster/partition")


def _spec(node: Node, name: str) -> dg.AssetSpec:
    kind, folder, given = node.outputs.get(name), name.rpartition("/")[0], node.asset_options
    try:
        return dg.AssetSpec(
            naming.asset_key(name),
            deps=[naming.asset_key(upstream) for upstream in node.upstream],
            description=node.description or f"Built by `{node.name}` ({node.technique}).",
            group_name=given.get("group_name", naming.identifier(folder).removesuffix("_set") if folder else "media"),
            kinds={node.technique, *([kind] if kind else [])},
            code_version=node.version,
            tags={**given.get("tags", {}), **({"rebuild": node.rebuild} if node.rebuild != "normal" else {})},
            owners=given.get("owners"),
            metadata=given.get("metadata"),
            automation_condition=given.get("automation_condition"),
            skippable=True,
        ).with_io_manager_key(_io_manager(node, name))
    except dg.DagsterInvalidDefinitionError as error:
        raise DefinitionError(f"{node.name}: {error}") from None


def _io_manager(node: Node, name: str) -> str:
    return IO_MANAGERS[node.outputs.get(name, "media_set")].key
