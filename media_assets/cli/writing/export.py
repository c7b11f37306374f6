"""`media-assets export`."""

import hashlib
import os
from typing import Annotated

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.cli.opening import (
    existing_branch,
    set_in,
)
from media_assets.cli.output import plain, print_table, progress_bars
from media_assets.errors import InvalidInputError


def export(
    name: options.SetName,
    destination: Annotated[str, typer.Argument(help="A folder or s3:// prefix. Off main, it must hold {branch}.")],
    confirm_delete: Annotated[
        bool, typer.Option("--confirm-delete", help="Let it delete most of what another store exported there.")
    ] = False,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    tag: options.TagName = None,
) -> None:
    """Mirror a set to plain files. Run again, it writes and deletes only what changed."""
    from media_assets.sources.places import folder_place

    opened = existing_branch(store, branch, tag)
    source = set_in(opened, name)
    if tag:  # which cannot be written, so main remembers the export
        opened, destination = opened.on_branch("main"), destination.replace("{branch}", tag)
    # What an export wrote is remembered under its name, so each destination gets one of its own.
    # So does each tagged version, since an export follows its set forwards only.
    place = hashlib.sha256(os.fsencode(folder_place("export", destination) + (source.etag if tag else ""))).hexdigest()
    node = ma.folder_export(f"{options.EXPORTS}{source.name}-{place[:8]}", source.name, destination)
    node.tag = tag
    if not node.runs_on(opened.branch):
        raise InvalidInputError("Only main is exported to a plain folder. Put {branch} in the destination.")
    with progress_bars() as on_progress:
        confirmed = [node.name] if confirm_delete else []
        done = ma.build(node, store=opened, confirm_delete=confirmed, on_progress=on_progress).get(node.name)
    written, deleted = (done.added + done.changed, done.removed) if done else (0, 0)
    typer.echo(plain(f"{destination}: {written:,} written, {deleted:,} deleted."))
    if (failed := opened.head().failures(node.name)).height:
        print_table(("path", "error"), failed.select("path", "error").rows())
        raise typer.Exit(1)
