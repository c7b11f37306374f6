"""Commands that change sets and branches by hand, and copy sets out."""

import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.cli.opening import (
    existing_branch,
    existing_item,
    existing_media_set,
    existing_set,
    existing_store,
    matching,
)
from media_assets.cli.output import plain, print_json, print_table, progress_bars
from media_assets.errors import InvalidInputError, NotFoundError
from media_assets.store.names import set_name

app = typer.Typer()


@app.command()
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
    _warn_if_built(opened, target.name)
    with progress_bars() as on_progress, target.write("replace" if replace else "modify") as out:
        for done, (inner, file) in enumerate(found.items(), 1):
            data = sys.stdin.buffer if file == Path("-") else file
            out.put_media_item(data, f"{prefix.rstrip('/')}/{inner}" if prefix else inner)
            on_progress(target.name, done, len(found))
    _say_committed(target)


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


@app.command()
def rm(
    name: options.SetName,
    paths: Annotated[list[str], typer.Argument(help="Exact paths or, with --glob, patterns.")],
    glob: Annotated[bool, typer.Option("--glob", help="Read the paths as globs.")] = False,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
) -> None:
    """Delete items, in one commit. Earlier versions keep them."""
    target = existing_media_set(store, branch, name)
    doomed = matching(target.dataframe(), paths)["path"] if glob else [existing_item(target, p).path for p in paths]
    if not len(doomed):
        raise NotFoundError(f"No path of {target.name!r} matches, so nothing was deleted.")
    _warn_if_built(ma.Store(store, branch), target.name)
    with target.write() as out:
        for path in doomed:
            out.delete_media_item(path)
    _say_committed(target)


@app.command()
def drop(
    name: options.SetName,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
) -> None:
    """Remove a set with its history and read positions, so that `gc` can free what they held."""
    opened, name = existing_branch(store, branch), set_name(name)
    head = opened.head()
    if not yes and (name in head.pointers.sets or name in head.pointers.progress):
        manifest = head.manifest(name, own=True)
        size = (
            f", which holds {manifest.count:,} {'rows' if manifest.kind == 'table' else 'items'}," if manifest else ""
        )
        typer.confirm(f"Drop {name}{size} from branch {opened.branch}? It cannot be undone.", abort=True)
    opened.drop(name)
    typer.echo(f"Dropped {name}. `media-assets gc` frees its space once it is older than --keep-days.")
    readers = [key for key in head.pointers.progress if (read := head.progress(key)) and name in read.positions]
    if readers:
        typer.echo(f"What they last read of it stays until these are built again or dropped: {', '.join(readers)}.")


@app.command()
def restore(
    name: options.SetName,
    version: Annotated[int, typer.Argument(min=1, help="As `log` lists it.")],
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
) -> None:
    """Make an earlier version the newest, in a new commit."""
    target = existing_set(store, branch, name)
    target.restore(version)
    _warn_if_built(ma.Store(store, branch), target.name)
    _say_committed(target)


@app.command()
def branch(
    name: Annotated[str | None, typer.Argument(help="The branch to fork. With none, list them.")] = None,
    origin: Annotated[str | None, typer.Option("--from", help="The branch to fork it from.")] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the branch.")] = False,
    store: options.StoreUrl = None,
    as_json: options.Json = False,
) -> None:
    """List, fork or delete branches."""
    if name is None and (delete or origin):
        raise typer.BadParameter("Name the branch.")
    opened = existing_store(store, origin)
    if name is None and as_json:
        print_json(opened.branches())
    elif name is None:
        typer.echo("\n".join(f"{'*' if each == opened.branch else ' '} {each}" for each in opened.branches()))
    elif delete:
        opened.delete_branch(name)
        typer.echo(f"Deleted branch {name}.")
    elif origin and origin not in opened.branches():
        raise NotFoundError(f"There is no branch {origin!r} to fork. `media-assets branch` lists them.")
    else:
        opened.fork(name)
        typer.echo(f"Forked {name} from {opened.branch}. Use it with --branch {name}, or $MEDIA_ASSETS_BRANCH.")


@app.command()
def export(
    name: options.SetName,
    destination: Annotated[str, typer.Argument(help="A folder or s3:// prefix. Off main, it must hold {branch}.")],
    confirm_delete: Annotated[
        bool, typer.Option("--confirm-delete", help="Let it delete most of what another store exported there.")
    ] = False,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
) -> None:
    """Mirror a set to plain files. Run again, it writes and deletes only what changed."""
    from media_assets.sources.places import folder_place

    opened = existing_branch(store, branch)
    source = existing_set(store, branch, name)
    # What an export wrote is remembered under its name, so each destination gets one of its own.
    place = hashlib.sha256(os.fsencode(folder_place("export", destination))).hexdigest()[:8]
    node = ma.folder_export(f"{options.EXPORTS}{source.name}-{place}", source.name, destination)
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


def _warn_if_built(store: "ma.Store", name: str) -> None:
    if store.head().progress(name):
        typer.echo(f"{name} is built by a pipeline, whose next build may undo this.", err=True)


def _say_committed(target: "ma.MediaSet | ma.Table") -> None:
    commit = target.history().row(-1, named=True)
    counts = ", ".join(f"{commit[count]:,} {count}" for count in ("added", "changed", "removed"))
    typer.echo(f"{target.name} is at version {target.version}: {counts}.")
