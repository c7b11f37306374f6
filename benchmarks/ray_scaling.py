"""A function that waits, on a Ray head and two nodes on this machine: 4 times the workers against the rate.

media_assets_tests/compute/isolated.sh python benchmarks/ray_scaling.py [--workers 2] [--items 320] [--wait 0.25]

Each worker has the same number of items in both runs. A rate is of the whole `ma.build`, so it includes starting the
actors, reading and writing S3 (moto) and the commits. Connecting to Ray is left out of both.
"""

import argparse
import os
import sys
import time

import s3fs
from timing import s3_server

import media_assets as ma
from media_assets_tests.compute.ray_cluster import RayCluster
from media_assets_tests.support import contents, upload

FACTOR, TARGET = 4, 3.5


def rate(name: str, workers: int, items_each: int, wait_s: float) -> float:
    store, texts = ma.Store(f"s3://scaling/{name}"), {f"{n:07}": str(n) for n in range(workers * items_each)}
    upload(store, "texts", texts)

    @ma.map_media("texts", workers=workers)
    def out(item: ma.Item) -> str:
        began = time.time()
        time.sleep(wait_s)
        return f"{item.read().decode()} {os.getpid()} {began}"

    began = time.time()
    ma.build(out, store=store)
    seconds, made = time.time() - began, {path: text.split() for path, text in contents(store, "out").items()}
    if {path: text for path, (text, _, _) in made.items()} != texts:
        raise SystemExit("The output is wrong.")
    calls = sorted((float(moment) - began, pid) for _, pid, moment in made.values())
    all_began = max({pid: moment for moment, pid in reversed(calls)}.values())
    print(
        f"{name:8} {workers:2} workers, {len(texts):6,} items: {seconds:5.1f} s, {len(texts) / seconds:7.2f} a second. "
        f"First call at {calls[0][0]:.1f} s, all workers by {all_began:.1f} s, last call at {calls[-1][0]:.1f} s."
    )
    return len(texts) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2, help="in the smaller run")
    parser.add_argument("--items", type=int, default=320, help="for each worker")
    parser.add_argument("--wait", type=float, default=0.25, help="seconds for each item")
    given = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("MEDIA_ASSETS_", "AWS_", "DAGSTER_"))]:
        del os.environ[name]
    os.environ.update(AWS_DEFAULT_REGION="us-east-1", DAGSTER_DISABLE_TELEMETRY="1")
    node = {"num_cpus": given.workers * FACTOR // 2}
    with s3_server(), RayCluster(node, node) as cluster:
        s3fs.S3FileSystem().mkdir("scaling")
        os.environ["MEDIA_ASSETS_RAY_ADDRESS"] = cluster.address
        rate("warm-up", 1, 1, 0)
        few = rate("few", given.workers, given.items, given.wait)
        many = rate("many", FACTOR * given.workers, given.items, given.wait)
    print(f"{FACTOR} times the workers gave {many / few:.2f} times the rate. The target is {TARGET}.")
    sys.exit(many / few < TARGET)


if __name__ == "__main__":
    main()
