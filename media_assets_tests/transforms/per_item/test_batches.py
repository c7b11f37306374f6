"""`map_batches`."""

import os

import numpy as np
import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import Switch, upload


def decode(item):
    return {"x": np.full(8192, int(item.read()), np.float32)}


def numbers(*values):
    return {f"{value:02}": str(value) for value in values}


def test_one_model_runs_on_batches_of_only_what_changed(store, calls):
    def load():
        calls.note(["setup", os.getpid()])
        return 2

    def embed(batch, factor):
        calls.note(["batch", len(batch["x"])])
        return {"vector": batch["x"][:, :3] * factor}

    node = ma.map_batches("out", "texts", preprocess=decode, batchprocess=embed, setup=load, batch_size=8)
    upload(store, "texts", numbers(*range(20)))
    ma.build(node)
    *batches, (setup, pid) = calls.take()
    assert (batches, setup) == ([["batch", 4], ["batch", 8], ["batch", 8]], "setup") and pid != os.getpid()

    upload(store, "texts", {"00": "50", "20": "20", "moved": "1"}, delete=["01", "02"])
    ma.build(node)
    assert calls.take()[:-1] == [["batch", 2]]
    table = store.table("out").dataframe()
    assert table.schema == {"path": pl.String, "vector": pl.Array(pl.Float32, 3)}
    expected = {"00": 50, **{f"{n:02}": n for n in range(3, 21)}, "moved": 1}
    assert table.rows() == [(path, [2 * n] * 3) for path, n in expected.items()]


def test_a_model_that_always_crashes_is_not_loaded_again_for_every_item(store, calls):
    def model(batch, _):
        if not Switch("cured"):
            os._exit(1)
        return {"n": batch["x"][:, 0]}

    stages = {"preprocess": decode, "batchprocess": model, "setup": lambda: calls.note("load")}
    node = ma.map_batches("out", "texts", **stages, batch_size=100, workers=1)
    upload(store, "texts", numbers(*range(100)))
    with pytest.raises(ma.BuildError, match="a bug, an outage"):
        ma.build(node)
    assert len(calls.take()) < 40

    Switch("cured").turn()
    ma.build(node)
    assert store.table("out").dataframe()["n"].to_list() == list(range(100))


def test_a_failing_batch_is_narrowed_to_the_item_at_fault(store):
    def model(batch):
        values = batch["x"][:, 0]
        if 3 in values:
            raise ValueError("three")
        if 5 in values:
            os._exit(1)
        return {"n": values[values != 6]}

    def post(tensors):
        return {"inverse": 1 / int(tensors["n"])}

    upload(store, "texts", numbers(*range(10)) | {"bad": "x"})
    ma.build(ma.map_batches("out", "texts", preprocess=decode, batchprocess=model, postprocess=post, workers=1))
    assert store.table("out").dataframe().rows() == [(f"{n:02}", 1 / n) for n in (1, 2, 4, 7, 8, 9)]
    failures = dict(store.table("out").failures()["path", "error"].rows())
    expected = {"00": "ZeroDivision", "03": "three", "05": "exited", "06": "has length 0", "bad": "invalid literal"}
    assert failures.keys() == expected.keys() and all(expected[path] in error for path, error in failures.items())


def test_stages_may_be_async_finish_early_drop_items_and_give_several_rows(store):
    async def pre(item):
        return {"00": None, "01": ma.Done(n=-1)}.get(item.path, {"n": int(item.read())})

    async def model(batch):
        return batch

    def post(tensors):
        return [tensors] * tensors["n"]

    node = ma.map_batches("out", "texts", preprocess=pre, batchprocess=model, postprocess=post, workers=1)
    upload(store, "texts", numbers(0, 1, 2) | {"same bytes as a dropped one": "0", "z": "1"})
    ma.build(node)
    assert store.table("out").dataframe().rows() == [("01", -1), ("02", 2), ("02", 2), ("z", 1)]


def test_an_outage_retries_the_whole_batch_and_leaves_its_items_waiting(store, calls, tmp_path):
    service = tmp_path / "up"

    def model(batch):
        calls.note(len(batch["x"]))
        if not service.exists():
            raise ConnectionError
        return {"n": batch["x"][:, 0]}

    node = ma.map_batches("out", "texts", preprocess=decode, batchprocess=model, retries=1, workers=1)
    upload(store, "texts", numbers(1, 2, 3))
    with pytest.raises(ma.BuildError, match="all 3 calls failed"):
        ma.build(node)
    assert calls.take() == [3, 3]
    service.touch()
    ma.build(node)
    assert store.table("out").dataframe()["n"].to_list() == [1, 2, 3]


def test_every_stage_counts_toward_the_version_and_the_batch_size_does_not():
    def version(**changes):
        given = {"preprocess": decode, "batchprocess": lambda batch: batch, "postprocess": lambda row: row}
        return ma.map_batches("out", "texts", **given | changes).version

    assert version() == version(batch_size=2)
    assert len({version(), *(version(**{s: lambda x: {}}) for s in ("preprocess", "batchprocess", "postprocess"))}) == 4
    with pytest.raises(ma.DefinitionError, match=r"batchprocess cannot be called as f\(batch, state\)"):
        version(setup=dict)
