"""Time each feature, and a pipeline of them all through each interface, on few and many items, locally and on S3."""

import argparse
import io
import os
import random
import runpy
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path

import dagster as dg
import s3fs
from timing import measure, print_table, program, s3_server, seconds

import media_assets as ma
from media_assets_tests.orchestration.browser import CHROMIUM, open_page
from media_assets_tests.orchestration.servers import serving

PIPELINE = Path(__file__).resolve().with_name("features.py")
FILE_BYTES, CHANGED = 1024, 100
EDGE = b"\1\2\3\4"  # random bytes at either end would sometimes look like a known format
COMMANDS = {
    "dagster": [program("dagster"), "asset", "materialize", "-f", PIPELINE, "--select", "*"],
    "media-assets": [program("media-assets"), "build", "-f", PIPELINE],
    "python": [sys.executable, "-c", "import features, media_assets; media_assets.build(features.defs)"],
}

STORE_COMMANDS = ["status", "ls folder", "cat folder 000/0000000.bin", "log folder", "diff folder", "verify", "gc"]


def write(numbers: range) -> dict[str, bytes]:
    files = {
        f"{number // 1000:03}/{number:07}.bin": EDGE + random.randbytes(FILE_BYTES - 2 * len(EDGE)) + EDGE
        for number in numbers
    }
    for path, data in files.items():
        Path("media", path).parent.mkdir(parents=True, exist_ok=True)
        Path("media", path).write_bytes(data)
    return files


def check(store: ma.Store, files: dict[str, bytes]) -> None:
    hashes = store.media_set("folder").dataframe()["path", "sha256"]
    right = (
        dict(store.table("map_rows").dataframe().rows()) == {path: data[-9] for path, data in files.items()}
        and dict(store.table("map_batches").dataframe().rows()) == {path: sum(data) for path, data in files.items()}
        and all(
            store.media_set(name).dataframe()["path", "sha256"].equals(hashes) for name in ("manifest", "incremental")
        )
        and sorted(store.table("virtual_table").dataframe()["filename"]) == sorted(files)
        and all(Path("exported", path).read_bytes() == data[::-1] for path, data in files.items())
    )
    if not right:
        raise SystemExit("Our result is wrong.")


def sensor_tick() -> tuple[float, int]:
    defs = runpy.run_path(str(PIPELINE))["defs"]
    with dg.DagsterInstance.get() as instance:
        context = dg.build_sensor_context(instance, definitions=defs, instance_ref=instance.get_ref())
        ticks, sensor = [], defs.resolve_sensor_def("keep_up_to_date")
        return seconds(lambda: ticks.append(sensor.evaluate_tick(context))), len(ticks[0].run_requests)


def asset_page() -> float:
    """Until the table of newest items shows, once the browser has the UI's own files."""
    webserver = serving("dagster-webserver", "-f", PIPELINE)
    with redirect_stdout(io.StringIO()), webserver as server, open_page(server.port) as page:

        def show(name: str) -> None:
            page.goto(f"/assets/{name}")
            page.get_by_role("cell", name=".bin").first.wait_for()

        show("folder")
        return seconds(partial(show, "map_media"))


def time_all(size: int, store: str) -> Iterator[tuple[str, float]]:
    Path("dagster.yaml").write_text("telemetry: {enabled: false}")
    settings = {"MEDIA_ASSETS_STORE": store, "DAGSTER_HOME": os.getcwd()}
    settings["PYTHONPATH"] = os.pathsep.join(map(str, PIPELINE.parents[:2]))
    os.environ.update(settings)
    files = write(range(size))
    Path("media", "manifest.csv").write_text("\n".join(["filename", *files]))
    os.sync()
    first = measure(COMMANDS["dagster"], Path.cwd(), settings)
    with dg.DagsterInstance.get() as instance:
        for step in sorted(instance.get_run_step_stats(instance.get_runs()[0].run_id), key=lambda step: step.step_key):
            yield f"first build: {step.step_key.removesuffix('_set')}", step.end_time - step.start_time
    yield "first build: whole command", first["wall_s"]
    for name, command in COMMANDS.items():
        yield f"no change: {name}", measure(command, Path.cwd(), settings)["wall_s"]
    idle, runs = min(sensor_tick() for _ in range(2))
    assert runs == 0
    yield "no change: sensor tick", idle
    for name, command in COMMANDS.items():
        files |= write(range(0, size, max(1, size // CHANGED)))
        if name == "dagster":
            noticing, runs = sensor_tick()
            assert runs == 1
            yield "changed: sensor tick", noticing
        yield f"changed: {name}", measure(command, Path.cwd(), settings)["wall_s"]
    for words in (["plan", "-f", PIPELINE], *map(str.split, STORE_COMMANDS)):
        yield f"media-assets {words[0]}", measure([program("media-assets"), *words], Path.cwd(), settings)["wall_s"]
    check(ma.Store(store), files)
    if CHROMIUM:
        yield "the asset's page", asset_page()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10, 20_000, 200_000])
    parser.add_argument("--stores", nargs="+", default=["local", "s3"], choices=["local", "s3"])
    options, table = parser.parse_args(), dict[str, dict[str, object]]()
    with s3_server():
        s3fs.S3FileSystem().mkdir("bench")
        for kind in options.stores:
            for size in options.sizes:
                with tempfile.TemporaryDirectory() as work, chdir(work):
                    for what, took in time_all(size, f"s3://bench/{size}" if kind == "s3" else f"{work}/store"):
                        print(kind, size, what, round(took, 2), file=sys.stderr, flush=True)
                        table.setdefault(what, {"seconds": what})[f"{kind} {size:,}"] = took
    print_table(list(table.values()))


if __name__ == "__main__":
    main()
