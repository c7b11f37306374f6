"""`media-assets ls`."""

from typing import Annotated

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.cli.opening import (
    existing_set,
    matching,
)
from media_assets.cli.output import print_frame

_TABLE_ROWS = 20


def ls(
    name: options.SetName,
    globs: Annotated[list[str] | None, typer.Argument(metavar="[GLOB]...", help="Only paths like these.")] = None,
    limit: Annotated[int | None, typer.Option("--limit", "-n", min=1, help="At most this many.")] = None,
    where: Annotated[str | None, typer.Option(help='A SQL condition, as in "size > 1e6".')] = None,
    version: options.VersionNumber = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    tag: options.TagName = None,
    as_json: options.Json = False,
) -> None:
    """List a media set's items, or a table's first rows."""
    opened = existing_set(store, branch, name, version, tag)
    is_table = isinstance(opened, ma.Table)
    limit = limit or (_TABLE_ROWS if is_table and not as_json else None)
    if where:
        from media_assets.store.questions.sql import filtered

        rows = filtered(opened, where, None if globs else limit and limit + 1)
    else:
        rows = opened.scan(sort=True).slice(0, None if globs else limit and limit + 1).collect()
    rows = matching(rows, globs)
    rows = rows if as_json or is_table else rows.select("path", "mime", "size", "added_at")
    print_frame(rows[:limit], as_json)
    if limit and rows.height > limit and not as_json:
        typer.echo(f"These are the first {limit:,}. --limit shows more.", err=True)
