"""Decode, a real model, write: photos to ResNet-18 vectors and PDFs to MiniLM vectors, beside Daft and Ray Data.

python benchmarks/models.py [--photos 480] [--pdfs 40] [--only ours daft ray] [--workloads photos pdfs]

It needs examples/requirements.txt, `daft` and `ray[data]`. Each runs as a whole command, on a few files and then on
all. The work is the difference, so it leaves out imports, start-up and loading the model. The cores' limit is the CPU
time of our stages in a plain loop on one thread, divided by the cores.
"""

import argparse
import os
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from PIL import Image
from timing import measure, print_table

from media_assets.media.samples.files import _pdf

FEW = {"photos": 4, "pdfs": 1}
WORDS = "the a of river stone market winter engine letter garden quickly under seven people carry between old light"
QUIET = {
    "DO_NOT_TRACK": "true",
    "DAFT_ANALYTICS_ENABLED": 0,
    "RAY_USAGE_STATS_ENABLED": 0,
    "HF_HUB_DISABLE_TELEMETRY": 1,
}


def make(workload, folder, count):
    """No two are alike, since we would reuse a result."""
    folder.mkdir()
    chance = np.random.default_rng(0)
    grain = chance.integers(0, 12, (1200, 1600, 3), np.uint8)
    for number in range(count):
        if workload == "photos":
            shapes = Image.fromarray(chance.integers(0, 240, (12, 16, 3), np.uint8)).resize(
                (1600, 1200), Image.BILINEAR
            )
            Image.fromarray(shapes + grain).save(folder / f"{number}.jpg", quality=90)
            continue
        lengths = chance.integers(5, 24, 4)
        pages = [[" ".join(chance.choice(WORDS.split(), 14)).capitalize() + "." for _ in range(n)] for n in lengths]
        (folder / f"{number}.pdf").write_bytes(_pdf(pages).replace(b"/F 16 Tf 26 TL", b"/F 06 Tf 12 TL"))


@contextmanager
def cpu_seconds():
    """Of each process that is started meanwhile. It is sampled, because Ray does not wait for its workers."""
    used, done = {}, threading.Event()

    def sample():
        while not done.wait(0.2):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    used[process.pid] = sum(process.cpu_times()[:2])

    (sampler := threading.Thread(target=sample)).start()
    try:
        yield used
    finally:
        done.set()
        sampler.join()


def run(system, workload, files):
    with tempfile.TemporaryDirectory() as folder:
        script = Path(__file__).with_name("model_pipelines.py").resolve()
        settings = QUIET | ({"OMP_NUM_THREADS": 1} if system == "loop" else {})
        with cpu_seconds() as used:
            figures = measure([sys.executable, script, system, workload, files], Path(folder), settings)
        figures["cpu_s"] = sum(used.values())
        if system == "loop":
            return float(Path(folder, "seconds").read_text())
        vectors = np.array(pl.read_parquet(f"{folder}/out/*.parquet")["vector"].to_list())
        return figures, len(vectors), (mean := vectors.mean(0)) / np.linalg.norm(mean)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--photos", type=int, default=480)
    parser.add_argument("--pdfs", type=int, default=40)
    parser.add_argument("--only", nargs="+", default=["loop", "ours", "daft", "ray"])
    parser.add_argument("--workloads", nargs="+", default=list(FEW))
    parser.add_argument("--folder", type=Path, help="Keep the files here.")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for workload in options.workloads:
            count, reference = getattr(options, workload), None
            few, many = (Path(options.folder or scratch, f"{workload}-{n}").resolve() for n in (FEW[workload], count))
            for folder, n in ((few, FEW[workload]), (many, count)):
                if not folder.exists():
                    make(workload, folder, n)
            for system in options.only:
                if system == "loop":
                    limit = run(system, workload, many) * (count - FEW[workload]) / os.cpu_count()
                    rows.append({"workload": workload, "system": "the cores' limit", "work_s": limit})
                    continue
                run(system, workload, few)  # the first run downloads the model and reads the libraries from disk
                start_up, (whole, vectors, mean) = run(system, workload, few)[0], run(system, workload, many)
                reference = reference or (vectors, mean)
                assert vectors == reference[0] and mean @ reference[1] > 0.98, "the results differ"
                work_s, cpu_s = (whole[name] - start_up[name] for name in ("wall_s", "cpu_s"))
                figures = {
                    "work_s": work_s,
                    "its cpu_s": cpu_s,
                    "whole_s": whole["wall_s"],
                    "all cpu_s": whole["cpu_s"],
                }
                rows.append({"workload": workload, "system": system, **figures, "MB": whole["rss_mb"], "n": vectors})
                print(rows[-1], file=sys.stderr)
    print_table(rows)
