"""The explorer that `up` starts beside Dagster."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path


def start(port: int, file: Path | None, module: str | None, settings: Mapping[str, str | None]) -> str:
    """On that port or, if it is taken, on any. Returns its address."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError):
        listener = socket.create_server(("127.0.0.1", 0))
    with listener:
        arguments = map(str, (os.getpid(), listener.fileno(), file or "", module or ""))
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *arguments],
            pass_fds=[listener.fileno()],
            env=os.environ | {name: value for name, value in settings.items() if value},
        )
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


def _main(parent: str, descriptor: str, file: str, module: str) -> None:
    import media_assets as ma
    from media_assets.explorer.server.app import serve
    from media_assets.pipeline.loading import load_project

    threading.Thread(target=_end_with, args=(int(parent),), daemon=True).start()
    store = ma.Store()
    if file or module:  # it may name a store of its own
        with suppress(Exception):  # Dagster says what is wrong with it
            store = load_project(Path(file) if file else None, module or None).open_store()
    serve(store, socket.socket(fileno=int(descriptor)))


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _main(*sys.argv[1:])
