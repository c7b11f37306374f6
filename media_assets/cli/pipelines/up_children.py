"""Processes that run beside Dagster under `up`, and end with it however it ends."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress


def start(
    module: str, arguments: Iterable[object], settings: Mapping[str, str | None], descriptors: Collection[int] = ()
) -> None:
    subprocess.Popen(
        [sys.executable, "-P", "-m", module, *map(str, (os.getpid(), *arguments))],
        pass_fds=descriptors,
        env=os.environ | {name: value for name, value in settings.items() if value},
    )


def run(main: Callable[..., None]) -> None:
    """In the process that was started, with its arguments."""
    threading.Thread(target=_end_with, args=(int(sys.argv[1]),), daemon=True).start()
    with suppress(KeyboardInterrupt):
        main(*sys.argv[2:])


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)
