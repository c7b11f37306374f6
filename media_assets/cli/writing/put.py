"""`media-assets put`."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.cli.output import progress_bars, say_committed, warn_if_built
from media_assets.errors import InvalidInputError


def put(
    name: options.SetName,
    files: Annotated[
        list[Path], typer.Argument(exists=True, allow_dash=True, help="Files, folders, or - for standard input.")
    ],
    path: Annotated[str | None, typer.Option("--as", help="The item's path, for one file.")] = None,
    prefix: Annotated[str, typer.Option(help="A folder within the set to put them in.")] = "",
    replace: Annotated[bool, typer.Option("--replace", help="Leave only these files in the set.")] = False,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
) -> None:
    """Add files to a media set, in one commit."""
    if path and (len(files) > 1 or files[0].is_dir()):
        raise typer.BadParameter("It names one file. Use --prefix for several.", param_hint="--as")
    if Path("-") in files and not path:
        raise typer.BadParameter("Standard input has no name. Give it one with --as.")
    opened, found = ma.Store(store, branch), dict[str, Path]()
    for inner, file in [(path, files[0])] if path else (pair for each in files for pair in _walk(each, opened.url)):
        if found.setdefault(inner, file) != file:
            raise InvalidInputError(f"{found[inner]} and {file} would both be {inner!r}. Put them one at a time.")
    if not found:
        raise InvalidInputError("There are no files to put. Hidden ones are left out, unless they are named.")
    target = opened.media_set(name)
    warn_if_built(opened, target.name)
    with progress_bars() as on_progress, target.write("replace" if replace else "modify") as out:
        for done, (inner, file) in enumerate(found.items(), 1):
            data = sys.stdin.buffer if file == Path("-") else file
            out.put_media_item(data, f"{prefix.rstrip('/')}/{inner}" if prefix else inner)
            on_progress(target.name, done, len(found))
    say_committed(target)


def _walk(given: Path, store: str) -> Iterator[tuple[str, Path]]:
    """A folder gives what a source would take of it."""
    if not given.is_dir():
        yield given.name, given
        return
    from media_assets.sources.folder.local import LocalFolder
    from media_assets.sources.folder.selection import Selection

    scan = LocalFolder("put", os.path.abspath(given), Selection(None, None, True), 0).scan(store, first=True)
    for inner, problem in scan.failures.items():
        raise InvalidInputError(f"Nothing was put, because of {given / inner}: {problem.error}")
    yield from ((inner, given / inner) for inner in sorted(scan.paths))
