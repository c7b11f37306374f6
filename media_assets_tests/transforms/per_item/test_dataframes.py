"""`process_dataframe` and `sample_rows`."""

import asyncio
import io
import os
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import wait_until

NUMBERS = pl.DataFrame({"n": range(10)})


def as_tensors(row, iter_id, rng_seed):
    return {"n": row["n"]}


def test_sequential_sampling_wraps_round_with_a_seed_for_each_iteration():
    pairs = ma.sample_rows(NUMBERS[:3], 5, 7)
    assert [row for row, _ in pairs] == [0, 1, 2, 0, 1, 2, 0]
    assert pairs == ma.sample_rows(NUMBERS[:3], 5, 7) != ma.sample_rows(NUMBERS[:3], 6, 7)
    assert len({seed for _, seed in ma.sample_rows(NUMBERS, num_iters=300_000)}) == 300_000


@pytest.mark.parametrize("weights", [[1, 0, 3], [0.5e308, 0.0, 1.5e308]])
def test_resampling_follows_the_weights(weights):
    drawn = Counter(row for row, _ in ma.sample_rows(pl.DataFrame({"w": weights}), 0, 4000, "resampling", "w"))
    assert drawn == pytest.approx({0: 1000, 2: 3000}, abs=120)


@pytest.mark.parametrize("weights", [[1, -1], [1, None], [0, 0], [1.0, float("nan")], ["1", "2"]])
def test_unusable_weights_are_refused(weights):
    with pytest.raises(ma.InvalidInputError, match="'w' cannot be used as weights"):
        ma.sample_rows(pl.DataFrame({"w": weights}), iter_policy="resampling", resampling_col="w")


@pytest.mark.parametrize(
    "given", [{"batch_size": 0}, {"num_iters": -1}, {"iter_policy": "random"}, {"resampling_col": "m"}]
)
def test_unusable_arguments_are_named(given):
    with pytest.raises(ma.InvalidInputError, match=next(iter(given))):
        ma.process_dataframe(NUMBERS, as_tensors, **{"iter_policy": "resampling", "resampling_col": "n"} | given)


@pytest.mark.parametrize(("batch_size", "workers"), [(1, 1), (4, 3)])
def test_rows_pass_through_three_stages_in_order_whatever_the_batches(batch_size, workers):
    batches = []

    def pre(row, iter_id, rng_seed, side, *, label):
        large = np.full((side, side), row["n"], np.float32) + np.arange(side, dtype=np.float32)
        return {"large": large.T, "ragged": np.ones(row["n"] + 1), "seed": rng_seed, "text": f"{label}{iter_id}"}

    async def model(batch, factor, *, offset):
        batches.append((batch["large"].shape, type(batch["text"]), batch["seed"].tolist()))
        sums = [each.sum() for each in batch["ragged"]]
        return batch | {"large": batch["large"] * factor + offset, "ragged": sums}

    async def post(tensors, count, *, name):
        return {name: tensors["large"][:count, 0], "ones": tensors["ragged"], "text": tensors["text"]}

    out = ma.process_dataframe(
        *(NUMBERS, pre, model, post, 7, 30, (128,), {"label": "#"}, (2,), {"offset": 1}, (2,), {"name": "edge"}),
        batch_size=batch_size,
        workers=workers,
    )
    assert out.schema == {"edge": pl.Array(pl.Float32, 2), "ones": pl.Float64, "text": pl.String}
    assert out.rows() == [([2 * (i % 10) + 1, 2 * (i % 10) + 3], i % 10 + 1, f"#{i}") for i in range(30)]
    seeds = [seed for _, seed in ma.sample_rows(NUMBERS, 7, 30)]
    expected = [seeds[start : start + batch_size] for start in range(0, 30, batch_size)]
    assert batches == [((len(each), 128, 128), list, each) for each in expected]


def test_rows_and_batches_can_finish_early_or_be_dropped():
    def pre(row, iter_id, rng_seed):
        return {0: ma.Done(n=0, by="pre"), 1: None}.get(row["n"], row)

    def model(batch):
        return {2: [{"n": 2, "by": "model"}, None], 4: None}.get(batch["n"][0], batch)

    def post(tensors):
        return None if tensors["n"] == 9 else tensors | {"by": "post"}

    out = ma.process_dataframe(NUMBERS, pre, model, post, batch_size=2, skip_null=True)
    assert out.rows() == [(0, "pre"), (2, "model"), (6, "post"), (7, "post"), (8, "post")]


def test_later_stages_are_optional_and_a_model_may_reuse_its_output():
    scratch = np.zeros((2, 1))

    def model(batch):
        scratch[:, 0] = batch["n"]
        return {"n": scratch}

    assert ma.process_dataframe(NUMBERS, as_tensors).equals(NUMBERS)
    assert ma.process_dataframe(NUMBERS, as_tensors, model, batch_size=2)["n"].to_list() == [[n] for n in range(10)]
    assert ma.process_dataframe(NUMBERS.clear(), as_tensors, model).is_empty()


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([lambda row, *_: None if row["n"] == 3 else row], r"preprocess failed on row 3 .*skip_null"),
        ([lambda row, *_: os._exit(1) if row["n"] == 3 else row], r"failed on row 3 .*exited"),
        ([as_tensors, lambda batch: [None if n == 3 else {} for n in batch["n"]]], r"batchprocess failed on row 3 "),
        ([as_tensors, lambda batch: {"n": batch["n"][1:]}], r"batchprocess .* length 9, for a batch of 10"),
        ([as_tensors, dict, lambda row: {"n": 1 / int(row["n"] - 3)}], r"postprocess failed on row 3 .*ZeroDivision"),
    ],
)
def test_a_failure_names_the_row_and_the_stage(stages, message):
    with pytest.raises(ma.BuildError, match=message):
        ma.process_dataframe(NUMBERS, *stages, workers=1)


def test_workers_go_on_while_the_model_runs_but_only_so_far_ahead(calls):
    leads = []

    def pre(row, iter_id, rng_seed):
        calls.note("pre")
        return {"i": iter_id}

    def model(batch):
        first = batch["i"][0]
        wait_until(lambda: calls.peek().count("pre") >= min(first + 8, 100) and calls.peek().count("post") == first)
        leads.append(calls.peek().count("pre") - first)
        return batch

    ma.process_dataframe(NUMBERS, pre, model, lambda row: calls.note("post") or row, 0, 100, batch_size=4, workers=1)
    assert len(leads) == 25 and max(leads) <= 16


def test_max_concurrency_bounds_a_workers_async_tasks():
    running = []

    async def pre(row, iter_id, rng_seed):
        running.append(iter_id)
        await asyncio.sleep(0.01)
        return {"running": (len(running), running.remove(iter_id))[0]}

    assert ma.process_dataframe(NUMBERS, pre, max_concurrency=3, workers=1)["running"].max() == 3


def test_it_can_be_awaited_or_called_plainly_inside_a_running_loop():
    loops = []

    async def model(batch):
        loops.append(asyncio.get_running_loop())
        return batch

    async def notebook():
        plain = ma.process_dataframe(NUMBERS, as_tensors, model, workers=1)
        awaited = await ma.process_dataframe(NUMBERS, as_tensors, model, workers=1)
        assert [loop is asyncio.get_running_loop() for loop in loops] == [False, True]
        return plain, awaited

    ran = asyncio.run(ma.process_dataframe(NUMBERS, as_tensors, context_vars={"async": True}, workers=1))
    assert all(out.equals(NUMBERS) for out in (ran, *asyncio.run(notebook())))


def test_pandas_goes_in_and_comes_out():
    pd = pytest.importorskip("pandas")

    def pre(row, iter_id, rng_seed):
        return pd.Series({"n": -1, "name": row["name"]}) if row.n == 2 else {"n": row.n, "name": row["name"]}

    df = pd.DataFrame({"n": [1, 2, 3], "name": list("abc")}, index=[7, 7, 0])
    out = ma.process_dataframe(df, pre, lambda batch: batch | {"n": batch["n"] * 2}, workers=1)
    assert out.to_dict() == {"n": {0: 2, 1: -1, 2: 6}, "name": {0: "a", 1: "b", 2: "c"}}


def test_shared_clients_reach_plain_and_async_functions(s3, bucket, tmp_path, monkeypatch):
    s3.pipe_file(f"{bucket}/key", b"s3")
    (tmp_path / "page").write_text("http")
    (tmp_path / "aws").write_text("[profile work]\naws_access_key_id=theirs\naws_secret_access_key=x\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws"))
    where = {"Bucket": bucket.removeprefix("s3://"), "Key": "key"}

    async def pre(row, iter_id, rng_seed, context_vars):
        client = context_vars["s3_client"]
        async with context_vars["http_session"].get(context_vars["url"]) as page:
            got = [await (await client.get_object(**where))["Body"].read(), await page.read()]
        return {"got": got, "signed": await client.generate_presigned_url("get_object", where), "client": id(client)}

    def post(tensors, context_vars):
        body = context_vars["s3_client"].get_object(**where)["Body"].read()
        return tensors | {"got": [*tensors["got"], body, context_vars["http_session"].get(context_vars["url"]).content]}

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        given = {"url": f"http://127.0.0.1:{server.server_port}/page"}
        out = ma.process_dataframe(NUMBERS[:3], pre, None, post, s3_profile="work", context_vars=given, workers=1)
        server.shutdown()
    assert out["got"].to_list() == [[b"s3", b"http"] * 2] * 3
    assert out["signed"].str.contains("theirs").all() and out["client"].n_unique() == 1


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_gets_a_progress_bar(monkeypatch, is_terminal):
    monkeypatch.setattr("sys.stderr", screen := io.StringIO())
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(is_terminal)))
    ma.process_dataframe(NUMBERS, as_tensors, workers=1)
    assert "10/10" in screen.getvalue() if is_terminal else screen.getvalue() == ""
