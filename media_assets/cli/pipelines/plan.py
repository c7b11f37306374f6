"""`media-assets plan`."""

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
    """Show what a build would do, and why. It writes nothing."""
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
        rows.append((step["set"], step["mode"] or "skip", step["waiting"], "; ".join(filter(None, why))))
    print_table(("set", "build", "waiting", "why"), rows)
