"""What an increment costs when `dagster asset materialize --select '*'` drains a backlog on a fresh instance.

Run it with `python benchmarks/increments.py`. The overhead is the time between two calls of the function: the
commit, Dagster's partition event and finding the next batch. The function itself only lists and copies its batch.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import media_assets as ma

ITEMS, BATCH_LIMIT, TARGET_MS = 40_000, 500, 50


def note_clocks() -> None:
    with open("calls.jsonl", "a") as calls:
        print(json.dumps({"wall": time.perf_counter(), "cpu": time.process_time()}), file=calls)


@ma.incremental()
@ma.transform(src=ma.MediaSetInput("backlog", batch_limit=BATCH_LIMIT), out=ma.MediaSetOutput("copies"))
def copy(src, out):
    note_clocks()
    for rid, path in src.dataframe().select("media_item_rid", "path").iter_rows():
        out.fast_copy_media_item(src, rid, path)
    note_clocks()


defs = ma.to_definitions(copy)


def drain(folder: Path) -> list[dict[str, float]]:
    """The clocks at the start and at the end of each call."""
    store = ma.Store(folder / "store", "main")
    with store.media_set("backlog").write() as out:
        for number in range(ITEMS):
            out.put_media_item(b"item %d" % number, f"{number:06}.txt")
    (folder / "dagster.yaml").write_text("telemetry:\n  enabled: false\n")
    settings = {"MEDIA_ASSETS_STORE": store.url, "MEDIA_ASSETS_BRANCH": "main", "DAGSTER_HOME": str(folder)}
    dagster = Path(sys.executable).with_name("dagster")
    done = subprocess.run(
        [dagster, "asset", "materialize", "-f", Path(__file__).resolve(), "--select", "*"],
        cwd=folder,
        env=os.environ | settings | {"DAGSTER_DISABLE_TELEMETRY": "1"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    copies = store.media_set("copies")
    if (copies.dataframe(deduplicate_by_path=False).height, copies.version) != (ITEMS, ITEMS // BATCH_LIMIT):
        sys.exit(f"The backlog was not drained once: {len(copies):,} items in {copies.version} commits.")
    return [json.loads(line) for line in (folder / "calls.jsonl").read_text().splitlines()]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        calls = drain(Path(folder))
    print(
        f"{ITEMS:,} items in {len(calls) // 2} increments of {BATCH_LIMIT}; the target is {TARGET_MS} ms an increment"
    )
    for clock in ("cpu", "wall"):
        gaps = [1000 * (after[clock] - before[clock]) for before, after in itertools.pairwise(calls)]
        inside, between = statistics.mean(gaps[::2]), statistics.mean(gaps[1::2])
        print(f"{clock:>4}: {between:.1f} ms of overhead an increment, and {inside:.1f} ms to list and copy its items")


if __name__ == "__main__":
    main()
