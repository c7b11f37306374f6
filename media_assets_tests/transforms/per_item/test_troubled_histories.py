"""Once outages and odd values end, one plain build makes the outputs and an export equal a build from scratch."""

import errno
import random
import urllib.error
from contextlib import suppress
from pathlib import Path

import pytest

import media_assets as ma
from media_assets_tests.support import Switch, contents, files_under, upload

PATHS = ["a.txt", "b.txt", "deep/c.txt", "d.txt", "e.txt"]
TEXTS = ["1", "2", "2.5", "nan", "9007199254740993", "auto", "bad", ""]
NUMBERS = {"2.5": 2.5, "nan": float("nan"), "auto": "auto", "": None}
OUTAGES = ("429", "503", "no key", "full disk")


def pipeline(folder):
    switches = {name: Switch(name) for name in OUTAGES}

    def paid(stage, item):
        text = item.read().decode()
        if switches["no key"]:
            raise KeyError("API_KEY")
        for status in (429, 503):
            if switches[str(status)] and (status == 503 or len(text) % 2):
                raise urllib.error.HTTPError("http://127.0.0.1/", status, "Later", {}, None)
        if switches["full disk"] and stage == "numbers":
            raise OSError(errno.ENOSPC, "No space left on device")
        if text == "bad":
            raise ValueError("the item's own fault")
        return text

    @ma.map_media("texts", retries=0, workers=1)
    def copies(item):
        return paid("copies", item) + " "

    @ma.map_rows(copies, retries=0, workers=1)
    def numbers(item):
        text = paid("numbers", item).strip()
        return {"n": NUMBERS[text] if text in NUMBERS else int(text)}

    return [numbers, ma.folder_export("published", copies, folder)]


def outputs(store, folder):
    table = store.table("numbers")
    files = {str(path.relative_to(folder)): data for path, data in files_under(folder).items()}
    failures = [each.failures()["path", "cause"].rows() for each in (table, store.media_set("copies"))]
    published = {path: data for path, data in files.items() if not path.startswith(".")}
    return contents(store, "copies"), table.dataframe().schema, repr(table.dataframe().rows()), failures, published


def history(root, seed, length):
    chance, stores = random.Random(seed), (ma.Store(f"{root}/{number}") for number in range(1000))
    store, texts, nodes = next(stores), {"good.txt": "7", "a.txt": "1"}, pipeline("published")

    def build():
        upload(store, "texts", texts, mode="replace")
        ma.build(nodes, store=store, confirm_delete=["published"])

    build()
    for step in range(length):
        trouble = chance.choice([*OUTAGES, "rebuilt store", "odd values"])
        for path in chance.sample(PATHS, 3):
            texts |= {path: chance.choice(TEXTS if trouble == "odd values" else [*TEXTS[:4], "bad", str(100 + step)])}
            if chance.random() < 0.25:
                del texts[path]
        if trouble == "rebuilt store":
            store = next(stores)
        if trouble in OUTAGES:
            Switch(trouble).turn()
        with suppress(ma.BuildError, ma.InvalidInputError):
            build()
        if trouble in OUTAGES:
            Switch(trouble).turn(on=False)
        texts = {path: text for path, text in texts.items() if text not in ("auto", "9007199254740993")}

        build()
        upload(scratch := next(stores), "texts", texts)
        ma.build(pipeline(folder := Path(f"scratch-{step}")), store=scratch)
        assert outputs(store, Path("published")) == outputs(scratch, folder), (seed, step, trouble)
        assert ma.build(nodes, store=store) == {}


@pytest.mark.parametrize("seed", range(2))
def test_troubled_histories(root, seed):
    history(root, seed, 6)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(2, 20))
def test_many_troubled_histories(root, seed):
    history(root, seed, 20)
