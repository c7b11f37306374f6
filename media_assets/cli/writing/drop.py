"""`media-assets drop`."""

from typing import Annotated

import typer

from media_assets.cli import options
from media_assets.cli.opening import (
    existing_branch,
)
from media_assets.store.names import set_name


def drop(
    name: options.SetName,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
) -> None:
    """Remove a set with its history and read positions, so that `gc` can free what they held."""
    opened, name = existing_branch(store, branch), set_name(name)
    head = opened.head()
    if not yes and (name in head.pointers.sets or name in head.pointers.progress):
        manifest = head.manifest(name, own=True)
        size = (
            f", which holds {manifest.count:,} {'rows' if manifest.kind == 'table' else 'items'}," if manifest else ""
        )
        typer.confirm(f"Drop {name}{size} from branch {opened.branch}? It cannot be undone.", abort=True)
    opened.drop(name)
    typer.echo(f"Dropped {name}. `media-assets gc` frees its space once it is older than --keep-days.")
    readers = [key for key in head.pointers.progress if (read := head.progress(key)) and name in read.positions]
    if readers:
        typer.echo(f"What they last read of it stays until these are built again or dropped: {', '.join(readers)}.")
