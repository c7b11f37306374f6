"""`media-assets failures`."""

from typing import Annotated

import typer

from media_assets.cli import options
from media_assets.cli.opening import (
    existing_set,
    existing_store,
)
from media_assets.cli.output import plain, plain_lines, print_json, print_table
from media_assets.store.names import set_name


def failures(
    name: Annotated[str | None, typer.Argument(metavar="[SET]", help="With none, every set.")] = None,
    traceback: Annotated[bool, typer.Option("--traceback", "-t", help="Show each traceback.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 if any item has failed.")] = False,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    tag: options.TagName = None,
    as_json: options.Json = False,
) -> None:
    """List the items that could not be processed."""
    head = existing_store(store, branch, tag).head()
    names = sorted({*head.readable(), *head.pointers.progress})  # an export has failures and no set
    if name:
        names = [set_name(name) if set_name(name) in names else existing_set(store, branch, name, tag=tag).name]
    rows = [{"set": each, **row} for each in names for row in head.failures(each).to_dicts()]
    if as_json:
        print_json(rows)
    elif not rows:
        typer.echo("No item has failed.")
    elif traceback:
        for row in rows:
            typer.echo(f"{plain(row['set'])}: {plain(row['path'])}\n{plain_lines(row['traceback'] or row['error'])}\n")
    else:
        print_table(("set", "path", "error"), [(row["set"], row["path"], row["error"]) for row in rows])
    raise typer.Exit(1 if check and rows else 0)
