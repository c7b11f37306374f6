"""Passing trouble is never held against an item, and costs no call that was paid for."""

import errno
import http.server
import os
import threading
import time
import urllib.request
from contextlib import suppress

import pytest

import media_assets as ma
from media_assets_tests.support import Switch, contents, upload


class Api(http.server.ThreadingHTTPServer):
    """Answers with what `answer` gives for a path: a status and headers, or None to hang up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.answer, self.times = f"http://127.0.0.1:{self.server_port}", lambda path: (200, {}), []


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.times.append(time.monotonic())
        if answer := self.server.answer(self.path[1:]):
            self.send_response(answer[0])
            for name, value in {**answer[1], "Content-Length": 0}.items():
                self.send_header(name, value)
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def api():
    with Api() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def with_httpx(url):
    import httpx

    httpx.get(url, trust_env=False).raise_for_status()


def with_requests(url):
    import requests

    session = requests.Session()
    session.trust_env = False
    session.get(url).raise_for_status()


def with_urllib(url):
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).close()


def with_aiohttp(url):
    import asyncio

    import aiohttp

    async def get():
        async with aiohttp.ClientSession(raise_for_status=True) as session, asyncio.TaskGroup() as group:
            group.create_task(session.get(url).__aenter__())

    asyncio.run(get())


def with_an_sdk(url):
    try:
        with_httpx(url)
    except Exception as error:
        raise RuntimeError("The API failed.") from error


def asking(api, get=with_urllib, **options):
    url = api.url

    @ma.map_media("texts", **options)
    def out(item):
        get(f"{url}/{item.read().decode()}")
        return item.read().upper()

    return out


def causes(store):
    return dict(store.media_set("out").failures()["path", "cause"].rows())


@pytest.mark.parametrize("get", [with_httpx, with_requests, with_urllib, with_aiohttp, with_an_sdk])
def test_passing_http_errors_keep_the_outputs_and_others_do_not(store, api, get):
    codes = ["401", "402", "408", "425", "429", "500", "503", "gone", "400", "404"]
    upload(store, "texts", {code: "old" + code for code in codes})
    ma.build(node := asking(api, get, retries=0, workers=1))
    api.answer = lambda path: None if path == "gone" else (int(path) if path in codes else 200, {})
    upload(store, "texts", {code: code for code in codes} | {"fine": "fine"})
    ma.build(node)
    assert causes(store) == dict.fromkeys(codes[:-2], "transient") | dict.fromkeys(codes[-2:], "function")
    assert contents(store, "out") == {code: "OLD" + code.upper() for code in codes[:-2]} | {"fine": "FINE"}

    api.answer = lambda path: (200, {})
    ma.build(node)
    assert contents(store, "out") == {code: code.upper() for code in [*codes[:-2], "fine"]}


def test_a_full_disk_is_passing_and_a_corrupt_file_is_not(store):
    @ma.map_media("texts", retries=0)
    def out(item):
        if item.read() != b"fine":
            raise OSError(*{b"full": (errno.ENOSPC, "No space left"), b"corrupt": ("cannot identify",)}[item.read()])

    upload(store, "texts", {name: name for name in ("fine", "full", "corrupt")})
    ma.build(out)
    assert causes(store) == {"corrupt": "function", "full": "transient"}


def test_retry_after_holds_every_worker(store, api, on_ray):
    refused = []

    def answer(path):
        time.sleep(0.05)
        if len(api.times) < 8 or refused:
            return 200, {}
        refused.append(time.monotonic())
        return 429, {"Retry-After": 2}

    api.answer = answer
    upload(store, "texts", texts := {f"{number:02}": f"t{number}" for number in range(40)})
    ma.build(asking(api, workers=2, **({"rate": "2/s"} if on_ray else {})))
    begun = 3 if on_ray else 2  # calls that had their turn before the answer came
    assert sum(0 < each - refused[0] < 2 for each in api.times) <= begun
    assert len(api.times) == 41 and len(contents(store, "out")) == len(texts)


def test_a_wait_of_over_five_minutes_ends_the_build_and_loses_nothing(store, api):
    upload(store, "texts", {name: name for name in "abc"})
    api.answer = lambda path: (429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}) if path == "b" else (200, {})
    with pytest.raises(ma.BuildError, match="a server asks for a wait of"):
        ma.build(asking(api, workers=1))
    api.answer = lambda path: (200, {})
    ma.build(asking(api, workers=1))
    assert (len(api.times), contents(store, "out")) == (4, {"a": "A", "b": "B", "c": "C"})


def test_a_wait_that_would_pass_the_timeout_is_left_to_the_next_build(store, api):
    upload(store, "texts", {"a": "a", "b": "b"})
    api.answer = lambda path: (429, {"Retry-After": 3}) if path == "b" else (200, {})
    ma.build(asking(api, workers=1, timeout=2))
    assert causes(store) == {"b": "transient"}


def paid(calls, **options):
    broke = Switch("broke")

    @ma.map_media("texts", workers=1, **options)
    def out(item):
        calls.note(text := item.read().decode())
        if text == "last one paid":
            broke.turn()
        elif broke or text.startswith("bad"):
            raise KeyError("API_KEY")
        return text.upper()

    return out


@pytest.mark.parametrize("limit", [None, 1])
def test_a_missing_key_deletes_nothing(store, calls, tmp_path, limit):
    export = ma.folder_export("published", node := paid(calls, batch_limit=limit), tmp_path / "published")
    upload(store, "texts", {name: name for name in "abcd"})
    ma.build(export)
    upload(store, "texts", {name: f"new {name}" for name in "abc"})
    Switch("broke").turn()
    with pytest.raises(ma.BuildError, match=r"failed, which looks like .* a missing key.* KeyError"):
        ma.build(export)
    assert contents(store, "out") == {name: name.upper() for name in "abcd"}

    Switch("broke").turn(on=False)
    ma.build(export)
    assert [(tmp_path / "published" / name).read_text() for name in "abcd"] == ["NEW A", "NEW B", "NEW C", "D"]
    assert ma.build(export, node) == {}


def test_credit_that_runs_out_stops_the_build_and_what_was_paid_is_kept(store, calls, on_ray):
    count = 30_000 if on_ray else 3000  # a cluster has many more calls under way
    texts = {f"{number:05}": str(number) for number in range(count)} | {"00005": "last one paid"}
    upload(store, "texts", texts)
    with pytest.raises(ma.BuildError, match=r"the last [\d,]+ calls failed"):
        ma.build(paid(calls))
    assert len(calls.take()) < len(texts) and len(store.media_set("out")) == 6

    Switch("broke").turn(on=False)
    ma.build(paid(calls))
    assert len(calls.take()) == len(texts) - 6
    assert (len(store.media_set("out")), causes(store)) == (len(texts), {})


def test_a_long_run_of_bad_items_is_their_own_fault(store, calls):
    texts = {f"{number:04}": f"bad {number}" if number < 2500 else str(number) for number in range(3000)}
    upload(store, "texts", texts)
    assert ma.build(paid(calls))["out"].failed == 2500
    assert set(causes(store).values()) == {"function"} and len(calls.take()) <= len(texts) + 3
    assert ma.build(paid(calls)) == {}


def test_items_that_fail_where_nothing_has_worked_get_their_verdict_once_something_does(store, calls):
    upload(store, "texts", {"a": "bad 1", "b": "bad 2"})
    with pytest.raises(ma.BuildError, match="all 2 calls failed"):
        ma.build(paid(calls))
    calls.take()
    upload(store, "texts", {"c": "c"})
    ma.build(paid(calls))
    assert (calls.peek(), causes(store)) == (["c", "bad 1", "bad 2"], {"a": "function", "b": "function"})


def test_a_longer_timeout_tries_again_what_ran_out_of_time(store, calls):
    def slow(timeout):
        @ma.map_media("texts", timeout=timeout, workers=1)
        def out(item):
            calls.note(item.path)
            time.sleep(float(item.read()))
            return b"done"

        return out

    upload(store, "texts", {"quick": "0", "slow": "1.5"})
    assert ma.build(slow(0.7))["out"].failed == 1
    assert ma.build(slow(0.7)) == ma.build(slow(0.5)) == {}
    calls.take()
    assert (ma.build(slow(60))["out"].failed, calls.take()) == (0, ["slow"])


def test_results_are_kept_when_a_later_worker_cannot_start(store, calls):
    started = Switch("started")

    def setup():
        if started:
            raise RuntimeError("no weights")
        started.turn()

    @ma.map_media("texts", setup=setup, workers=1)
    def out(item, state):
        calls.note(item.path)
        if item.path == "b":
            os._exit(1)
        return b"done"

    upload(store, "texts", {name: name for name in "abc"})
    with pytest.raises(ma.BuildError, match="no weights"):
        ma.build(out)
    upload(store, "texts", delete=["b"])
    started.turn(on=False)
    calls.take()
    ma.build(out)
    assert calls.take() == ["c"]


@pytest.mark.parametrize("kind", ["table", "media"])
def test_an_item_whose_lookup_meets_a_failure_fails_and_follows_once_that_is_mended(store, calls, kind):
    def read(item):
        if item.read() == b"corrupt":
            raise ma.DecodeError("unreadable")
        words = item.read().decode().split()
        return [{"word": word} for word in words] if kind == "table" else [ma.File(word, "1") for word in words]

    pages = (ma.map_rows if kind == "table" else ma.map_media)("texts", name="pages", workers=1)(read)

    @ma.map_rows("texts", lookups={"pages": pages}, workers=1)
    def summaries(item, pages):
        found = []
        with suppress(Exception):
            found = pages.all(item.path if kind == "table" else f"{item.path}/1")
        return {"pages": len(found)}

    def built(texts):
        upload(store, "texts", texts)
        ma.build(summaries)
        return store.table("summaries").dataframe().rows(), store.table("summaries").failures()["path", "cause"].rows()

    assert built({"a": "one", "b": "corrupt", "c": ""}) == ([("a", 1), ("c", 0)], [("b", "upstream")])
    assert built({"b": "", "c": "corrupt"}) == ([("a", 1), ("b", 0)], [("c", "upstream")])
    assert built({"c": "two"}) == ([("a", 1), ("b", 0), ("c", 1)], [])
