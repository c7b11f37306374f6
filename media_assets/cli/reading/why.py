"""`media-assets why`."""

from typing import TYPE_CHECKING, Annotated

import typer

from media_assets.cli import options
from media_assets.cli.opening import existing_store
from media_assets.cli.output import plain, print_json, print_table

if TYPE_CHECKING:
    from media_assets.store.questions.why import Step


def why(
    name: options.SetName,
    path: Annotated[str, typer.Argument(help="An item's path, or a row's key.")],
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    tag: options.TagName = None,
    as_json: options.Json = False,
) -> None:
    """Show where an item or row came from, what derives from it, and what happened to it."""
    found = existing_store(store, branch, tag).why(name, path)
    if as_json:
        print_json(found)
        return
    _print_tree(found.origin, "", "")
    typer.echo("\nWhat derives from it:" if found.derived else "\nNothing derives from it.")
    for step in found.derived:
        _print_tree(step, "  ", "  ")
    if found.history:
        typer.echo()
        events = [
            (each.version, each.committed_at, each.change, each.producer or "an upload") for each in found.history
        ]
        print_table(("version", "committed_at", "change", "by"), events)


def _print_tree(step: "Step", first: str, rest: str) -> None:
    branches = [
        *(("from ", each) for each in step.inputs),
        *(("looked up ", each) for each in step.lookups),
        *(("", each) for each in step.derived),
    ]
    typer.echo(first + plain(f"{step.set}, as a whole" if step.path is None else f"{step.set}: {step.path}"))
    if details := _details(step):
        typer.echo(f"{rest}{'│' if branches else ' '}   {plain(details)}")
    for number, (label, each) in enumerate(branches, 1):
        is_last = number == len(branches) and not step.omitted
        _print_tree(each, f"{rest}{'└' if is_last else '├'}─ {label}", rest + ("   " if is_last else "│  "))
    if step.omitted:
        typer.echo(f"{rest}└─ and {step.omitted:,} more")


def _details(step: "Step") -> str:
    parts = (
        step.version and f"version {step.version}, {plain(step.committed_at)}",
        step.source and f"read from {step.source}",
        "uploaded" if step.version and not step.producer else None,
        step.code_version and f"code {step.code_version[:8]}",
        step.run_id and f"run {step.run_id[:8]}",
        step.git_commit and f"git {step.git_commit[:8]}{step.git_commit[40:].lstrip('0123456789abcdef')}",
        f"failed: {step.error}" if step.error else None if step.exists else "not there",
    )
    return ", ".join(str(part) for part in parts if part)
