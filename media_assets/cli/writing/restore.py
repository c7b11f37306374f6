"""`media-assets restore`."""

from typing import Annotated

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.cli.opening import (
    existing_set,
)
from media_assets.cli.output import say_committed, warn_if_built


def restore(
    name: options.SetName,
    version: Annotated[int, typer.Argument(min=1, help="As `log` lists it.")],
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
) -> None:
    """Make an earlier version the newest, in a new commit."""
    target = existing_set(store, branch, name)
    target.restore(version)
    warn_if_built(ma.Store(store, branch), target.name)
    say_committed(target)
