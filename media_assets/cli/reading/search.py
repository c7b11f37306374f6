"""`media-assets search`."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.cli.opening import existing_store
from media_assets.cli.output import print_json, print_table

_HOW = "`make run SEARCH=1` or `media-assets up FOLDER --search`"


def search(
    text: Annotated[list[str] | None, typer.Argument(help="What a file shows, says or has written in it.")] = None,
    like: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="Find files like this one.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="At most this many.")] = 10,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    tag: options.TagName = None,
    as_json: options.Json = False,
) -> None:
    """Find photos, moments, pages and recordings in the ready-made library."""
    opened = existing_store(store, branch, tag)
    found = ma.search(" ".join(text or ()), like=like, k=limit, store=opened)
    if as_json:
        print_json(found.to_dicts())
    elif found.is_empty():
        typer.echo("Nothing was found.")
    else:
        rows = [
            (f"{s:.2f}", path, _place(page, at), match, snippet) for path, page, at, snippet, match, s in found.rows()
        ]
        print_table(("score", "path", "at", "match", "snippet"), rows)
    if not tag:  # a tag keeps no read positions
        _say_what_was_left_out(opened)


def _place(page: int | None, time_s: float | None) -> str:
    return f"page {page}" if page else "" if time_s is None else str(timedelta(seconds=int(time_s)))


def _say_what_was_left_out(store: "ma.Store") -> None:
    head = store.head()
    built = head.progress("image_vectors")
    if not (built and (position := built.positions.get("originals"))):
        typer.echo(f"Pictures are not searched until a build with {_HOW} has finished.", err=True)
    elif ma.MediaSetInput("originals").has_changed(head, position):
        typer.echo(f"Files have changed since the last build with {_HOW}, so these may be out of date.", err=True)
