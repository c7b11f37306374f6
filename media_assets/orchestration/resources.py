"""A run's settings, and the resource through which its steps reach the store."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import dagster as dg
from pydantic import Field

from media_assets.nodes.node import Budget
from media_assets.orchestration.liveness import heartbeat
from media_assets.orchestration.scope import RunScope
from media_assets.pipeline.goal import Goal
from media_assets.pipeline.planner import Plan
from media_assets.pipeline.project import RESOURCE, Project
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


@dataclass
class Watcher:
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
    store: Store
    watcher: Watcher
    scopes: dict[frozenset[dg.AssetKey], RunScope] = field(default_factory=dict)

    @cached_property
    def budget(self) -> Budget:
        return Budget(self.settings.max_calls)


def run_resource(watcher: Watcher | None = None) -> dg.ResourceDefinition:
    @dg.resource(required_resource_keys={RESOURCE, SETTINGS}, description="The store, on this run's branch.")
    def media_run(context: dg.InitResourceContext) -> Iterator[Run]:
        project, settings = getattr(context.resources, RESOURCE), getattr(context.resources, SETTINGS)
        with heartbeat(context.instance, context.run):
            yield Run(project, settings, project.open_store(settings.branch), watcher or Watcher())

    return media_run
