"""`media-assets build`."""

import dataclasses
import json
from typing import Annotated

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.cli.output import plain, print_table, progress_bars
from media_assets.pipeline.loading import load_project

_FAILURES_SHOWN = 5


def build(
    targets: options.Targets = None,
    file: options.PipelineFile = None,
    module: options.Module = None,
    strategy: options.StrategyName = "smart",
    downstream: options.Downstream = False,
    retry_failed: options.RetryFailed = False,
    confirm_delete: Annotated[
        list[str] | None, typer.Option(help="A source or export that may delete most of its items.")
    ] = None,
    partition: Annotated[str | None, typer.Option(help="Stop after the increment with this key.")] = None,
    max_calls: Annotated[int | None, typer.Option(min=0, help="Stop before making more calls than this.")] = None,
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
            max_calls=max_calls,
            branch=branch,
            on_progress=on_progress,
        ).values()
    if as_json:
        typer.echo(json.dumps([dataclasses.asdict(summary) | {"mode": summary.mode} for summary in summaries]))
    elif not summaries:
        typer.echo("Nothing to do. `media-assets plan` says why.")
    else:
        columns = ("added", "changed", "removed", "total", "unit", "processed", "reused", "failed")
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
