"""`media-assets sql`."""

from typing import Annotated

import typer

from media_assets.cli import options
from media_assets.cli.opening import existing_store
from media_assets.cli.output import print_csv, print_frame


def sql(
    query: Annotated[str, typer.Argument(help="A SELECT, in which each set is a table.")],
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    tag: options.TagName = None,
    as_json: options.Json = False,
) -> None:
    """Query the sets with SQL."""
    if as_csv and as_json:
        raise typer.BadParameter("Give --csv or --json, not both.")
    rows = existing_store(store, branch, tag).sql(query)
    if as_csv:
        print_csv(rows)
    else:
        print_frame(rows, as_json)
