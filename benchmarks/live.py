"""Seconds from dropping photos into a watched folder until their thumbnails are there, and the watcher's idle load."""

import argparse
import io
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from compare import HERE, WORK
from PIL import Image
from timing import print_table, program

import media_assets as ma
from media_assets.nodes.watched import is_watched
from media_assets_tests.support import free_port

TOOLS = ("watch", "up", "cocoindex")
PIPELINE = """
import media_assets as ma

@ma.map_media(ma.folder_source("photos", "photos"), accepts="image/*")
def thumbnails(item):
    return ma.images.thumbnail(item, 256)

defs = ma.to_definitions(ma.folder_export("site", thumbnails, "public"))
"""
_DROPS, _A_FOLDER, _DIFFERENT = 9, 1000, 5000


def photo(size: tuple[int, int]) -> bytes:
    small, data = Image.frombytes("RGB", (16, 12), os.urandom(16 * 12 * 3)), io.BytesIO()
    small.resize(size, Image.Resampling.BICUBIC).save(data, "JPEG")
    return data.getvalue()


def fill(folder: Path, count: int) -> None:
    """Only their number matters, so they are small, and beyond 5,000 they repeat."""
    photos = [photo((64, 48)) for _ in range(min(count, _DIFFERENT))]
    for number in range(count):
        if number % _A_FOLDER == 0:
            (inner := folder / str(number // _A_FOLDER)).mkdir(parents=True)
        (inner / f"{number}.jpg").write_bytes(photos[number % _DIFFERENT])


def wait(condition: Callable[[], object], process: psutil.Popen, step_s: float) -> None:
    while not condition():
        if process.poll() is not None:
            raise SystemExit(f"{process.args} has stopped.")
        time.sleep(step_s)


@contextmanager
def started(command: Sequence[object], work: Path) -> Iterator[psutil.Popen]:
    own = {name: value for name, value in os.environ.items() if not name.startswith(("DAGSTER_", "MEDIA_ASSETS_"))}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    environment = own | {"MEDIA_ASSETS_STORE": str(work / "store"), "DAGSTER_DISABLE_TELEMETRY": "1"}
    with psutil.Popen(list(map(str, command)), cwd=work, env=environment, start_new_session=True, **quiet) as process:
        try:
            yield process
        finally:
            for ending in signal.SIGINT, signal.SIGKILL:
                with suppress(ProcessLookupError, psutil.TimeoutExpired):
                    os.killpg(process.pid, ending)
                    process.wait(20)


def measure(tool: str, work: Path, options: argparse.Namespace) -> dict[str, object]:
    def drop(names: list[str], photos: list[bytes]) -> float:
        began = time.monotonic()
        for name, data in zip(names, photos, strict=True):
            (work / "photos" / name).write_bytes(data)
        for name in names:
            wait((out / name).exists, process, 0.002)
        return time.monotonic() - began

    def one(name: str) -> float:
        time.sleep(1)
        return drop([f"{tool}-{name}.jpg"], [photo((1600, 1200))])

    out, files = work / ("peer" if tool == "cocoindex" else "public"), sum(1 for _ in work.glob("photos/**/*.jpg"))
    command = {
        "watch": [program("media-assets"), "watch", "-f", "pipeline.py"],
        "up": [program("media-assets"), "up", "-f", "pipeline.py", "--port", free_port()],
        "cocoindex": [cocoindex(options), options.scripts / "live_cocoindex.py", work / "photos", out],
    }[tool]
    with started(command, work) as process:
        if tool == "up":
            wait(lambda: is_watched(ma.Store(work / "store").head(), "site"), process, 0.5)
        wait(lambda: out.exists() and sum(1 for _ in out.rglob("*.jpg")) >= files, process, 1 + files / 50_000)
        one("first")
        times = [one(str(number)) for number in range(_DROPS)]
        time.sleep(5)
        # Under `up`, Dagster's own processes are left out.
        watcher = next((each for each in process.children() if "up_watcher" in " ".join(each.cmdline())), process)
        idle = watcher.cpu_percent(options.idle)
        photos = [photo((1600, 1200)) for _ in range(options.burst)]
        burst_s = drop([f"{tool}-many-{number}.jpg" for number in range(options.burst)], photos)
    for file in (work / "photos").glob("*.jpg"):
        file.unlink()
    return {
        "tool": tool,
        "among": files,
        f"one photo, median of {_DROPS} (s)": statistics.median(times),
        "slowest (s)": max(times),
        "idle (% of a core)": idle,
        f"{options.burst:,} at once (s)": burst_s,
    }


def cocoindex(options: argparse.Namespace) -> Path:
    python: Path = options.work / "venvs" / "cocoindex" / "bin" / "python"
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", nargs="*", default=TOOLS, help=", ".join(TOOLS))
    parser.add_argument("--files", type=int, default=5_000, help="in the folder beforehand, such as 1000000")
    parser.add_argument("--burst", type=int, default=2_000)
    parser.add_argument("--idle", type=float, default=35, help="seconds; a large folder is scanned less often")
    parser.add_argument("--scripts", type=lambda text: Path(text).resolve(), default=HERE / "peers")
    parser.add_argument("--work", type=Path, default=WORK, help="where compare.py has installed the peers")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        fill((work := Path(folder)) / "photos", options.files)
        (work / "pipeline.py").write_text(PIPELINE)
        for tool in options.tools:
            if tool == "cocoindex" and not cocoindex(options).exists():
                print(f"CocoIndex is not in {options.work}. compare.py installs it.", file=sys.stderr)
                continue
            if tool != "cocoindex":
                build = [program("media-assets"), "build", "-f", "pipeline.py", "--confirm-delete", "photos"]
                with started(build, work) as process:
                    process.wait()
            os.sync()
            rows.append(measure(tool, work, options))
            print(rows[-1], file=sys.stderr, flush=True)
    print_table(rows)


if __name__ == "__main__":
    main()
