"""`max_concurrency=` and `rate=`."""

import asyncio
import time
from itertools import accumulate

import pytest

import media_assets as ma
from media_assets_tests.support import upload


@pytest.fixture(autouse=True)
def _texts(store):
    upload(store, "texts", {str(number): str(number) for number in range(12)})


@pytest.mark.parametrize("asynchronous", [False, True])
def test_max_concurrency_holds_across_workers(calls, asynchronous):
    def plain(item):
        calls.note(1), time.sleep(0.05), calls.note(-1)

    async def concurrent(item):
        calls.note(1), await asyncio.sleep(0.05), calls.note(-1)

    most = 3 if asynchronous else 1
    ma.build(ma.map_rows("texts", max_concurrency=most, workers=2)(concurrent if asynchronous else plain))
    assert len(calls.peek()) == 24 and max(accumulate(calls.peek())) == most


@pytest.mark.parametrize("technique", ["plain", "async", "batches"])
def test_the_rate_holds_across_workers_and_retries(store, calls, technique):
    def plain(key):
        key = key.sha256 if isinstance(key, ma.Item) else key["key"][0]
        is_retry = any(earlier == key for _, earlier in calls.peek())
        calls.note([time.monotonic(), key])
        if not is_retry:
            raise ConnectionError
        return {"ok": [True]}

    async def concurrent(item):
        return plain(item)

    upload(store, "texts", {str(number): str(number) for number in range(4)}, mode="replace")
    options = {"rate": "150/min", "workers": 2}
    if technique == "batches":
        stages = {"preprocess": lambda item: {"key": item.sha256}, "batchprocess": plain}
        node = ma.map_batches("out", "texts", batch_size=1, **stages, **options)
    else:
        node = ma.map_rows("texts", name="out", **options)(plain if technique == "plain" else concurrent)
    ma.build(node)
    moments = [moment for moment, _ in calls.take()]
    assert len(moments) == 8 and len(store.table("out")) == 4
    assert moments[-1] - moments[0] > 6 * 0.4  # seven intervals, less one in case the first call was noted late


def test_waiting_for_a_turn_is_not_timed(store):
    @ma.map_rows("texts", rate="5/s", timeout=1, workers=1)
    async def out(item):
        return {"ok": True}

    ma.build(out)
    assert len(store.table("out")) == 12


@pytest.mark.parametrize("given", [{"rate": 10}, {"rate": "0/s"}, {"max_concurrency": 0}, {"lookups": ["labels"]}])
def test_unusable_options_are_refused_at_definition(given):
    with pytest.raises(ma.DefinitionError, match=next(iter(given))):
        ma.map_rows("texts", name="out", **given)(lambda item: None)
