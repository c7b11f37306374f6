"""What the explorer answers, and to whom."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from random import randbytes

import httpx
import polars as pl
import psutil
import pytest

import media_assets as ma
from media_assets_tests.explorer.looking import exploring
from media_assets_tests.support import files_under, upload, wait_until


class Explorer(httpx.Client):
    def ask(self, question, **address):
        answer = self.get(
            f"/api/{question}", params=address | {"where": list(map(json.dumps, address.get("where", ())))}
        )
        assert answer.status_code == 200, answer.text
        return answer.json()

    def titles(self, **address):
        return [card["title"] for card in self.ask("cards", **address)["cards"]]

    def item(self, name, path, form="", id=None, **options):
        id = id or self.store.media_set(name).get_media_item_by_path(path).sha256
        return self.get(f"/items/{id}{form}", params={"set": name, "path": path}, **options)

    def table(self, name, key=(), mode="replace", **columns):
        with self.store.table(name).write(mode, key=key) as out:
            out.write_dataframe(pl.DataFrame(columns))


@pytest.fixture(scope="module")
def explorer(tmp_path_factory):
    """It starts before the store exists."""
    store = ma.Store(tmp_path_factory.mktemp("served") / "store")
    with exploring(store.url) as (url, server), Explorer(base_url=url, timeout=120, trust_env=False) as client:
        client.store, client.process = store, psutil.Process(server.pid)
        assert client.ask("store")["sets"] == [] and not os.path.exists(store.url)
        yield client


def test_it_answers_on_loopback_under_its_own_name_and_only_reads(explorer):
    upload(explorer.store, "texts", {"a.txt": "a"})
    before = files_under(explorer.store.url)
    assert {each.laddr.ip for each in explorer.process.net_connections("inet")} == {"127.0.0.1"}
    assert not any("dagster" in each.path for each in explorer.process.memory_maps())
    for path in ("/", "/api/store", "/api/cards?set=texts"):
        assert explorer.get(path, headers={"Host": "127.0.0.1.example.com"}).status_code == 400
        assert explorer.post(path).status_code == explorer.options(path).status_code == 405
        answer = explorer.get(path, headers={"Host": "localhost:1", "Origin": "http://example.com"})
        assert answer.status_code == 200 and not any(name.startswith("access-control") for name in answer.headers)
    assert files_under(explorer.store.url) == before


def test_an_items_own_markup_is_never_served_as_such(explorer):
    upload(explorer.store, "marked", {'a\r\n"é.html': "<script></script>", "b.svg": "<svg/>", "c.xml": "<a/>"})
    for item in explorer.store.media_set("marked").items():
        answer = explorer.item("marked", item.path)
        assert (answer.content, answer.headers["content-type"]) == (item.read(), "application/octet-stream")
        assert answer.headers["content-security-policy"].startswith("sandbox;")
        assert answer.headers["content-disposition"].startswith("attachment;")


def test_only_the_stores_items_are_served_and_a_purged_one_no_longer(explorer, jpeg):
    with explorer.store.media_set("private").write() as out:
        out.put_media_item(jpeg("red"), "a.jpg")
    id = explorer.ask("cards", set="private")["cards"][0]["media"]["id"]
    Path("secret.txt").write_text("secret")
    assert explorer.item("private", str(Path("secret.txt").resolve()), id=id).status_code == 404
    assert explorer.item("private", "a.jpg", id="0" * 64).status_code == 404
    assert [explorer.item("private", "a.jpg", form, id).status_code for form in ("", "/picture")] == [200, 200]
    explorer.store.purge("private", "a.jpg")
    assert [explorer.item("private", "a.jpg", form, id).status_code for form in ("", "/picture")] == [404, 404]
    assert explorer.titles(set="private") == explorer.titles(set="private", version=1) == []


@pytest.mark.parametrize("copy", [True, False])
def test_a_seek_reads_only_what_is_near(explorer, folder, copy):
    folder.write({"film.bin": (data := randbytes(40 << 20))})
    ma.build(ma.folder_source(name := f"film_{copy}", folder, copy=copy, settle=0), store=explorer.store)

    def part(asked):
        return explorer.item(name, "film.bin", headers={"Range": f"bytes={asked}"})

    assert part("-5").content == data[-5:]
    before = explorer.process.io_counters().read_chars
    answer = part("20000000-20000009")
    assert (answer.status_code, answer.content) == (206, data[20_000_000:20_000_010])
    assert explorer.process.io_counters().read_chars - before < 2 << 20
    assert part(f"{len(data) - 3}-").content == data[-3:] and part(f"{len(data)}-").status_code == 416


@pytest.mark.parametrize("ending", ["Segmentation fault", pytest.param("more than 30 s", marks=pytest.mark.long)])
def test_a_decoder_that_hangs_or_crashes_costs_one_picture(explorer, jpeg, ending):
    name, known = ending.split()[0], set(Path(explorer.store.url).rglob("*"))
    with explorer.store.media_set(name).write() as out:
        out.put_media_item(jpeg("red") + randbytes(2 << 20), "stuck.jpg")
        out.put_media_item(jpeg("blue"), "before.jpg")
        out.put_media_item(jpeg("gold"), "after.jpg")
    stuck = max(set(Path(explorer.store.url).rglob("*")) - known, key=lambda file: file.stat().st_size)
    stuck.unlink()
    os.mkfifo(stuck)  # opening it never ends

    def waiting_workers():
        return [
            each for each in explorer.process.children() if "partner" in Path(f"/proc/{each.pid}/wchan").read_text()
        ]

    with ThreadPoolExecutor() as threads:
        lost = threads.submit(explorer.item, name, "stuck.jpg", "/picture")
        (worker,) = wait_until(waiting_workers)
        assert explorer.item(name, "before.jpg", "/picture").status_code == 200 and not lost.done()
        if ending == "Segmentation fault":
            worker.send_signal(signal.SIGSEGV)
        assert ending in lost.result().text
    stuck.unlink()
    assert explorer.item(name, "after.jpg", "/picture").status_code == 200


def test_values_of_every_type_are_shown_and_filtered(explorer):
    columns = {
        "^n.*$": [2**63 - 1, 2**63 - 2],
        "*": pl.Series([0.1, float("nan")], dtype=pl.Float32),
        "at": [datetime(2025, 6, 1, 18, 30, tzinfo=UTC), None],
        "day": [date(2025, 6, 1), date(2025, 6, 2)],
        "took": [timedelta(seconds=61), None],
        "price": [Decimal("1.10"), Decimal("10.00")],
        "raw": [b"\xff", b""],
        "deep": [[{"a": b"\1", "b": ["Йод"]}], []],
        "ok": [True, False],
    }
    explorer.table("typed", "id", id=["a", "b"], **columns)
    shown = explorer.ask("card", set="typed", item="a:1")["card"]["values"]
    texts = ["0.1", "2025-06-01 18:30:00+00:00", "2025-06-01", "1m 1s", "1.10", "ff", '[{a: 01, b: ["Йод"]}]', "true"]
    assert list(shown.values()) == [str(2**63 - 1), *texts]
    for test in [
        ("^n.*$", "=", str(2**63 - 1)),
        ("*", "=", "0.1"),
        ("*", ">", "0"),
        ("at", "=", "2025-06-01"),
        ("at", ">", "2025-06-01 18:00"),
        ("day", "<", "2025-06-02"),
        ("price", "<", "2"),
        ("deep", "contains", "иОД"),
        ("deep", "is not empty", ""),
        ("ok", "!=", "false"),
    ]:
        assert explorer.titles(set="typed", where=[test]) == ["a"], test
    for name in columns:
        assert sorted(explorer.titles(set="typed", sort=name)) == ["a", "b"]
        assert explorer.ask("cards", set="typed", group=name)["total"] == 2


@pytest.mark.parametrize(
    "rows",
    [
        pl.DataFrame(),
        pl.DataFrame(schema={"path": pl.String, "group": pl.String}),
        pl.DataFrame({"path": [1, None], "group": [[1], [1]], "page": ["x", None]}),
        pl.DataFrame({"path": [None, "a.txt"], "page": [None, 0], "nothing": None}),
        pl.DataFrame({"vector": pl.Series([[0.5] * 1024] * 2100, dtype=pl.Array(pl.Float32, 1024))}),
    ],
    ids=["no columns", "no rows", "other types", "nulls", "only vectors"],
)
def test_any_table_is_listed_opened_compared_and_written(explorer, rows, request):
    name, base = request.node.callspec.id.replace(" ", "_"), {"base": "main", "base_version": 1}
    upload(explorer.store, "texts", {"a.txt": "a"})
    explorer.table(name, other=[1])
    explorer.table(name, **rows.to_dict())
    assert explorer.ask("cards", set=name, group="")["total"] == rows.height
    assert explorer.ask("summary", set=name, **base)["changes"]["removed"] == 1
    for view in ({}, base, {"words": "zz1"}):
        explorer.ask("facets", set=name, **view)
        for card in explorer.ask("cards", set=name, count=2, **view)["cards"]:
            assert explorer.ask("card", set=name, item=card["id"], **view)["card"]["title"] == card["title"]
    assert ma.gallery(explorer.store.table(name), "look").exists()


def test_a_filter_is_only_ever_text(explorer):
    odd = ["read_csv('secret.txt')", ".*", "a\\", "') or 1=1 --", "$..x"]
    explorer.table("odd", "text", text=odd)
    with explorer.store.media_set("odd_items").write() as out:
        for text in odd:
            out.put_media_item(b"", str(odd.index(text)), metadata={text: text, "nested": {text: 1}, "x": float("nan")})
    for number, text in enumerate(odd):
        assert explorer.titles(set="odd", words=text) == [text]
        assert explorer.titles(set="odd", where=[("text", "=", text)]) == [text]
        assert explorer.titles(set="odd_items", where=[(text, "=", text)]) == [str(number)]


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("set=numbrs", "Did you mean 'numbers'"),
        ("set=numbers&at=mian", "Did you mean 'main'"),
        ("set=numbers&version=9", "no version 9"),
        ("set=numbers&version=x", "cannot be read"),
        ("set=numbers&where=[", "cannot be read"),
        ('set=numbers&where=["n","like","1"]', "cannot be read"),
        ('set=numbers&where=["n",">","many"]', "Give a number"),
        ("set=numbers&words=" + "x" * 300, "Give a part of it"),
        ("set=numbers&search=cat", "no library to search"),
    ],
)
def test_a_mistake_in_an_address_is_explained(explorer, address, message):
    if "numbers" not in explorer.store.sets():
        explorer.table("numbers", n=[1])
    answer = explorer.get(f"/api/cards?{address}")
    assert answer.is_client_error and message in answer.text


def test_changed_cells_are_found_when_columns_change_or_rows_have_no_key(explorer):
    def changes(name):
        cards = explorer.ask("cards", set=name, base="main", base_version=1)["cards"]
        return [(card["change"], card["values"], card.get("was")) for card in cards]

    explorer.table("reshaped", "id", id=[1, 2, 3], n=[1, 2, 3], gone=[None, None, "x"])
    explorer.table("reshaped", "id", id=[1, 2, 3], n=["1", "two", "3"], new=[None, True, None])
    assert changes("reshaped") == [
        ("changed", {"n": "two", "new": "true", "gone": None}, {"n": "2", "new": None}),
        ("changed", {"n": "3", "new": None, "gone": None}, {"gone": "x"}),
    ]
    explorer.table("keyless", n=[1, 1, 2])
    explorer.table("keyless", n=[3, 2, 1])
    assert changes("keyless") == [("removed", {"n": "1"}, None), ("added", {"n": "3"}, None)]


def test_an_earlier_version_of_a_table_shows_the_items_of_its_time(explorer):
    for text in ("old", "newer"):
        upload(explorer.store, "letters", {"letter.txt": text})
        explorer.table("lengths", "path", path=["letter.txt"], length=[len(text)])
    cards = [explorer.ask("cards", set="lengths", version=version)["cards"][0] for version in (1, 2)]
    assert [(card["values"]["length"], card["media"]["size"]) for card in cards] == [("3", 3), ("5", 5)]
