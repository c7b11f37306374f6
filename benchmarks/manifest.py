"""Times loading a manifest of small local files against just reading and hashing them.

python benchmarks/manifest.py [--rows 100000] [--work FOLDER]
"""

import argparse
import hashlib
import os
import random
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import media_assets as ma

FILE_BYTES = 4096
TARGET = 3


def make_corpus(folder: Path, rows: int) -> list[str]:
    generator, lines, files = random.Random(0), ["filename,id,constraint_id,label,weight,taken"], []
    for number in range(rows):
        file = folder / f"{number // 1000:03}" / f"{number:06}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"\xff\xd8\xff\xe0" + generator.randbytes(FILE_BYTES - 4))
        files.append(str(file))
        properties = (
            f"label {number % 20},{generator.uniform(1, 50):.2f},2024-{number % 12 + 1:02}-{number % 28 + 1:02}"
        )
        lines.append(f"{file.relative_to(folder)},{number},{number},{properties}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return files


def read_and_hash(files: list[str]) -> None:
    for file in files:
        with open(file, "rb") as stream:
            hashlib.sha256(stream.read()).hexdigest()


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def timed(label: str, work: Callable[[], object]) -> float:
    began, cpu = time.perf_counter(), cpu_seconds()
    result = work()
    seconds = time.perf_counter() - began
    print(f"{label:<20}{seconds:6.2f} s  ({cpu_seconds() - cpu:.2f} s of CPU)  {result or ''}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--work", help="where to put the files and the store for a while")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.work) as work:
        files = make_corpus(Path(work, "files"), arguments.rows)
        os.sync()
        read_and_hash(files)  # so that both find a warm cache
        source, store = ma.manifest_source("files", Path(work, "files", "manifest.csv")), ma.Store(Path(work, "store"))
        floor = timed("read and hash", lambda: read_and_hash(files))
        load = timed("load", lambda: source.load(store))
        progress: list[int] = []
        timed("unchanged reload", lambda: source.load(store, on_progress=lambda done, total: progress.append(done)))
        assert len(store.media_set("files")) == arguments.rows
        print(f"The reload read {max(progress, default=0)} files.")
        print(f"Ratio: {load / floor:.1f} (the target is at most {TARGET})", flush=True)


if __name__ == "__main__":
    main()
