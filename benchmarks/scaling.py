"""What stays cheap as a store grows: small increments in large sets, after many commits, on S3, and doing nothing."""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from timing import measure, program, s3_server, seconds

import media_assets as ma

UPLOAD_CHUNK = 250_000
MAINTENANCE: dict[str, Callable[[ma.Store], object]] = {
    "gc": lambda store: store.gc(keep_days=0, grace_hours=0),
    "verify": ma.Store.verify,
    "purge": lambda store: store.purge("items", "00005/5555.txt"),
}


def two_steps() -> list[object]:
    @ma.map_media("items")
    def doubled(item: ma.Item) -> bytes:
        return item.read() * 2

    @ma.map_rows(doubled)
    def sizes(item: ma.Item) -> dict[str, int]:
        return {"size": item.size}

    return [sizes]


def put(store: ma.Store, numbers: range, edition: str = "") -> None:
    with store.media_set("items").write() as out:
        for number in numbers:
            out.put_media_item(f"{number}{edition}".encode(), f"{number // 1000:05}/{number}.txt")


def _increments(url: str, size: int, changed: int = 100) -> tuple[float, float]:
    """In a process of its own, so that nothing is cached and its memory is the increment's."""
    with tempfile.TemporaryDirectory() as scratch:  # Dagster's start-up is not the work
        put(ma.Store(scratch), range(1))
        ma.build(two_steps(), store=scratch)
    times, stride = [], size // changed
    for edition in range(5):
        put(ma.Store(url), range(edition % stride, size, stride), f"-{time.time()}")
        began = time.perf_counter()
        built = ma.build(two_steps(), store=url)
        times.append(time.perf_counter() - began)
        assert [summary.processed for summary in built.values()] == [changed, changed]
    return statistics.median(times), peak_mb()


def _fill(url: str, size: int) -> tuple[float, float, float]:
    """The first build's seconds, and the CPU seconds and memory of the process that commits."""
    for start in range(0, size, UPLOAD_CHUNK):
        put(ma.Store(url), range(start, min(size, start + UPLOAD_CHUNK)))
    cpu = time.process_time()
    return seconds(lambda: ma.build(two_steps(), store=url)), time.process_time() - cpu, peak_mb()


def _maintain(url: str, command: str) -> tuple[float, float]:
    return seconds(lambda: MAINTENANCE[command](ma.Store(url))), peak_mb()


def _build(url: str) -> tuple[float, float]:
    return seconds(lambda: ma.build(two_steps(), store=url)), peak_mb()


def peak_mb() -> float:
    """Linux's `getrusage` would count the peak of the process that started this one."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def apart(function: Callable[..., object], *arguments: object) -> object:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def large_sets(work: Path, options: argparse.Namespace) -> None:
    for size in sorted({100_000, options.items // 10, options.items}):
        store = work / str(size)
        print(f"{size:,} items through two steps")
        print(
            "  At first: {:.1f} s; the step's own process {:.1f} s of CPU, {:.0f} MB".format(
                *apart(_fill, str(store), size)
            )
        )
        print("  100 changed: {:.2f} s, {:.0f} MB".format(*apart(_increments, str(store), size)))
        print("  5,000 changed: {:.2f} s, {:.0f} MB".format(*apart(_increments, str(store), size, 5000)))
        entries, listings = sorted(store.glob("log/*.json")), megabytes(store / "segments")
        sizes = [entry.stat().st_size / 1e3 for entry in entries]
        print(f"  {len(sizes):,} commits, the largest of {max(sizes):.1f} kB, {sum(sizes):,.0f} kB in all")
        for command in MAINTENANCE:
            print("  {}: {:.1f} s, {:.0f} MB".format(command, *apart(_maintain, str(store), command)))
        print(f"  Listings and indexes: {listings:,.0f} MB before, {megabytes(store / 'segments'):,.0f} MB after")
        print(f"  The log after: {1e3 * megabytes(store / 'log'):,.0f} kB")
        print("  The first build after the purge: {:.1f} s, {:.0f} MB".format(*apart(_build, str(store))))
        print("  100 changed after: {:.2f} s, {:.0f} MB".format(*apart(_increments, str(store), size)))
        shutil.rmtree(store)


def requests_on_s3(work: Path, options: argparse.Namespace) -> None:
    import s3fs

    url, size = "s3://bench/store", 100_000
    with s3_server() as requests:
        s3fs.S3FileSystem().mkdir("bench")
        store = ma.Store(url)
        for what, action in {
            f"Uploading {size:,} items": lambda: put(store, range(size)),
            "Their first build, of two steps": lambda: ma.build(two_steps(), store=url),
            "A build with nothing to do": lambda: ma.build(two_steps(), store=url),
            "Uploading 100": lambda: put(store, range(0, size, size // 100), "changed"),
            "Their build": lambda: ma.build(two_steps(), store=url),
        }.items():
            requests()
            print(f"{what}: {seconds(action):.2f} s, {dict(requests())}")


def many_commits(work: Path, options: argparse.Namespace) -> None:
    for commits in (10, options.commits):
        url, each = str(work / f"commits-{commits}"), max(1, options.commits // commits)
        store = ma.Store(url)
        committing = seconds(lambda: [put(store, range(n * each, (n + 1) * each)) for n in range(commits)])  # noqa: B023
        ma.build(two_steps(), store=url)
        opening = statistics.median(seconds(lambda: len(ma.Store(url).media_set("items"))) for _ in range(21))  # noqa: B023
        took, _ = apart(_increments, url, commits * each)
        print(
            f"After {commits:,} commits of {1000 * committing / commits:.1f} ms: "
            f"opening {1000 * opening:.2f} ms, an increment {took:.2f} s"
        )


def small_items_on_s3(work: Path, options: argparse.Namespace) -> None:
    import s3fs

    files = {f"{number:06}.bin": os.urandom(4096) for number in range(options.objects)}

    def ours() -> None:
        with ma.Store("s3://bench/store").media_set("items").write() as out:
            for path, data in files.items():
                out.put_media_item(data, path)
        items = ma.Store("s3://bench/store").media_set("items")
        assert {path: items.get_media_item_by_path(path).read() for path in items.dataframe()["path"]} == files

    def one_request_each() -> None:
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(lambda path: fs.pipe_file(f"bench/plain/{path}", files[path]), files))
            read = pool.map(lambda path: fs.cat_file(f"bench/plain/{path}", max_concurrency=1), files)
            assert list(read) == list(files.values())

    with s3_server():
        fs = s3fs.S3FileSystem(use_listings_cache=False, config_kwargs={"max_pool_connections": 32})
        fs.mkdir("bench")
        packed, plain = seconds(ours), seconds(one_request_each)
    print(
        f"{len(files):,} items to S3 and back: {packed:.2f} s, "
        f"against {plain:.1f} s at one request each ({plain / packed:.0f}x)"
    )


EMPTY = """
import dagster as dg
assets = [dg.asset(name=f"a{n}", deps=[f"a{(n - 1) // 2}"] if n else [])(lambda: None) for n in range(COUNT)]
defs = dg.Definitions(assets, executor=dg.in_process_executor)
"""
CHECKED = EMPTY.replace(
    ")(lambda: None)",
    ', check_specs=[dg.AssetCheckSpec("c", asset=f"a{n}")])'
    "(lambda: dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=True)]))",
)
OURS = """
import media_assets as ma
nodes = [ma.folder_source("a0", "media")]
for n in range(1, COUNT):
    nodes.append(ma.map_media(nodes[(n - 1) // 2], name=f"a{n}")(lambda item: item.read()))
defs = ma.to_definitions(nodes)
"""


def nothing_to_do(work: Path, options: argparse.Namespace) -> None:
    (work / "media").mkdir()
    (work / "dagster.yaml").write_text("telemetry: {enabled: false}")
    for number in range(10):
        (work / "media" / f"{number}.txt").write_text(str(number))
    for count in (5, 200):
        files = {"empty.py": EMPTY, "checked.py": CHECKED, "ours.py": OURS}
        for file, source in files.items():
            (work / file).write_text(source.replace("COUNT", str(count)))
        direct = [measure([program("media-assets"), "build", "-f", "ours.py"], work, {}) for _ in range(2)][1]["wall_s"]
        command = [program("dagster"), "asset", "materialize", "--select", "*", "-f"]
        rounds = [[measure([*command, file], work, {})["wall_s"] for file in files] for _ in range(3)]
        times = list(map(statistics.median, zip(*rounds, strict=True)))
        print(
            f"Nothing to do in {count} assets: {times[2]:.2f} s, against {times[0]:.2f} s for empty ones "
            f"and {times[1]:.2f} s for empty ones with a check each; "
            f"media-assets build: {direct:.2f} s"
        )


CASES = {case.__name__: case for case in (nothing_to_do, many_commits, small_items_on_s3, requests_on_s3, large_sets)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--items", type=int, default=10_000_000)
    parser.add_argument("--commits", type=int, default=10_000)
    parser.add_argument("--objects", type=int, default=20_000)
    arguments = parser.parse_args()
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            CASES[name](Path(folder), arguments)
