"""What the benchmarks share: measuring a command or a call, an S3 server, and printing."""

import os
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl
import psutil

from media_assets_tests.support import free_port, mock_s3

_UNITS = {"ms": 0.001, "s": 1, "m": 60}


def program(name: str) -> Path:
    return Path(sys.executable).with_name(name)


def measure(command: Sequence[object], folder: Path, environment: Mapping[str, object]) -> dict[str, Any]:
    """The seconds of a command and of its Dagster steps, its processes' joint peak of memory, and their disk reads."""
    settings = {name: str(value) for name, value in environment.items()} | {"DAGSTER_DISABLE_TELEMETRY": "1"}
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("DAGSTER_", "MEDIA_ASSETS_"))
    }
    done, peak, read_before = threading.Event(), 0, read_from_disk()

    def watch_memory(root: psutil.Process) -> None:
        nonlocal peak
        while not done.wait(0.25):
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (root, *root.children(recursive=True))))

    with tempfile.TemporaryFile("w+", errors="replace") as log:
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
    work = sum(map(_seconds_in, steps)) if steps else float("nan")
    # Dagster's capture of the log can lose a run's last step. Its total is longer, as it includes the resources.
    if len(steps) < output.count("Started execution of step"):
        work = _seconds_in(re.findall(r"Finished steps in process .* in (\S+)$", output, re.MULTILINE)[0])
    return {"wall_s": wall, "work_s": work, "rss_mb": peak / 2**20, "disk_mb": read_from_disk() - read_before}


def read_from_disk() -> float:
    """Megabytes, by this process and its children that have ended."""
    return sum(resource.getrusage(who).ru_inblock for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)) / 2048


def _seconds_in(duration: str) -> float:
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(r"([\d.]+)(ms|s|m)", duration))


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


@contextmanager
def s3_server() -> Iterator[Callable[[], Counter[str]]]:
    """Gives a function that counts, by method, the requests since it was last called."""
    import s3fs

    s3fs.S3FileSystem.clear_instance_cache()  # its clients point at the last server
    port = free_port()
    keys = {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing", "AWS_EC2_METADATA_DISABLED": "true"}
    os.environ.update(keys, AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}")
    with tempfile.NamedTemporaryFile("a") as log, open(log.name) as lines, mock_s3(port, log):
        yield lambda: Counter(re.findall(r"(GET|HEAD|PUT|POST|DELETE) /", lines.read()))


def print_table(rows: pl.DataFrame | list[dict[str, object]]) -> None:
    shown = {"tbl_rows": -1, "tbl_cols": -1, "tbl_width_chars": 200, "fmt_str_lengths": 60, "float_precision": 2}
    with pl.Config(tbl_formatting="MARKDOWN", tbl_hide_column_data_types=True, tbl_hide_dataframe_shape=True, **shown):
        print(pl.DataFrame(rows))
