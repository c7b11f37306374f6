"""Nodes as Dagster assets, and the companion asset and job of a batch-limited transform."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import dagster as dg

from media_assets.errors import DefinitionError
from media_assets.nodes.node import Node
from media_assets.orchestration import naming, unofficial
from media_assets.orchestration.automation import launches
from media_assets.orchestration.io_managers import IO_MANAGERS, SetIOManager
from media_assets.orchestration.location import STORE, Pipeline, store_resource
from media_assets.orchestration.plain import PlainAsset
from media_assets.orchestration.resources import RUN, SETTINGS, BuildSettings, launchpad, run_resource
from media_assets.orchestration.step import NodeStep, PlainStep
from media_assets.orchestration.ui import display

_RESOURCES = {RUN, *(manager.key for manager in IO_MANAGERS.values())}
_SHARED = {SETTINGS: BuildSettings(), RUN: run_resource(), **{each.key: each for each in IO_MANAGERS.values()}}


def resources_for(pipeline: Pipeline) -> dict[str, Any]:
    given = _SHARED | {key: each for key, each in pipeline.project.resources.items() if not isinstance(each, Pipeline)}
    managers = {key: each.definition for key, each in given.items() if isinstance(each, SetIOManager)}
    return given | managers | {pipeline.key: pipeline, STORE: store_resource(pipeline.project.store)}


class Parts(NamedTuple):
    version: str
    assets: list[dg.AssetsDefinition | dg.AssetSpec]
    jobs: list[Any]


def parts_of(node: Node) -> Parts:
    """The same objects for every pipeline that has the node, so that those can be merged."""
    kept, version = vars(node.original or node), "" if node.rebuild == "protected" else node.version
    if "_parts" not in kept or kept["_parts"].version != version:
        kept["_parts"] = Parts(version, _assets(node), [_late_increments_job(node)] if node.batched and version else [])
    parts: Parts = kept["_parts"]
    return parts


def _assets(node: Node) -> list[dg.AssetsDefinition | dg.AssetSpec]:
    if node.rebuild == "protected":
        return [_spec(node, name).replace_attributes(skippable=False, code_version=None) for name in node.assets]
    return [buildable(node), _companion(node)] if node.batched else [buildable(node)]


def buildable(node: Node) -> dg.AssetsDefinition:
    """Put together by hand: `multi_asset` names inputs and outputs after the sets, and refuses `type` or `größe`."""
    specs = {naming.identifier(name): _spec(node, name) for name in node.assets}
    inputs = {f"after_{naming.identifier(name)}": naming.asset_key(name) for name in _deps(node)}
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
        pool=naming.pool(node),
    )
    def build(context: dg.OpExecutionContext) -> Iterator[Any]:
        selected = unofficial.assets_in_run(context)
        partition = _partition(context) if naming.increments_key(node) in selected else None
        for key in context.selected_asset_keys - {spec.key for spec in specs.values()}:
            raise dg.Failure(
                f"{node.name} was renamed to {naming.name_of(key)}, as key_prefix does. An asset's key is its set's "
                "name, so put the prefix there: name='team/photos'.",
                allow_retries=False,
            )
        step = (PlainStep if isinstance(node, PlainAsset) else NodeStep)(node, context, selected, partition)
        if context.selected_asset_keys:
            yield from step.events(context.selected_asset_keys)
        yield from step.check()

    return unofficial.assets_by_hand(
        node_def=build,
        specs=list(specs.values()),
        keys_by_input_name=inputs,
        keys_by_output_name={output: spec.key for output, spec in specs.items()},
        check_specs_by_output_name=checks,
        can_subset=True,
    )


def _late_increments_job(node: Node) -> Any:
    shown = dg.AssetSelection.assets(*map(naming.asset_key, node.assets))
    return unofficial.late_job(naming.increments_job_name(node), shown, lambda _, given: _increments_job(node, given))


def _increments_job(node: Node, resources: Mapping[str, Any]) -> dg.JobDefinition:
    """A plain job, because an asset job over the companion has no partition picker in the UI."""
    name = naming.increments_job_name(node)

    @dg.op(name=f"run_{name}", required_resource_keys=_RESOURCES, pool=naming.pool(node))
    def run_increment(context: dg.OpExecutionContext) -> None:
        _run_increment(node, context)

    @dg.job(
        name=name,
        description=f"One increment of `{node.assets[0]}`, after any earlier ones that still wait.",
        partitions_def=naming.increments_partitions(node),
        resource_defs=resources,
        config=launchpad(),
        executor_def=dg.in_process_executor,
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
            NodeStep(node, step_context, ()).observe()
        elif unofficial.assets_in_run(step_context).isdisjoint(map(naming.asset_key, node.assets)):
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


def _partition(context: dg.OpExecutionContext) -> str | None:
    return context.run.tags.get("dagster/partition")


def _spec(node: Node, name: str) -> dg.AssetSpec:
    kind, folder, given = node.outputs.get(name), name.rpartition("/")[0], node.asset_options
    try:
        return dg.AssetSpec(
            naming.asset_key(name),
            deps=[naming.asset_key(upstream) for upstream in _deps(node)],
            description=node.description or f"Built by `{node.name}` ({node.technique}).",
            group_name=given.get("group_name", naming.identifier(folder).removesuffix("_set") if folder else "media"),
            kinds={node.technique, *([kind] if kind else [])},
            code_version=node.version,
            tags={**given.get("tags", {}), **({"rebuild": node.rebuild} if node.rebuild != "normal" else {})},
            owners=given.get("owners"),
            metadata={**(display.explorer_link(name) if kind else {}), **given.get("metadata", {})},
            automation_condition=given.get("automation_condition"),
            skippable=True,
        ).with_io_manager_key(_io_manager(node, name))
    except dg.DagsterInvalidDefinitionError as error:
        raise DefinitionError(f"{node.name}: {error}") from None


def _deps(node: Node) -> Iterable[str]:
    return node.deps if isinstance(node, PlainAsset) else node.upstream


def _io_manager(node: Node, name: str) -> str:
    return IO_MANAGERS[node.outputs.get(name, "media_set")].key
