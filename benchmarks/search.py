"""The exact top 10 of many vectors: `table.search` beside LanceDB without an index.

python benchmarks/search.py [--rows 1000000] [--folder KEEP_THE_DATA_HERE]

Each searches five times in a process of its own. A thousandth of our table's rows have been written twice.
"""

import argparse
import resource
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from timing import print_table, seconds

import media_assets as ma

WIDTH, COMMIT_ROWS = 384, 50_000
QUERY = np.random.default_rng(1).standard_normal(WIDTH, np.float32)


def make(folder, count):
    import lancedb

    table, chance = ma.Store(folder / "store").table("vectors"), np.random.default_rng(0)
    theirs = lancedb.connect(folder / "lance")
    for start in range(0, count, COMMIT_ROWS):
        vectors = chance.standard_normal((COMMIT_ROWS, WIDTH), np.float32)
        rows = pl.DataFrame({"id": np.arange(start, start + COMMIT_ROWS), "vector": vectors})
        with table.write(key="id") as out:
            out.write_dataframe(rows)
        theirs.open_table("vectors").add(rows.to_arrow()) if start else theirs.create_table("vectors", rows.to_arrow())
    with table.write() as out:
        out.write_dataframe(rows.head(count // 1000))


def ours(folder):
    table = ma.Store(folder / "store").table("vectors")
    return timed("table.search", lambda: table.search(QUERY)["id"].to_list())


def lance(folder):
    import lancedb

    table = lancedb.connect(folder / "lance").open_table("vectors")
    return timed("LanceDB", lambda: table.search(QUERY).distance_type("cosine").limit(10).to_arrow()["id"].to_pylist())


def timed(name, search):
    found, median = search(), statistics.median(seconds(search) for _ in range(5))
    return found, {"": name, "seconds": median, "MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as apart,
    ):
        folder = options.folder or Path(scratch)
        if not (folder / "store").exists():
            apart.submit(make, folder, options.rows).result()
        (mine, first), (theirs, second) = (apart.submit(each, folder).result() for each in (ours, lance))
    assert mine == theirs
    print_table([first, second])
