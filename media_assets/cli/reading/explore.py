"""`media-assets explore`."""

import socket
from typing import Annotated

import typer

import media_assets as ma
from media_assets.cli import options
from media_assets.cli.output import plain


def explore(
    port: Annotated[int, typer.Option(min=0, max=65535, help="With 0, any free port.")] = 3001,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
    tag: options.TagName = None,
) -> None:
    """Look at every set, version and branch in a browser. It listens on loopback, and only reads."""
    from media_assets.explorer.server.app import serve

    opened = ma.Store(store, branch, tag=tag)
    if not opened.last_commit():
        typer.echo(plain(f"There is no store at {opened.url} yet. Its sets will appear as they are built."), err=True)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise typer.BadParameter(f"Port {port} cannot be used: {error.strerror}. Pick another with --port.") from None
    typer.echo(f"The explorer is at http://127.0.0.1:{listener.getsockname()[1]}. Ctrl-C stops it.")
    serve(opened, listener)
