"""`media-assets rm`."""

from typing import Annotated

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.cli.opening import (
    existing_item,
    existing_media_set,
    matching,
)
from media_assets.cli.output import say_committed, warn_if_built
from media_assets.errors import NotFoundError


def rm(
    name: options.SetName,
    paths: Annotated[list[str], typer.Argument(help="Exact paths or, with --glob, patterns.")],
    glob: Annotated[bool, typer.Option("--glob", help="Read the paths as globs.")] = False,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
) -> None:
    """Delete items, in one commit. Earlier versions keep them."""
    target = existing_media_set(store, branch, name)
    doomed = matching(target.dataframe(), paths)["path"] if glob else [existing_item(target, p).path for p in paths]
    if not len(doomed):
        raise NotFoundError(f"No path of {target.name!r} matches, so nothing was deleted.")
    warn_if_built(ma.Store(store, branch), target.name)
    with target.write() as out:
        for path in doomed:
            out.delete_media_item(path)
    say_committed(target)
