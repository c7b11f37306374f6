"""`media-assets watch`."""

import gc
import os
import sys
import time
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.text import Text

from media_assets.cli import options
from media_assets.cli.output import plain, plain_lines
from media_assets.pipeline.loading import load_project

if TYPE_CHECKING:
    from media_assets.pipeline.summary import Summary


def describe(summary: "Summary") -> str:
    counts = [f"{getattr(summary, what):,} {what}" for what in ("added", "changed", "removed", "failed")]
    return plain(f"{time.strftime('%H:%M:%S')} {summary.name}: {', '.join(counts)}")


def watch(
    folder: Annotated[str | None, typer.Argument(help="The folder of the ready-made library.")] = None,
    file: options.PipelineFile = None,
    module: options.Module = None,
    store: options.StoreUrl = None,
    branch: options.BranchName = None,
) -> None:
    """Build, and then follow local folders as their files change. Ctrl-C stops it."""
    from media_assets.live.allocator import use_one_heap

    use_one_heap()

    from media_assets.live.builder import Listener
    from media_assets.live.watcher import Watcher

    environment, console = dict(os.environ), Console(stderr=True)
    os.environ.update({"MEDIA_ASSETS_SOURCE": folder} if folder else {})
    project = load_project(file, module, store)
    with console.status("Starting", refresh_per_second=2) as line:

        def built(summary: "Summary") -> None:
            text = describe(summary)
            line.update(Text(f"Watching. {text}")) if console.is_terminal else typer.echo(text)

        @lru_cache(maxsize=16)  # trouble that lasts is told once
        def trouble(message: str) -> None:
            console.print(Text(plain_lines(message)), soft_wrap=True)

        def progress(name: str, done: int, total: int) -> None:
            line.update(Text(f"{name}: {done:,} of {total:,}"))

        watcher = Watcher(project, project.open_store(branch), Listener(progress, built, trouble))
        trouble(f"Watching {', '.join(watcher.roots)}. Ctrl-C stops it.")
        line.update("Watching.")
        gc.set_threshold(2000)  # unlike a short command, it must not let garbage pile up
        watcher.run()
    typer.echo("The pipeline has changed, so it is loaded again.", err=True)
    os.execve(sys.executable, sys.orig_argv, environment)
