"""Commands that look after a store."""

import dataclasses
import json
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

from media_assets.cli.options import Json, StoreUrl
from media_assets.cli.output import plain, print_table
from media_assets.errors import NotFoundError

if TYPE_CHECKING:
    from media_assets.store.store import Store

app = typer.Typer()
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would go, and change nothing.")]


@app.command()
def gc(
    keep_days: Annotated[float, typer.Option(min=0, help="How much history to keep.")] = 30,
    grace_hours: Annotated[float, typer.Option(min=0, help="How long a writer may take to commit.")] = 24,
    dry_run: DryRun = False,
    store: StoreUrl = None,
    as_json: Json = False,
) -> None:
    """Free the space of old history, deleted items and crashed writers."""
    done = _existing(store).gc(keep_days=keep_days, grace_hours=grace_hours, dry_run=dry_run)
    typer.echo(
        json.dumps(dataclasses.asdict(done))
        if as_json
        else f"{'Would free' if dry_run else 'Freed'} {decimal(done.bytes_freed)} in {done.objects_removed:,} objects: "
        f"{done.versions_removed:,} old versions and {done.blobs_removed:,} blobs, "
        f"with {done.blobs_repacked:,} blobs repacked."
    )


@app.command()
def verify(store: StoreUrl = None, as_json: Json = False) -> None:
    """Check the log and every hash. Exits with 1 if anything is damaged."""
    found = _existing(store).verify()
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


@app.command()
def purge(
    name: Annotated[str, typer.Argument(metavar="SET")],
    path: str,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    erase_untraced: Annotated[
        bool, typer.Option("--erase-untraced", help="Also empty the sets that may hold something made of it.")
    ] = False,
    dry_run: DryRun = False,
    store: StoreUrl = None,
) -> None:
    """Erase a path and what derives from it, on every branch, history included."""
    opened = _existing(store)
    erasure = opened.purge(name, path, erase_untraced=erase_untraced, dry_run=True)
    print_table(("set", "path to erase"), [(each, path) for each, paths in erasure.paths.items() for path in paths])
    if erasure.copies:
        print_table(("set", "path that keeps the same bytes"), erasure.copies)
    for names, meaning in (
        (erasure.emptied, "Emptied, with their history, until their next build"),
        (erasure.untraced, "Not erased, but may hold something made of it. To empty them, pass --erase-untraced"),
        (erasure.exports, "Exports that keep its files until their next build"),
        (erasure.outside, "May have sent it to another system, where you must remove it yourself"),
    ):
        if names:
            typer.echo(f"{meaning}: {plain(', '.join(names))}.")
    typer.echo("If a source still has the file, its next build brings it back.")
    if not dry_run:
        if not yes:
            typer.confirm("Erase for good? Writes that are under way may fail.", abort=True)
        opened.purge(name, path, erase_untraced=erase_untraced)
        left = [*erasure.untraced, *erasure.exports, *erasure.outside]
        typer.echo(f"Erased, except for what {plain(', '.join(left))} may hold." if left else "Erased.")


def _existing(url: str | None) -> "Store":
    from media_assets.store.store import Store

    store = Store(url)
    if not store.head().repository.storage.list("log"):
        raise NotFoundError(f"There is no store at {store.url}. Pass --store, or set $MEDIA_ASSETS_STORE.")
    return store
