"""`media-assets plan`."""

import math
from datetime import timedelta

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.cli.output import print_table
from media_assets.pipeline.loading import load_project


def plan(
    targets: options.Targets = None,
    file: options.PipelineFile = None,
    module: options.Module = None,
    strategy: options.StrategyName = "smart",
    downstream: options.Downstream = False,
    retry_failed: options.RetryFailed = False,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    as_json: options.Json = False,
) -> None:
    """Show what a build would do, why, and at what cost. It writes nothing."""
    from media_assets.nodes.node import Calls

    steps = ma.plan(
        load_project(file, module, store),
        *targets or (),
        strategy=strategy,  # type: ignore[arg-type]
        downstream=downstream,
        retry_failed=retry_failed,
        branch=branch,
    ).dataframe()
    if as_json:
        typer.echo(steps.write_json())
        return
    rows = []
    for step in steps.to_dicts():
        snapshot, keys = step["snapshot_reason"], step["increments"]
        why = [
            step["reason"],
            f"a snapshot, because {snapshot}" if snapshot and snapshot != step["reason"] else None,
            f"increments {keys[0]} to {keys[-1].rpartition(':')[2]}" if keys else None,
            step["note"],
        ]
        calls = Calls(step["calls_min"], step["calls_max"], step["calls_estimate"])
        time = str(timedelta(seconds=math.ceil(step["seconds"]))) if step["seconds"] else None
        cost = (str(calls), time) if calls.most != 0 or step["runs"] else (None, None)
        rows.append((step["set"], step["mode"] or "skip", step["waiting"], *cost, "; ".join(filter(None, why))))
    print_table(("set", "build", "waiting", "calls", "time", "why"), rows)
