"""`media-assets verify`."""

import dataclasses
import json
from typing import TYPE_CHECKING

import typer
from rich.filesize import decimal

from media_assets.cli import options
from media_assets.cli.opening import store_to_maintain
from media_assets.cli.output import plain, print_table

if TYPE_CHECKING:
    pass


def verify(store: options.StoreUrl = None, as_json: options.Json = False) -> None:
    """Check the log and every hash. Exits with 1 if anything is damaged."""
    found = store_to_maintain(store).verify()
    if as_json:
        typer.echo(json.dumps(dataclasses.asdict(found)))
    else:
        for problem in found.problems:
            typer.echo(plain(problem))
        if found.damaged_items:
            print_table(("branch", "set", "damaged item"), found.damaged_items)
        typer.echo(
            f"Checked {found.commits:,} commits, {found.versions:,} versions and {found.blobs:,} blobs "
            f"({decimal(found.bytes_checked)}). Problems: {len(found.problems) or 'none'}."
        )
    raise typer.Exit(0 if found else 1)
