"""`media-assets accept`."""

from typing import Annotated

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.pipeline.loading import load_project


def accept(
    targets: Annotated[list[str], typer.Argument(help="Per-item sets whose new code gives the same results.")],
    file: options.PipelineFile = None,
    module: options.Module = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
) -> None:
    """Adopt changed code for what is already built, with no calls."""
    adopted = ma.accept(load_project(file, module, store), *targets, branch=branch)
    typer.echo(f"Adopted the new code of {', '.join(adopted)}." if adopted else "The code has not changed.")
