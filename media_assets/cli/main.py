"""The `media-assets` command. Each subcommand imports what it needs when it runs, so that all of them start quickly."""

import sys

import typer

from media_assets.cli import building, maintenance, manifests, serving
from media_assets.errors import MediaAssetsError

app = typer.Typer(
    help="Versioned media sets as Dagster assets.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (building, maintenance, manifests, serving):
    app.add_typer(commands.app)


def main() -> None:
    try:
        app()
    except MediaAssetsError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)


if __name__ == "__main__":
    main()
