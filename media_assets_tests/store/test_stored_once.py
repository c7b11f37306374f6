"""A heavy result lies in its table and nowhere else, and is still found when it is needed again."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import media_assets as ma
from media_assets.store.maintenance import garbage, verification
from media_assets.store.objects.storage import Storage
from media_assets.transforms.per_item import resolver
from media_assets.transforms.per_item.results import ResultCache
from media_assets_tests.support import upload
from media_assets_tests.test_table_costs import DOCUMENT_BYTES, assert_embedded, embedding, numbered, vectors_of


def copies(store, documents):
    """How many times the store's segments hold the vectors, which do not compress."""
    found = store.head().repository.storage.list("segments")
    return round(sum(each.size for each in found) / (documents * DOCUMENT_BYTES))


def everything(store):
    return b"".join(file.read_bytes() for file in Path(store.url).rglob("*") if file.is_file())


def test_a_build_leaves_one_copy(any_store, calls, monkeypatch):
    monkeypatch.setattr(resolver, "_CHECKPOINT_CALLS", 7)
    upload(any_store, "documents", files := numbered(range(40)))
    ma.build(embedding(calls))
    assert (copies(any_store, 40), len(calls.take())) == (1, 40)
    assert any_store.verify()
    ma.build(embedding(calls, "again"))
    assert calls.take() == []
    assert_embedded(any_store, files, "again")


def test_a_collection_leaves_one_copy_after_merges_and_renames(store, calls):
    for first in range(0, 40, 5):
        upload(store, "documents", numbered(range(first, first + 5)))
        ma.build(embedding(calls))
    for folder in "bc":
        upload(store, "documents", files := numbered(range(40), folder), mode="replace")
        ma.build(embedding(calls))
        assert copies(store, 40) > 1
        store.gc(keep_days=0, grace_hours=0)
        assert copies(store, 40) == 1
    assert store.gc(keep_days=0, grace_hours=0).objects_removed == 0
    assert store.verify()
    assert len(calls.take()) == 40
    assert_embedded(store, files)


def test_results_outlive_the_table_that_held_them(store, calls):
    upload(store, "documents", files := numbered(range(10)))
    ma.build(embedding(calls))
    store.drop("vectors")
    store.gc(grace_hours=0)
    store.purge("documents", "a/0003")
    del files["a/0003"]
    ma.build(embedding(calls))
    assert len(calls.take()) == 10
    assert_embedded(store, files)
    assert store.verify()


def test_a_result_that_several_inputs_share_is_given_to_each_once(store, calls):
    upload(store, "documents", files := {"a": "1", "b": "1", "c": "2"})
    twice = ma.map_rows("documents", name="twice", workers=1)(lambda item: [{"n": int(item.read())}] * 2)

    @ma.map_rows(twice, workers=1)
    def pairs(row):
        calls.note(row["n"])
        return [{"vector": each} for each in vectors_of(row["n"])[:2]]

    ma.build(pairs)
    upload(store, "documents", more := {"d": "1"})
    ma.build(pairs)
    rows = store.table("pairs").dataframe()
    expected = [vectors_of(int(text))[:2] for text in (files | more).values() for _ in range(2)]
    assert (rows["vector"].to_numpy() == np.concatenate(expected)).all()
    assert sorted(map(int, calls.take())) == [1, 2]


def test_a_result_takes_nothing_from_the_table_that_holds_it(store, calls, tmp_path):
    def described(item):
        calls.note(text := item.read().decode())
        own = {"1": {"n": 1, "parts": {"a": 1}}, "2": {"n": 0.5, "parts": {"b": 2}}, "3": {"label": "its own"}}
        return {"text": text * 1000, **own[text]}

    with store.media_set("labelled").write() as out:
        for text in "12":
            out.put_media_item(text.encode(), text, metadata={"label": "carried"})
    ma.build(ma.map_rows("labelled", name="first", keep=["label"], workers=1)(described))
    second = ma.map_rows("documents", name="second", workers=1)(described)
    for each in (store, fresh := ma.Store(tmp_path / "fresh")):
        upload(each, "documents", {"x": "1", "y": "3"})
        ma.build(second, store=each)
    assert sorted(calls.take()) == ["1", "1", "2", "3", "3"]
    assert_frame_equal(store.table("second").dataframe(), fresh.table("second").dataframe())


def test_a_purge_erases_a_path_whose_rows_held_the_result_of_a_copy(store, calls):
    def padded(item):
        calls.note(item.read().decode())
        return {"text": "".join(hashlib.sha256(item.read() + bytes([n])).hexdigest() for n in range(20))}

    node = ma.map_rows("documents", workers=1)(padded)
    upload(store, "documents", {"Q7-secret-Z9": "1", "other": "2"})
    ma.build(node)
    upload(store, "documents", {"copy": "1"})
    assert b"Q7-secret-Z9" in everything(store)
    store.purge("documents", "Q7-secret-Z9")
    assert b"Q7-secret-Z9" not in everything(store)
    ma.build(node)
    assert (len(calls.take()), store.table("padded").dataframe()["path"].to_list()) == (2, ["copy", "other"])
    assert store.verify()


def test_a_collection_takes_the_files_that_a_build_did_not_get_to_delete(store, calls, monkeypatch):
    upload(store, "documents", files := numbered(range(20)))
    with monkeypatch.context() as patch:
        patch.setattr(Storage, "delete", lambda self, location: None)
        ma.build(embedding(calls))
    assert copies(store, 20) == 2
    store.gc()
    assert copies(store, 20) == 1
    assert_embedded(store, files)


@pytest.mark.parametrize("reader", ["gc", "verify", "build"])
def test_results_may_move_while_another_process_is_about_to_read_them(store, calls, monkeypatch, reader):
    """The reader finds the results when a build has just kept them, and reads them after the build has committed."""
    has_looked, has_moved, others, move = Event(), Event(), [], ResultCache.move
    module, name, read = {
        "gc": (garbage, "read_results", lambda: ma.Store().gc(grace_hours=1) is not None),
        "verify": (verification, "read_results", lambda: ma.Store().verify()),
        "build": (resolver, "rows_of", lambda: ma.build(embedding(calls, "again"))),
    }[reader]
    original = getattr(module, name)

    def late(*arguments):
        has_looked.set()
        assert has_moved.wait(60)
        return original(*arguments)

    def moving(*arguments):
        others.append(thread.submit(read))
        assert has_looked.wait(60)
        move(*arguments)

    upload(store, "documents", files := numbered(range(5)))
    monkeypatch.setattr(module, name, late)
    monkeypatch.setattr(ResultCache, "move", moving)
    with ThreadPoolExecutor(1) as thread:
        ma.build(embedding(calls))
        has_moved.set()
        assert others[0].result()
    assert len(calls.take()) == 5
    assert_embedded(store, files, "again" if reader == "build" else "vectors")
    assert store.verify()
