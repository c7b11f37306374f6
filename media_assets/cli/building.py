"""Commands that take a pipeline: `plan`, `build` and `accept`."""

import dataclasses
import json
from typing import Annotated

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.cli.output import plain, print_table, progress_bars
from media_assets.pipeline.loading import load_project

app = typer.Typer()

Targets = Annotated[list[str] | None, typer.Argument(help="The sets to build. With none, the whole pipeline.")]
StrategyName = Annotated[str, typer.Option(help="smart, non-recursive, forced or missing.")]
Downstream = Annotated[bool, typer.Option("--downstream", help="Build what follows from the targets.")]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Try failed items again.")]
_FAILURES_SHOWN = 5


@app.command()
def plan(
    targets: Targets = None,
    file: options.PipelineFile = None,
    module: options.Module = None,
    strategy: StrategyName = "smart",
    downstream: Downstream = False,
    retry_failed: RetryFailed = False,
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


@app.command()
def build(
    targets: Targets = None,
    file: options.PipelineFile = None,
    module: options.Module = None,
    strategy: StrategyName = "smart",
    downstream: Downstream = False,
    retry_failed: RetryFailed = False,
    confirm_delete: Annotated[
        list[str] | None, typer.Option(help="A source or export that may delete most of its items.")
    ] = None,
    partition: Annotated[str | None, typer.Option(help="Stop after the increment with this key.")] = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    as_json: options.Json = False,
) -> None:
    """Build what is out of date."""
    project = load_project(file, module, store)
    with progress_bars() as on_progress:
        summaries = ma.build(
            project,
            *targets or (),
            strategy=strategy,  # type: ignore[arg-type]
            downstream=downstream,
            retry_failed=retry_failed,
            confirm_delete=confirm_delete or (),
            partition=partition,
            branch=branch,
            on_progress=on_progress,
        ).values()
    if as_json:
        typer.echo(json.dumps([dataclasses.asdict(summary) | {"mode": summary.mode} for summary in summaries]))
    elif not summaries:
        typer.echo("Nothing to do. `media-assets plan` says why.")
    else:
        columns = ("added", "changed", "removed", "processed", "reused", "failed", "total")
        print_table(
            ("set", *columns), ([each.name, *(getattr(each, column) for column in columns)] for each in summaries)
        )
        head = project.open_store(branch).head()
        for each in summaries:
            if said := each.note or ((each.snapshot_reason or "").endswith(" changed") and each.snapshot_reason):
                typer.echo(plain(f"{each.name}: {said}"))
            if each.tally:
                typer.echo(f"{each.name}: rows " + ", ".join(f"{n:,} {what}" for what, n in each.tally.items()))
            for path, error in head.failures(each.name)["path", "error"].head(_FAILURES_SHOWN).rows():
                typer.echo(plain(f"{each.name}: {path} failed: {error}"))


@app.command()
def accept(
    targets: Annotated[list[str], typer.Argument(help="Per-item sets whose new code gives the same results.")],
    file: options.PipelineFile = None,
    module: options.Module = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
) -> None:
    """Adopt changed code for what is already built, with no calls."""
    adopted = ma.accept(load_project(file, module, store), *targets, branch=branch)
    typer.echo(f"Adopted the new code of {', '.join(adopted)}." if adopted else "The code has not changed.")
