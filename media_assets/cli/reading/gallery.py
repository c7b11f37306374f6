"""`media-assets gallery`."""

from typing import Annotated

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.cli.opening import (
    existing_branch,
    existing_set,
)
from media_assets.cli.output import progress_bars


def gallery(
    name: options.SetName,
    folder: Annotated[str, typer.Argument(help="A new folder, or an earlier gallery.")] = "gallery",
    media: options.WithMedia = False,
    version: options.VersionNumber = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    tag: options.TagName = None,
) -> None:
    """Write a set as a static web page that needs no server."""
    existing_branch(store, branch, tag)
    shown = existing_set(store, branch, name, version, tag)
    with progress_bars() as on_progress:
        page = ma.gallery(shown, folder, media=media, on_progress=on_progress)
    typer.echo(f"Open {page.resolve().as_uri()}")
