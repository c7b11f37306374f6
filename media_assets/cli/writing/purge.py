"""`media-assets purge`."""

from typing import TYPE_CHECKING, Annotated

import typer

from media_assets.cli import options
from media_assets.cli.opening import store_to_maintain
from media_assets.cli.output import plain, print_table

if TYPE_CHECKING:
    pass


def purge(
    name: Annotated[str, typer.Argument(metavar="SET")],
    path: str,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    erase_untraced: Annotated[
        bool, typer.Option("--erase-untraced", help="Also empty the sets that may hold something made of it.")
    ] = False,
    dry_run: options.DryRun = False,
    store: options.StoreUrl = None,
) -> None:
    """Erase a path and what derives from it, on every branch and tag, history included."""
    opened = store_to_maintain(store)
    erasure = opened.purge(name, path, erase_untraced=erase_untraced, dry_run=True)
    print_table(("set", "path to erase"), [(each, path) for each, paths in erasure.paths.items() for path in paths])
    if erasure.copies:
        print_table(("set", "path that keeps the same bytes"), erasure.copies)
    for names, meaning in (
        (erasure.tags, "Tags that lose it too, and will no longer give the same data"),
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
