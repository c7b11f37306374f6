"""The watcher that `up` starts beside Dagster. The sensor builds what it leaves, and everything once it has gone."""

import os
import socket
import sys
import time
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from media_assets.cli.output import plain_lines
from media_assets.cli.pipelines import up_children
from media_assets.cli.pipelines.watch import describe
from media_assets.pipeline.loading import load_project

_LOAD_AGAIN_S = 300
_EDITED = "The pipeline has been edited, so its folders are not followed live until you reload the code location."


def start(port: int, file: Path | None, module: str | None, settings: Mapping[str, str | None]) -> None:
    up_children.start(__name__, [time.time(), port, file or "", module or ""], settings)


def _main(began: str, port: str, file: str, module: str) -> None:
    _wait_for_dagster(int(port))

    from media_assets.live.allocator import use_one_heap

    use_one_heap()

    import dotenv

    from media_assets.live.builder import Listener, is_local_folder
    from media_assets.live.watcher import ROUND_S, Watcher
    from media_assets.orchestration.automation.status import SensorStatus

    environment = dict(os.environ)
    dotenv.load_dotenv(".env", override=True)  # as Dagster does
    sensor, trouble = SensorStatus(float(began)), lru_cache(maxsize=16)(_say)
    try:
        project = load_project(Path(file) if file else None, module or None)
        if not any(map(is_local_folder, project.graph.nodes)):
            return
        listener = Listener(lambda *_: None, lambda summary: _say(describe(summary)), trouble)
        watcher = Watcher(project, project.open_store(), listener, sensor.is_on_for(project, lambda: trouble(_EDITED)))
        _say(f"Watching {', '.join(watcher.roots)}.")
        watcher.run()
    except Exception as error:
        _say(f"Folders are not followed live for now, so the sensor builds everything: {error!r}")
        code, until = sensor.code(), time.monotonic() + _LOAD_AGAIN_S
        while sensor.code() == code and time.monotonic() < until:
            time.sleep(ROUND_S)
    os.execve(sys.executable, sys.orig_argv, environment)


def _wait_for_dagster(port: int) -> None:
    """By then it has made its databases, which two processes must not do at once."""
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.5)


def _say(message: str) -> None:
    print(plain_lines(message), file=sys.stderr, flush=True)


if __name__ == "__main__":
    up_children.run(_main)
