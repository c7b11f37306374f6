"""`media-assets tag`."""

from typing import Annotated

import typer

from media_assets.cli import options
from media_assets.cli.opening import existing_branch
from media_assets.cli.output import print_json, print_table

_LISTED = ("created_at", "branch", "git_commit")


def tag(
    name: Annotated[str | None, typer.Argument(help="The tag to make. With none, list them.")] = None,
    copy: Annotated[
        bool | None, typer.Option(help="Whether to store the files that are only referenced. Needed above 1 GiB.")
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the tag.")] = False,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    as_json: options.Json = False,
) -> None:
    """List, make or delete tags. A tag keeps every set as it is now."""
    if name is None and delete:
        raise typer.BadParameter("Name the tag.")
    opened = existing_branch(store, branch)
    if name is None:
        tags = opened.tags()
        rows = [{"tag": each} | {field: getattr(tags[each], field) for field in _LISTED} for each in tags]
        if as_json:
            print_json([row | {"code_versions": tags[row["tag"]].code_versions} for row in rows])
        else:
            print_table(("tag", *_LISTED), (list(row.values()) for row in rows))
    elif delete:
        opened.delete_tag(name)
        typer.echo(f"Deleted tag {name}.")
    else:
        opened.tag(name, copy=copy)
        typer.echo(f"Tagged {opened.branch} as {name}. Read it with --tag {name}.")
