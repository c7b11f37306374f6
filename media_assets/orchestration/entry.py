"""`to_definitions`, which imports Dagster only where that is needed."""

import sys
from typing import TYPE_CHECKING, Any, cast

from media_assets.orchestration.automation.options import Sensor
from media_assets.versioning.code import Code

if TYPE_CHECKING:
    import dagster as dg

    from media_assets.pipeline.project import StoreLike


def to_definitions(
    *parts: Any,
    store: "StoreLike" = None,
    sensor: Sensor | None = None,
    resources: dict[str, Any] | None = None,
) -> "dg.Definitions":
    """Assets, IO managers, checks, jobs and a sensor for these nodes and all that they were given as inputs.

    `parts` may also hold schedules, and Dagster's own `Definitions`, assets, checks, jobs and sensors, which run as
    they did. `resources` are for those, and for the transforms that name them.
    """
    if Code.imported is not None and "dagster" not in sys.modules:  # a worker, which wants only the functions
        return cast("dg.Definitions", None)
    from media_assets.orchestration.assembly import assemble

    return assemble(parts, store, sensor, resources)
