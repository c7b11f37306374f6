"""`media-assets gc`."""

import dataclasses
import json
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

from media_assets.cli import options
from media_assets.cli.opening import store_to_maintain

if TYPE_CHECKING:
    pass


def gc(
    keep_days: Annotated[float, typer.Option(min=0, help="How much history to keep.")] = 30,
    grace_hours: Annotated[float, typer.Option(min=0, help="How long a writer may take to commit.")] = 24,
    dry_run: options.DryRun = False,
    store: options.StoreUrl = None,
    as_json: options.Json = False,
) -> None:
    """Free the space of old history, deleted items and crashed writers."""
    done = store_to_maintain(store).gc(keep_days=keep_days, grace_hours=grace_hours, dry_run=dry_run)
    typer.echo(
        json.dumps(dataclasses.asdict(done))
        if as_json
        else f"{'Would free' if dry_run else 'Freed'} {decimal(done.bytes_freed)} in {done.objects_removed:,} objects: "
        f"{done.versions_removed:,} old versions and {done.blobs_removed:,} blobs, "
        f"with {done.blobs_repacked:,} blobs repacked."
    )
