"""Running a command and measuring it."""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_UNITS = {"ms": 0.001, "s": 1, "m": 60}


def program(name: str) -> Path:
    return Path(sys.executable).with_name(name)


def measure(command: Sequence[object], folder: Path, environment: Mapping[str, object]) -> dict[str, float]:
    """The whole command's seconds, its Dagster steps' seconds, and the peak memory of all its processes together."""
    settings = {name: str(value) for name, value in environment.items()} | {"DAGSTER_DISABLE_TELEMETRY": "1"}
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("DAGSTER_", "MEDIA_ASSETS_"))
    }
    done, peak = threading.Event(), 0

    def watch_memory(root: psutil.Process) -> None:
        nonlocal peak
        while not done.wait(0.25):
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (root, *root.children(recursive=True))))

    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        with subprocess.Popen(
            list(map(str, command)), cwd=folder, env=inherited | settings, stdout=log, stderr=log
        ) as process:
            threading.Thread(target=watch_memory, args=(psutil.Process(process.pid),), daemon=True).start()
        wall = time.perf_counter() - began
        done.set()
        log.seek(0)
        output = log.read()
    if process.returncode:
        raise SystemExit(output)
    steps = re.findall(r'Finished execution of step "\w+" in (\S+)\.$', output, re.MULTILINE)
    work = sum(float(number) * _UNITS[unit] for step in steps for number, unit in re.findall(r"([\d.]+)(ms|s|m)", step))
    complete = steps and len(steps) == output.count("Started execution of step") and "RUN_SUCCESS" in output
    return {"wall_s": wall, "work_s": work if complete else float("nan"), "rss_mb": peak / 2**20}
