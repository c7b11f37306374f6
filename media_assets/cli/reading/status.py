"""`media-assets status`."""

from pathlib import Path

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.cli.opening import (
    existing_store,
)
from media_assets.cli.output import plain, print_json, print_table
from media_assets.pipeline.loading import load_project


def status(
    file: options.PipelineFile = None,
    module: options.Module = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    tag: options.TagName = None,
    as_json: options.Json = False,
) -> None:
    """List the sets, with their sizes and failures, and mark those that the pipeline no longer builds."""
    opened = existing_store(store, branch, tag)
    left = _no_longer_built(opened, file, module, store) if (file or module) and not tag else []
    head, columns = opened.head(), ("set", "kind", "total", "failed", "version", "committed_at")
    rows = [
        (name, manifest.kind, manifest.count, head.failures(name).height, manifest.version, manifest.committed_at)
        for name in sorted(head.readable())
        if (manifest := head.manifest(name))
    ]
    if as_json:
        print_json([dict(zip(columns, row, strict=True)) | {"no_longer_built": row[0] in left} for row in rows])
        return
    typer.echo(plain(f"{opened.url}, {f'tag {tag}' if tag else f'branch {opened.branch}'}"))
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
    built = head.pointers.progress if project.head().repository.storage.root == opened.url else {}
    return sorted(
        name
        for name in built
        if not (name in graph.producers or graph.readers(name) or name.startswith((UPLOAD_PREFIX, options.EXPORTS)))
    )
