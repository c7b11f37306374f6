"""Workers, nodes and the head going away in the middle of calls."""

import os
import signal
import time

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import Switch, contents, upload, wait_until

pytestmark = pytest.mark.cluster

TEXTS = {f"{number:02}": str(number) for number in range(20)}


def stalling(calls):
    """The first call for item 10 never returns."""

    def call(number):
        is_first = not any(number == noted for noted, _ in calls.peek())
        calls.note([number, os.getpid()])
        if number == 10 and is_first:
            time.sleep(600)
        return number

    return call


def stalled_pid(calls):
    return wait_until(lambda: [pid for number, pid in calls.peek() if number == 10], 300)[0]


@pytest.mark.parametrize("technique", ["map_media", "map_batches", "process_dataframe"])
def test_a_node_that_is_killed_midway_costs_a_retry(cluster, s3_store, calls, meanwhile, technique):
    call = stalling(calls)
    upload(s3_store, "texts", TEXTS)
    meanwhile(lambda: cluster.kill(cluster.node_of(stalled_pid(calls))))
    if technique == "map_media":
        ma.build(ma.map_media("texts", name="out")(lambda item: f"<{call(int(item.read()))}>"))
        assert contents(s3_store, "out") == {path: f"<{text}>" for path, text in TEXTS.items()}
    elif technique == "map_batches":
        stages = {
            "preprocess": lambda item: {"n": int(item.read())},
            "batchprocess": lambda batch: {"n": [call(int(n)) for n in batch["n"]]},
        }
        ma.build(ma.map_batches("out", "texts", batch_size=2, **stages))
        assert s3_store.table("out").dataframe()["n"].to_list() == list(range(20))
    else:
        numbers = pl.DataFrame({"n": range(20)})
        assert ma.process_dataframe(numbers, lambda row, *_: {"n": call(row["n"])}, dict).equals(numbers)
    called = [number for number, _ in calls.peek()]
    assert len(cluster.nodes) == 1 and called.count(10) == max(map(called.count, called)) == 2


def test_a_worker_that_is_killed_from_outside_costs_one_call(cluster, s3_store, calls, meanwhile):
    call = stalling(calls)
    upload(s3_store, "texts", TEXTS)
    meanwhile(lambda: os.kill(stalled_pid(calls), signal.SIGKILL))
    ma.build(ma.map_media("texts", name="out")(lambda item: f"<{call(int(item.read()))}>"))
    assert contents(s3_store, "out") == {path: f"<{text}>" for path, text in TEXTS.items()}
    assert [number for number, _ in calls.take()] == sorted([*range(20), 10])


def test_the_rate_holds_when_its_clock_is_lost(cluster, s3_store, calls, meanwhile):
    def kill_the_clock():
        wait_until(calls.peek, 300)
        (clock,) = (each for node in (cluster.head, *cluster.nodes) for each in node.running("ray::MediaAssetsClock"))
        clock.kill()

    upload(s3_store, "texts", TEXTS)
    meanwhile(kill_the_clock)
    ma.build(ma.map_rows("texts", name="out", rate="2/s")(lambda item: calls.note(time.monotonic()) or {"ok": True}))
    moments = calls.take()
    assert len(moments) == len(s3_store.table("out")) == 20 and moments[-1] - moments[0] > 18 * 0.5


def test_an_item_that_always_takes_its_actor_with_it_waits_and_the_others_commit(cluster, s3_store):
    @ma.map_media("texts", workers=1)
    def out(item):
        if item.read() == b"fatal" and not Switch("cured"):
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(600)
        return item.read()

    upload(s3_store, "texts", {"a": "a", "b": "fatal", "c": "c"})
    ma.build(out)
    assert contents(s3_store, "out") == {"a": "a", "c": "c"}
    assert s3_store.media_set("out").failures()["path", "cause"].rows() == [("b", "transient")]

    Switch("cured").turn()
    ma.build(out)
    assert len(s3_store.media_set("out")) == 3


def test_a_setup_that_is_always_killed_fails_the_build_and_blames_no_item(cluster, s3_store):
    def load():
        os.kill(os.getpid(), signal.SIGKILL)

    upload(s3_store, "texts", TEXTS)
    with pytest.raises(ma.BuildError, match=r"before any had a result.*No item is held at fault"):
        ma.build(ma.map_rows("texts", name="out", setup=load, workers=1)(lambda item, model: None))
    assert not s3_store.table("out").exists()


def test_losing_the_head_fails_the_build_and_blames_no_item(running_cluster, s3_store, calls, meanwhile, monkeypatch):
    """It comes last, since the cluster does not survive it."""
    monkeypatch.setenv("MEDIA_ASSETS_RAY_ADDRESS", running_cluster.address)
    call = stalling(calls)
    node = ma.map_rows("texts", name="out")(lambda item: {"n": call(int(item.read()))})
    upload(s3_store, "texts", TEXTS)
    meanwhile(lambda: stalled_pid(calls) and running_cluster.head.kill())
    with pytest.raises(ma.BuildError, match=r"out: the Ray cluster at ray://.* cannot be used"):
        ma.build(node)
    assert not s3_store.table("out").exists()

    monkeypatch.delenv("MEDIA_ASSETS_RAY_ADDRESS")
    ma.build(node)
    assert s3_store.table("out").dataframe()["n"].to_list() == list(range(20))
