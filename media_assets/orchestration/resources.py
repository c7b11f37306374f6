"""A run's settings, and the resource through which its steps reach the store."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, cast

import dagster as dg
from pydantic import Field

from media_assets.nodes.node import Budget
from media_assets.orchestration import naming, unofficial
from media_assets.orchestration.liveness import heartbeat
from media_assets.orchestration.location import STORE, project_of
from media_assets.orchestration.other_assets import asking
from media_assets.orchestration.scope import RunScope
from media_assets.orchestration.users_resources import adapted
from media_assets.pipeline.goal import Goal
from media_assets.pipeline.graph import Graph
from media_assets.pipeline.planner import Plan
from media_assets.pipeline.project import RESOURCE, Project, projects_in
from media_assets.pipeline.summary import Summary
from media_assets.store.store import Store

SETTINGS, RUN = "build", "media_run"


class BuildSettings(dg.ConfigurableResource):  # type: ignore[type-arg]
    """How this run builds what it selects."""

    strategy: Literal["smart", "non-recursive", "forced", "missing"] = Field(
        default="smart",
        description="smart: what is out of date. non-recursive: the targets alone. "
        "forced: everything, reusing no result. missing: what was never built or is empty, then the targets.",
    )
    targets: list[str] = Field(
        default=[], description="The named targets within the selection. An explicit set must be one."
    )
    downstream: bool = Field(default=False, description="Build what follows from the targets.")
    branch: str = Field(default="", description="Empty for $MEDIA_ASSETS_BRANCH, else main.")
    retry_failed: bool = Field(default=False, description="Try failed items again.")
    confirm_delete: list[str] = Field(
        default=[], description="Sources that may delete most of their items in this run."
    )
    partition: str = Field(default="", description="Stop after the increment with this key.")
    max_calls: int | None = Field(default=None, description="Stop before making more calls than this in one process.")
    automatic: bool = Field(
        default=False, description="Set by sensors and schedules: leaves large recomputes to a person."
    )

    def goal(self) -> Goal:
        return Goal(tuple(self.targets), self.strategy, self.downstream, self.retry_failed, self.automatic)


def run_config(**settings: object) -> dict[str, object]:
    return {"resources": {SETTINGS: {"config": settings}}}


def launchpad(**settings: object) -> dict[str, object]:
    """With every option that is for people, so that they see what there is."""
    return run_config(**BuildSettings().model_dump(exclude={"automatic", "partition"}) | settings)


@dataclass
class RunReport:
    """What a caller in the same process learns of a run."""

    on_progress: Callable[[str, int, int], None] | None = None
    plan: Plan | None = None
    """What the run's selection came from, which then says nothing about what was asked for."""
    recorded: bool = True
    """False when the run's events are thrown away with it, so that nobody will see its metadata."""
    interrupted: bool = False
    summaries: dict[str, Summary] = field(default_factory=dict)
    errors: dict[str, BaseException] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    project: Project
    settings: BuildSettings
    watcher: RunReport
    instance: dg.DagsterInstance
    scopes: dict[frozenset[dg.AssetKey], RunScope] = field(default_factory=dict)

    @cached_property
    def budget(self) -> Budget:
        return Budget(self.settings.max_calls)

    @cached_property
    def store(self) -> Store:
        return self.project.open_store(self.settings.branch)


def run_resource(watcher: RunReport | None = None) -> dg.ResourceDefinition:
    def media_run(context: dg.InitResourceContext) -> Iterator[Run]:
        resources, instance = unofficial.resources_in(context), cast(dg.DagsterInstance, context.instance)
        # Outside a job, as in `load_asset_value`, there is only the store.
        project = (
            project_of(resources) if projects_in(resources) else Project(Graph([]), getattr(context.resources, STORE))
        )
        project = _as_launched(project, context.run.run_config if context.run else {})
        report, pools = watcher or RunReport(), map(naming.pool, project.graph.nodes)
        with heartbeat(instance, context.run, pools), asking(instance if report.recorded else None):
            yield Run(project, getattr(context.resources, SETTINGS), report, instance)

    resource = unofficial.GatheringResource(
        media_run, required_resource_keys={SETTINGS, STORE}, description="The store, on this run's branch."
    )
    resource.prefix = RESOURCE
    return resource


def _as_launched(project: Project, config: Mapping[str, Any]) -> Project:
    """With what the launchpad says of the resources that transforms get."""
    given = config.get("resources") or {}
    if given.keys().isdisjoint(project.graph.resources):
        return project
    return replace(project, graph=Graph(project.graph.nodes, adapted(project.resources, given)))
