"""`media-assets load`."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.cli.output import plain, progress_bars

_FAILURES_SHOWN = 20


def load(
    name: Annotated[str, typer.Argument(metavar="SET", help="The media set to load into.")],
    manifest: Annotated[str, typer.Argument(metavar="FILE.csv", help="A location and its properties on each row.")],
    prune: Annotated[bool, typer.Option("--prune", help="Delete the items that no row names.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Read the files and report, but write nothing.")] = False,
    confirm_delete: Annotated[bool, typer.Option("--confirm-delete", help="Let --prune delete most items.")] = False,
    allow_folder: Annotated[list[Path] | None, typer.Option(help="Another folder that rows may read.")] = None,
    allow_host: Annotated[list[str] | None, typer.Option(help="A private host that rows may fetch from.")] = None,
    types: Annotated[
        list[str] | None,
        typer.Option("--type", metavar="COLUMN=TYPE", help="text, integer, number, boolean, date or a date format."),
    ] = None,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark, if the file leaves it open.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The file's encoding, if it is not Unicode.")] = None,
    max_bytes: Annotated[int | None, typer.Option(help="The largest download. The default is 2 GiB.")] = None,
    timeout: Annotated[float | None, typer.Option(help="Seconds to wait for a web server. The default is 30.")] = None,
    report: Annotated[Path | None, typer.Option(dir_okay=False, help="Write each row's result to this CSV.")] = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    as_json: options.Json = False,
) -> None:
    """Load a CSV manifest into a media set, once. If a row fails, the others load and the exit status is 1."""
    if report and (report.resolve() == Path(manifest).resolve() or not report.parent.is_dir()):
        raise typer.BadParameter("Name a file other than the manifest, in a folder that exists.", param_hint="--report")
    limits = {option: value for option, value in (("max_bytes", max_bytes), ("timeout", timeout)) if value is not None}
    source = ma.manifest_source(
        name,
        manifest,
        prune=prune,
        allow_folders=allow_folder or (),
        allow_hosts=allow_host or (),
        types=dict(each.partition("=")[::2] for each in types or ()),
        decimal=decimal,
        encoding=encoding,
        **limits,  # type: ignore[arg-type]
    )
    with progress_bars() as update:
        loaded = source.load(
            ma.Store(store, branch), dry_run=dry_run, confirm_delete=confirm_delete, on_progress=partial(update, name)
        )
    failed = loaded.rows.filter(result="failed").select("line", "error")
    if as_json:
        typer.echo(
            json.dumps({**loaded.counts, "dry_run": dry_run, "notes": loaded.notes, "failures": failed.to_dicts()})
        )
    else:
        typer.echo(f"{source.name}: {loaded}.{' This was a dry run, so nothing was written.' if dry_run else ''}")
        for note in loaded.notes:
            typer.echo(plain(note), err=True)
        for line, error in failed.head(_FAILURES_SHOWN).rows():
            typer.echo(plain(f"Line {line}: {error}"), err=True)
        if failed.height > _FAILURES_SHOWN:
            typer.echo(f"And {failed.height - _FAILURES_SHOWN:,} more, which --report lists.", err=True)
        if prune and failed.height:
            typer.echo("Nothing is pruned while rows fail.", err=True)
    if report:
        loaded.write_csv(report)
    raise typer.Exit(1 if failed.height else 0)
