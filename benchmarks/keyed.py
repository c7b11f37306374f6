"""A keyed table through `map_rows` and `map_groups`: the first build, 100 changed rows, and the plan of each."""

import argparse
import statistics
import tempfile
import time

import polars as pl
from timing import seconds

import media_assets as ma

CHUNK, GROUP = 250_000, 100


@ma.map_rows("clips", keep=["speaker"])
def doubled(row):
    return {"y": 2 * row["x"]}


@ma.map_groups(doubled, by="speaker")
def sums(rows):
    return {"sum": rows["y"].sum()}


def write(store: ma.Store, ids: range, edition: int) -> None:
    rows = pl.select(id=pl.int_range(ids.start, ids.stop, ids.step))
    with store.table("clips").write(key="id") as out:
        out.write_dataframe(rows.with_columns(x=pl.col("id") + edition, speaker=pl.col("id") // GROUP))


def timed(store: ma.Store, node: object) -> tuple[float, float]:
    return seconds(lambda: ma.plan(node, store=store).dataframe()), seconds(lambda: ma.build(node, store=store))


def main(store: ma.Store, size: int) -> None:
    if not store.sets():
        for start in range(0, size, CHUNK):
            write(store, range(start, min(size, start + CHUNK)), 0)
    for node in (doubled, sums):
        print("{} at first: the plan {:.1f} s, the build {:.1f} s".format(node.name, *timed(store, node)), flush=True)
    times = []
    for number in range(5):
        write(store, range(number, size, size // 100), time.time_ns())
        times.append(timed(store, sums))
    plan, build = map(statistics.median, zip(*times, strict=True))
    print(f"100 changed among {size:,}: the plan {plan:.2f} s, the build {build:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--store", help="a folder in which to keep the sets for another run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(ma.Store(options.store or folder), options.rows)
