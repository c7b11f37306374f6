"""`media-assets branch`."""

from typing import Annotated

import typer

from media_assets.cli import options
from media_assets.cli.opening import (
    existing_store,
)
from media_assets.cli.output import print_json
from media_assets.errors import NotFoundError


def branch(
    name: Annotated[str | None, typer.Argument(help="The branch to fork. With none, list them.")] = None,
    origin: Annotated[str | None, typer.Option("--from", help="The branch to fork it from.")] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the branch.")] = False,
    store: options.StoreUrl = None,
    as_json: options.Json = False,
) -> None:
    """List, fork or delete branches."""
    if name is None and (delete or origin):
        raise typer.BadParameter("Name the branch.")
    opened = existing_store(store, origin)
    if name is None and as_json:
        print_json(opened.branches())
    elif name is None:
        typer.echo("\n".join(f"{'*' if each == opened.branch else ' '} {each}" for each in opened.branches()))
    elif delete:
        opened.delete_branch(name)
        typer.echo(f"Deleted branch {name}.")
    elif origin and origin not in opened.branches():
        raise NotFoundError(f"There is no branch {origin!r} to fork. `media-assets branch` lists them.")
    else:
        opened.fork(name)
        typer.echo(f"Forked {name} from {opened.branch}. Use it with --branch {name}, or $MEDIA_ASSETS_BRANCH.")
