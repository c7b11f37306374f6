"""Commands that only read the store. Only `status` loads a pipeline."""

import shutil
import sys
from pathlib import Path
from typing import Annotated, Any, cast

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
from media_assets.cli.output import plain, plain_lines, print_frame, print_json, print_table, progress_bars
from media_assets.pipeline.loading import load_project
from media_assets.store.names import set_name

app = typer.Typer()
_TABLE_ROWS = 20


@app.command()
def status(
    file: options.PipelineFile = None,
    module: options.Module = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    as_json: options.Json = False,
) -> None:
    """List the sets, with their sizes and failures, and mark those that the pipeline no longer builds."""
    opened = existing_store(store, branch)
    left = _no_longer_built(opened, file, module, store) if file or module else []
    head, columns = opened.head(), ("set", "kind", "total", "failed", "version", "committed_at")
    rows = [
        (name, manifest.kind, manifest.count, head.failures(name).height, manifest.version, manifest.committed_at)
        for name in sorted(head.readable())
        if (manifest := head.manifest(name))
    ]
    if as_json:
        print_json([dict(zip(columns, row, strict=True)) | {"no_longer_built": row[0] in left} for row in rows])
        return
    typer.echo(plain(f"{opened.url}, branch {opened.branch}"))
    if left:
        print_table((*columns, "note"), [(*row, "no longer built" if row[0] in left else "") for row in rows])
        typer.echo(f"This pipeline no longer builds {', '.join(left)}. `media-assets drop SET` lets gc free each.")
    else:
        print_table(columns, rows)


def _no_longer_built(opened: "ma.Store", file: Path | None, module: str | None, url: str | None) -> list[str]:
    """What was built on this branch, and the pipeline neither builds nor reads. What commands made does not count."""
    from media_assets.store.head import UPLOAD_PREFIX

    try:
        project = load_project(file, module, url)
    except Exception as error:  # the store can be listed all the same, and that is when people look
        typer.echo(plain(f"No set is marked, since the pipeline cannot be loaded: {error!r}"), err=True)
        return []
    head, graph = opened.head(), project.graph
    built = head.pointers.progress if project.open_store().url == opened.url else {}
    return sorted(
        name
        for name in built
        if not (name in graph.producers or graph.readers(name) or name.startswith((UPLOAD_PREFIX, options.EXPORTS)))
    )


@app.command()
def ls(
    name: options.SetName,
    globs: Annotated[list[str] | None, typer.Argument(metavar="[GLOB]...", help="Only paths like these.")] = None,
    limit: Annotated[int | None, typer.Option("--limit", "-n", min=1, help="At most this many.")] = None,
    version: options.VersionNumber = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    as_json: options.Json = False,
) -> None:
    """List a media set's items, or a table's first rows."""
    opened = existing_set(store, branch, name, version)
    if isinstance(opened, ma.Table):
        limit = limit or (None if as_json else _TABLE_ROWS)
        rows = matching(opened.dataframe(), globs) if globs else opened.scan().slice(0, limit and limit + 1).collect()
    else:
        rows = matching(opened.dataframe(), globs)
        rows = rows if as_json else rows.select("path", "mime", "size", "added_at")
    print_frame(rows[:limit], as_json)
    if limit and rows.height > limit and not as_json:
        typer.echo(f"These are the first {limit:,}. --limit shows more.", err=True)


@app.command()
def cat(
    name: options.SetName,
    path: str,
    version: options.VersionNumber = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
) -> None:
    """Write an item's bytes to standard output."""
    item = existing_item(existing_media_set(store, branch, name, version), path)
    with item.open() as stream:
        shutil.copyfileobj(stream, sys.stdout.buffer)
    sys.stdout.buffer.flush()


@app.command()
def log(
    name: options.SetName,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    as_json: options.Json = False,
) -> None:
    """List a set's commits, newest first."""
    print_frame(existing_set(store, branch, name).history().reverse(), as_json)


@app.command()
def diff(
    name: options.SetName,
    old: Annotated[int | None, typer.Argument(min=0, help="The default is the version before NEW.")] = None,
    new: Annotated[int | None, typer.Argument(min=1, help="The default is the newest version.")] = None,
    against: Annotated[str | None, typer.Option(help="Take OLD from this branch; by default, its newest.")] = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    as_json: options.Json = False,
) -> None:
    """Show what differs between two versions of a set, or two branches."""
    later = existing_set(store, branch, name, new)
    earlier = existing_set(store, against, name, old) if against else later.version - 1 if old is None else old
    if isinstance(earlier, int) and earlier > later.version:
        earlier = existing_set(store, branch, name, earlier)
    print_frame(later.diff(cast(Any, earlier)), as_json)  # one name is of one kind


@app.command()
def failures(
    name: Annotated[str | None, typer.Argument(metavar="[SET]", help="With none, every set.")] = None,
    traceback: Annotated[bool, typer.Option("--traceback", "-t", help="Show each traceback.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 if any item has failed.")] = False,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    as_json: options.Json = False,
) -> None:
    """List the items that could not be processed."""
    head = existing_store(store, branch).head()
    names = sorted({*head.readable(), *head.pointers.progress})  # an export has failures and no set
    if name:
        names = [set_name(name) if set_name(name) in names else existing_set(store, branch, name).name]
    rows = [{"set": each, **row} for each in names for row in head.failures(each).to_dicts()]
    if as_json:
        print_json(rows)
    elif not rows:
        typer.echo("No item has failed.")
    elif traceback:
        for row in rows:
            typer.echo(f"{plain(row['set'])}: {plain(row['path'])}\n{plain_lines(row['traceback'] or row['error'])}\n")
    else:
        print_table(("set", "path", "error"), [(row["set"], row["path"], row["error"]) for row in rows])
    raise typer.Exit(1 if check and rows else 0)


@app.command()
def gallery(
    name: options.SetName,
    folder: Annotated[str, typer.Argument(help="A new folder, or an earlier gallery.")] = "gallery",
    version: options.VersionNumber = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
) -> None:
    """Write a set as a static web page, paged and filterable."""
    existing_branch(store, branch)
    shown = existing_set(store, branch, name, version)
    with progress_bars() as on_progress:
        typer.echo(f"Open {ma.gallery(shown, folder, on_progress=on_progress).resolve().as_uri()}")
