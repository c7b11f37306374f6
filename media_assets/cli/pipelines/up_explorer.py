"""The explorer that `up` starts beside Dagster."""

import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from media_assets.cli.pipelines import up_children


def start(port: int, file: Path | None, module: str | None, settings: Mapping[str, str | None]) -> str:
    """On that port or, if it is taken, on any. Returns its address."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError):
        listener = socket.create_server(("127.0.0.1", 0))
    with listener:
        up_children.start(__name__, [listener.fileno(), file or "", module or ""], settings, [listener.fileno()])
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


def _main(descriptor: str, file: str, module: str) -> None:
    import media_assets as ma
    from media_assets.explorer.server.app import serve
    from media_assets.pipeline.loading import load_project

    store = ma.Store()
    if file or module:  # it may name a store of its own
        with suppress(Exception):  # Dagster says what is wrong with it
            store = load_project(Path(file) if file else None, module or None).open_store()
    serve(store, socket.socket(fileno=int(descriptor)))


if __name__ == "__main__":
    up_children.run(_main)
