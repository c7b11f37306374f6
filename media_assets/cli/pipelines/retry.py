"""`media-assets retry`."""

from typing import TYPE_CHECKING, Annotated

import typer

from media_assets.cli import options
from media_assets.cli.pipelines.build import build

if TYPE_CHECKING:
    pass


def retry(
    targets: Annotated[list[str] | None, typer.Argument(metavar="[SET]...", help="With none, every set.")] = None,
    file: options.PipelineFile = None,
    module: options.Module = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    as_json: options.Json = False,
) -> None:
    """Build, and try failed items again."""
    build(targets, file, module, retry_failed=True, store=store, branch=branch, as_json=as_json)
