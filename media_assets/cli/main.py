"""The `media-assets` command. Each subcommand imports what it needs when it runs, so that all of them start quickly."""

import atexit
import gc
import sys
import traceback
from importlib import import_module
from typing import Annotated

import typer

from media_assets.cli.output import plain_lines
from media_assets.errors import MediaAssetsError
from media_assets.pipeline import loading

app = typer.Typer(
    help="Versioned media sets as Dagster assets.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for panel, package, commands in (
    ("Pipelines", "pipelines", "init preview retry plan build accept watch up"),
    ("Reading the store", "reading", "status ls cat search sql why log diff failures explore gallery compare"),
    ("Changing the store", "writing", "put rm drop restore branch tag export load gc verify purge"),
):
    for name in commands.split():
        app.command(rich_help_panel=panel)(getattr(import_module(f"media_assets.cli.{package}.{name}"), name))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(version("media-assets"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def start() -> None:
    """The process is ours, so the cycle collector may run seldom: it would take a fifth of a short command."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    main()


def main() -> None:
    try:
        app()
    except Exception as error:
        if (message := _explained(error)) is None:
            raise
        typer.echo(f"Error: {plain_lines(message)}", err=True)
        sys.exit(1)


def _explained(error: Exception) -> str | None:
    """None for a bug of ours, which keeps its traceback."""
    if isinstance(error, MediaAssetsError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    loaders = [number for number, frame in enumerate(frames) if frame.filename == loading.__file__]
    if not loaders:
        return str(error) if isinstance(error, OSError) else None
    if isinstance(error, ImportError) and "no known parent package" in str(error):
        return "the pipeline's file uses a relative import. Name it as a module, as in -m package.pipeline."
    theirs = [frame for frame in frames[loaders[-1] + 1 :] if "importlib" not in frame.filename]
    return "".join(
        ["the pipeline cannot be loaded.\n", *traceback.format_list(theirs), *traceback.format_exception_only(error)]
    )


if __name__ == "__main__":
    start()
