"""The least each workload can cost in Python on this machine: no catalogue, no history, no fsync."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import common
from common import CORES, EDGE, QUALITY, Job
from PIL import Image


def digest(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.sha256(file.read()).hexdigest()


def pillow(path: str) -> bytes:
    return common.thumbnail(Path(path).read_bytes())


def draft(path: str) -> bytes:
    image = Image.open(path)
    image.draft("RGB", (EDGE, EDGE * image.height // image.width))
    image.thumbnail((EDGE, EDGE))
    return common.jpeg(image)


def vips(path: str) -> bytes:
    return bytes(sys.modules["pyvips"].Image.thumbnail(path, EDGE).jpegsave_buffer(Q=QUALITY, keep="none"))


def save(make: Callable[[str], bytes], folder: Path, path: str) -> None:
    (folder / os.path.basename(path)).write_bytes(make(path))


def each(function: Callable[[str], object], paths: list[str]) -> list[object]:
    return [function(path) for path in paths]


def start(job: Job) -> None:
    if job.workload == "thumbs_vips":
        os.environ["VIPS_CONCURRENCY"] = "1"
        import pyvips

        pyvips.cache_set_max(0)


def run(job: Job) -> None:
    paths = [path for path, _, _ in common.scan(job.corpus)]
    if job.workload == "scan":
        return
    functions: dict[str, Callable[[str], object]] = {
        "ingest": digest,
        "trivial": common.trivial,
        "thumbs_udf": partial(save, pillow, job.state),
        "thumbs_draft": partial(save, draft, job.state),
        "thumbs_vips": partial(save, vips, job.state),
    }
    work = partial(each, functions[job.workload])
    if job.variant == "serial":
        work(paths)
        return
    threads = job.variant == "threads"
    with ThreadPoolExecutor(CORES) if threads else ProcessPoolExecutor(CORES, get_context("fork")) as pool:
        list(pool.map(work, [paths[i::CORES] for i in range(CORES)]))


if __name__ == "__main__":
    common.main(
        run,
        start=start,
        workloads=("setup", "scan", "ingest", "trivial", "thumbs_udf", "thumbs_draft", "thumbs_vips"),
        variants=("processes", "threads", "serial"),
    )
