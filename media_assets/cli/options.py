"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

PROJECT_FILE = "pipeline.py"
EXPORTS = "exports/"
"""Starts the names under which the `export` command remembers its destinations."""


def _or_the_projects(context: typer.Context, file: Path | None) -> Path | None:
    """Options that were given are read first, so a module is known by now."""
    if file is None and not context.params.get("module") and Path(PROJECT_FILE).is_file():
        typer.echo(f"Using ./{PROJECT_FILE}", err=True)
        return Path(PROJECT_FILE)
    return file


PipelineFile = Annotated[
    Path | None,
    typer.Option(
        "--file",
        "-f",
        exists=True,
        dir_okay=False,
        callback=_or_the_projects,
        help=f"The pipeline's Python file. The default is ./{PROJECT_FILE} or, without one, the ready-made library.",
    ),
]
Module = Annotated[str | None, typer.Option("--module", "-m", help="The pipeline's module, in place of a file.")]
SetName = Annotated[str, typer.Argument(metavar="SET")]
VersionNumber = Annotated[int | None, typer.Option(min=1, help="Read this version, and not the newest.")]
StoreUrl = Annotated[
    str | None, typer.Option("--store", help="A folder or s3:// prefix, in place of the default store.")
]
BranchName = Annotated[str | None, typer.Option(help="In place of $MEDIA_ASSETS_BRANCH or main.")]
TagName = Annotated[str | None, typer.Option("--tag", help="Read the store as it was at this tag.")]
WithMedia = Annotated[bool, typer.Option("--media", help="Copy the items into the page's folder, too.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Targets = Annotated[list[str] | None, typer.Argument(help="The sets to build. With none, the whole pipeline.")]
StrategyName = Annotated[str, typer.Option(help="smart, non-recursive, forced or missing.")]
Downstream = Annotated[bool, typer.Option("--downstream", help="Build what follows from the targets.")]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Try failed items again.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would go, and change nothing.")]
