"""Finding the store and the set that a command names."""

from typing import TYPE_CHECKING

import typer

import media_assets as ma
from media_assets.errors import InvalidInputError, NotFoundError
from media_assets.store.names import did_you_mean, set_name

if TYPE_CHECKING:
    import polars as pl


def existing_store(url: str | None, branch: str | None, tag: str | None = None) -> "ma.Store":
    store = _open(url, branch, tag)
    if tag is None and store.branch not in (known := store.branches()):
        hint = did_you_mean(store.branch, known)
        typer.echo(f"Branch {store.branch!r} has no commits of its own, so main is read.{hint}", err=True)
    return store


def existing_branch(url: str | None, branch: str | None, tag: str | None = None) -> "ma.Store":
    """For a command that publishes or removes, where a mistyped branch must not stand for main."""
    store = _open(url, branch, tag)
    if tag is None and store.branch not in (known := store.branches()):
        hint = did_you_mean(store.branch, known) or " `media-assets branch` lists them."
        raise NotFoundError(f"There is no branch {store.branch!r}, so nothing was done.{hint}")
    return store


def branch_or_tag(store: "ma.Store", name: str) -> "ma.Store":
    """The other side of a comparison."""
    branches, tags = store.branches(), store.head().state.tags
    if name in branches and name in tags:
        raise InvalidInputError(f"{name!r} is both a branch and a tag. Give it as --branch or --tag, or delete one.")
    if name not in (known := [*branches, *tags]):
        raise NotFoundError(f"There is no branch {name!r} to compare with, nor such a tag.{did_you_mean(name, known)}")
    return store.at_tag(name) if name in tags else store.on_branch(name)


def _open(url: str | None, branch: str | None, tag: str | None = None) -> "ma.Store":
    store = ma.Store(url, branch, tag=tag)
    if not store.head().state.number:
        raise NotFoundError(
            f"There is no store at {store.url}. Build something first, pass --store, or set $MEDIA_ASSETS_STORE."
        )
    return store


def existing_set(
    url: str | None, branch: str | None, name: str, version: int | None = None, tag: str | None = None
) -> "ma.MediaSet | ma.Table":
    return set_in(existing_store(url, branch, tag), name, version)


def set_in(store: "ma.Store", name: str, version: int | None = None) -> "ma.MediaSet | ma.Table":
    manifest = store.head().manifest(set_name(name)) or store.head().require(set_name(name), "media_set")
    found = store.table(name) if manifest.kind == "table" else store.media_set(name)
    return found.at(version) if version else found


def existing_media_set(
    url: str | None, branch: str | None, name: str, version: int | None = None, tag: str | None = None
) -> "ma.MediaSet":
    found = existing_set(url, branch, name, version, tag)
    if not isinstance(found, ma.MediaSet):
        raise InvalidInputError(f"{found.name!r} is a table, which has no items. `media-assets ls` shows its rows.")
    return found


def existing_item(media_set: "ma.MediaSet", path: str) -> "ma.Item":
    try:
        return media_set.get_media_item_by_path(path)
    except NotFoundError:
        paths = media_set.dataframe()["path"]
        nearby = paths.slice(max(0, paths.search_sorted(path) - 500), 1000)
        hint = did_you_mean(path, nearby) or f" `media-assets ls {media_set.name}` lists what it has."
        raise NotFoundError(f"{media_set.name!r} has no item at {path!r}.{hint}") from None


def matching(rows: "pl.DataFrame", globs: list[str] | None) -> "pl.DataFrame":
    if not globs:
        return rows
    if "path" not in rows.columns:
        raise InvalidInputError("A glob matches paths, and this table has no `path` column. Leave the glob out.")
    import polars as pl

    from media_assets.pipeline import globs as filtering

    return filtering.matching(rows, pl.col("path").cast(pl.String), globs)


def store_to_maintain(url: str | None) -> "ma.Store":
    store = ma.Store(url)
    if not any(store.head().repository.storage.list("log")):
        raise NotFoundError(f"There is no store at {store.url}. Pass --store, or set $MEDIA_ASSETS_STORE.")
    return store
