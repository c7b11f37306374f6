"""`media-assets up`."""

import os
import shutil
import signal
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from media_assets.cli import options
from media_assets.cli.pipelines import up_explorer, up_output, up_watcher
from media_assets.pipeline.loading import LIBRARY

_SUPERSEDED = "ignore:Function `dev_command` is superseded"


def up(
    folder: Annotated[str | None, typer.Argument(help="The media to keep up to date. With none, sample files.")] = None,
    file: options.PipelineFile = None,
    module: options.Module = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 3000,
    store: options.StoreUrl = None,
    search: Annotated[bool, typer.Option("--search", help="Also build what `media-assets search` needs.")] = False,
) -> None:
    """Start the UI and the daemon on loopback, with the sensor on and local folders watched. Ctrl-C stops them."""
    if folder and "://" not in folder and not Path(folder).expanduser().is_dir():
        raise typer.BadParameter(f"{folder} is not a folder.")
    if file and module:
        raise typer.BadParameter("Both a file and a module were given. Use -f or -m.")
    if search and (file or module):
        raise typer.BadParameter(f"--search is for the ready-made library, and not {file or module}. See ma.models.")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise typer.BadParameter(f"Port {port} cannot be used: {error.strerror}. Pick another with --port.") from None
    if search:
        from media_assets.library import forecast

        forecast.require_extras()
        typer.echo(forecast.describe(folder or os.environ.get("MEDIA_ASSETS_SOURCE")))
    home = Path(os.environ.get("DAGSTER_HOME") or ".media_assets_dagster").resolve()
    home.mkdir(parents=True, exist_ok=True)
    if not (home / "dagster.yaml").exists():
        shutil.copyfile(Path(__file__).with_name("dagster.yaml"), home / "dagster.yaml")
    settings = {
        "DAGSTER_HOME": str(home),
        "MEDIA_ASSETS_SOURCE": folder,
        "MEDIA_ASSETS_STORE": store,
        "MEDIA_ASSETS_SENSORS": "on",
        "MEDIA_ASSETS_SEARCH": "on" if search else None,
    }
    location = ["-f", str(file)] if file else ["-m", module or LIBRARY]
    typer.echo(f"Starting at http://127.0.0.1:{port}, with the settings in {home}. Ctrl-C stops it.")
    # Dagster takes this process over, so that signals reach it directly. Its UI has no login: loopback only.
    command = [sys.executable, "-W", _SUPERSEDED, "-m", "dagster", "dev", *location]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    # A script's background job ignores SIGINT, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    settings["MEDIA_ASSETS_EXPLORER_URL"] = explorer = up_explorer.start(port + 1, file, module, settings)
    typer.echo(f"The explorer is at {explorer}.")
    up_output.start()
    up_watcher.start(port, file, module, settings)
    os.execve(sys.executable, command, os.environ | {name: value for name, value in settings.items() if value})
