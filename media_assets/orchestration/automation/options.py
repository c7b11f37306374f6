"""When a pipeline builds by itself. Workers import it with the pipeline's file, so it needs no Dagster."""

from dataclasses import dataclass

from media_assets.nodes.node import Node, check_at_least
from media_assets.pipeline.goal import Goal, Strategy


@dataclass(frozen=True)
class Sensor:
    """How the sensor behaves. All times are in seconds.

    It is off until someone switches it on, unless `running` or `$MEDIA_ASSETS_SENSORS=on` says otherwise.
    """

    running: bool | None = None
    interval: int = 10
    run_per_increment: bool = False
    backoff: float = 30
    scan_budget: float = 20

    def __post_init__(self) -> None:
        check_at_least(1, "Sensor", interval=self.interval)
        check_at_least(0, "Sensor", whole=False, backoff=self.backoff, scan_budget=self.scan_budget)


@dataclass(frozen=True)
class Schedule:
    name: str | None
    cron: str
    timezone: str
    goal: Goal
    run_per_increment: bool
    running: bool


def schedule(
    cron: str,
    *targets: Node | str,
    timezone: str = "UTC",
    strategy: Strategy = "smart",
    downstream: bool = False,
    run_per_increment: bool = False,
    name: str | None = None,
    running: bool = True,
) -> Schedule:
    """Build `targets`, or everything, at the times that `cron` gives. Pass the result to `to_definitions`."""
    names = tuple(name for target in targets for name in (target.assets if isinstance(target, Node) else [target]))
    return Schedule(name, cron, timezone, Goal(names, strategy, downstream, automatic=True), run_per_increment, running)
