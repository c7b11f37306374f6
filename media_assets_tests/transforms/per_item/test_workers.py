"""How functions reach worker processes, and run there."""

import asyncio
import contextlib
import os
import threading
import time
from collections import Counter

import pytest

import media_assets as ma
from media_assets_tests.support import command, contents, upload, wait_until

TEXTS = {f"{number:02}": str(number) for number in range(12)}


@pytest.fixture(autouse=True)
def _texts(store):
    upload(store, "texts", TEXTS)


def test_items_run_on_all_cores_at_once_with_one_setup_each(store, calls, cores):
    expected = min(cores, len(TEXTS))

    def load():
        calls.note(os.getpid())
        return os.getpid()

    @ma.map_rows("texts", setup=load)
    def where(item, pid):
        wait_until(lambda: len(calls.peek()) == expected)
        return {"pid": pid}

    ma.build(where)
    assert sorted(store.table("where").dataframe()["pid"].unique()) == calls.take()
    assert os.getpid() not in store.table("where").dataframe()["pid"]


def test_async_functions_overlap_and_share_async_state(store):
    async def connect():
        return asyncio.Barrier(len(TEXTS))

    @ma.map_media("texts", setup=connect, workers=1, timeout=30)
    async def out(item, everyone):
        await everyone.wait()
        yield ma.File(item.read(), path=item.path)

    ma.build(out)
    assert contents(store, "out") == TEXTS


def test_among_async_calls_only_the_one_that_crashes_hangs_or_blocks_fails(store):
    @ma.map_media("texts", timeout=1.5, workers=1)
    async def out(item):
        await asyncio.sleep(600 if item.path == "01" else 0.01)
        if item.path == "05":
            os._exit(1)
        if item.path == "09":
            time.sleep(600)
        return item.read()

    ma.build(out)
    assert store.media_set("out").failures()["path"].to_list() == ["01", "05", "09"]


def test_a_crash_deep_in_a_run_of_quick_calls_costs_its_item_and_no_slow_call(store, calls):
    texts = {f"{number:05}": f"text {number}" for number in range(9000)}
    upload(store, "many", texts)

    @ma.map_media("many", workers=1)
    def out(item):
        calls.note(item.path)
        if item.path == "08000":
            time.sleep(0.01)
        if item.path == "08003":
            os._exit(1)
        return item.read().upper()

    ma.build(out)
    assert store.media_set("out").failures()["path"].to_list() == ["08003"]
    assert contents(store, "out") == {path: text.upper() for path, text in texts.items() if path != "08003"}
    assert {path for path, count in Counter(calls.take()).items() if count > 1} <= {"08001", "08002"}


@pytest.mark.parametrize("kind", ["plain", "async", "batches"])
def test_a_fault_on_the_gpu_costs_only_its_item_though_it_breaks_the_whole_process(store, calls, kind):
    def load():
        calls.note("load")
        return {"is_broken": False}

    def run(paths, gpu):
        gpu["is_broken"] |= "05" in paths
        if gpu["is_broken"]:
            raise RuntimeError("CUDA error: device-side assert triggered\nFor debugging consider passing ...")
        return paths

    def plain(item, gpu):
        return {"name": run([item.path], gpu)[0]}

    async def waiting(item, gpu):
        await asyncio.sleep(0.01)
        return plain(item, gpu)

    def batched(batch, gpu):
        return {"name": run(batch["name"], gpu)}

    options = {"name": "out", "setup": load, "workers": 1}
    if kind == "batches":
        node = ma.map_batches(
            source="texts", preprocess=lambda item: {"name": item.path}, batchprocess=batched, **options
        )
    else:
        node = ma.map_rows("texts", **options)(plain if kind == "plain" else waiting)
    ma.build(node)

    assert store.table("out").dataframe()["name"].to_list() == [path for path in TEXTS if path != "05"]
    ((path, cause, error),) = store.table("out").failures()["path", "cause", "error"].rows()
    assert (path, cause) == ("05", "crash") and error.endswith("CUDA error: device-side assert triggered.")
    calls.take()
    assert not ma.build(node) and not calls.take()


def test_a_server_whose_gpu_has_failed_is_passing_trouble(store):
    @ma.map_rows("texts", retries=0)
    def out(item):
        if item.path == "05":
            raise ConnectionError("The server said: CUDA error: unspecified launch failure")
        return {"n": 1}

    with contextlib.suppress(ma.BuildError):
        ma.build(out)
    assert store.table("out").failures()["path", "cause"].rows() == [("05", "transient")]


def test_a_function_that_cannot_travel_says_what_to_do():
    lock = threading.Lock()

    @ma.map_rows("texts")
    def out(item):
        with lock:
            return {}

    with pytest.raises(ma.DefinitionError, match="setup="):
        ma.build(out)


PIPELINE = """
import sys, threading
import media_assets as ma
from helpers import double

LOCK = threading.Lock()

@ma.map_rows("texts")
def light(item):
    return {"n": double(int(item.read())), "heavy": "dagster" in sys.modules}

@ma.map_rows("texts")
def locked(item):
    with LOCK:
        return {"n": double(int(item.read()))}

defs = ma.to_definitions(light, locked, ma.schedule("0 0 * * *"), sensor=ma.Sensor())
"""


@pytest.mark.parametrize("location", [("-f", "pipeline.py"), ("-m", "pipeline")])
def test_code_that_is_importable_only_from_the_working_directory_runs(store, tmp_path, location):
    (tmp_path / "pipeline.py").write_text(PIPELINE)
    (tmp_path / "helpers.py").write_text("def double(n):\n    return 2 * n\n")
    command("dagster", "asset", "materialize", "--select", "*", *location)

    for name in ("light", "locked"):
        assert store.table(name).dataframe()["n"].to_list() == list(range(0, 24, 2))
    assert not store.table("light").dataframe()["heavy"].any()
