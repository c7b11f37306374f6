"""`lookups=`."""

import os

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import contents, upload


def write(store, name, rows, mode="modify"):
    with store.table(name).write(mode) as out:
        out.write_dataframe(pl.DataFrame(rows))


def test_a_late_corrected_or_deleted_sidecar_reruns_its_item_and_no_other(any_store, calls):
    @ma.map_media("files", accepts="text/plain", lookups={"sidecars": "files"}, workers=1)
    def out(item, sidecars):
        calls.note(item.path)
        sidecar = sidecars.get(item.path + ".csv")
        return item.read() + (sidecar.read() if sidecar else b"")

    def change(*args, **kwargs):
        upload(any_store, "files", *args, **kwargs)
        ma.build(out)
        return calls.take(), contents(any_store, "out")

    assert change({"a": "A", "b": "B", "a.csv": "1"}) == (["a", "b"], {"a": "A1", "b": "B"})
    assert change({"b.csv": "2", "unused.csv": "0"}) == (["b"], {"a": "A1", "b": "B2"})
    assert change({"a.csv": "3", "b.csv": "2"}) == (["a"], {"a": "A3", "b": "B2"})
    assert change(delete=["a.csv"]) == (["a"], {"a": "A", "b": "B2"})
    assert change({"a": "A", "b": "B", "a.csv": "1"}, mode="replace") == ([], {"a": "A1", "b": "B"})


def test_labels_are_looked_up_by_key_and_a_late_one_cures_a_failure(store, calls):
    def pre(item, labels):
        calls.note(key := item.read().decode())
        if key == "4" and key not in labels:
            os._exit(1)
        return {"label": labels[key]["label"], "versions": len(labels.all(key))}

    def model(batch):
        assert "wrong" not in batch["label"]
        return batch

    node = ma.map_batches("out", "texts", preprocess=pre, batchprocess=model, lookups={"labels": ("labels", "id")})
    upload(store, "texts", {"a": "1", "b": "2", "c": "3", "d": "4"})
    write(store, "labels", {"id": [1, 3], "label": ["cat", "wrong"]})
    ma.build(node)
    assert store.table("out").failures()["path"].to_list() == ["b", "c", "d"]
    calls.take()

    write(store, "labels", {"id": [2, 3, 4, 9], "label": ["dog", "fox", "owl", "unused"]})
    assert node.pending(store.head()).items == 3
    ma.build(node)
    assert calls.take() == ["2", "3", "4"]
    assert store.table("out").dataframe().rows() == [("a", "cat", 1), ("b", "dog", 1), ("c", "fox", 2), ("d", "owl", 1)]

    write(store, "labels", {"id": [4, 3, 3, 2, 1], "label": ["owl", "wrong", "fox", "dog", "lion"]}, "replace")
    ma.build(node)
    assert calls.take() == ["1"] and node.pending(store.head()).reason is None


def test_a_missing_key_column_is_named(store):
    upload(store, "texts", {"a": "1"})
    write(store, "labels", {"id": [1]})
    with pytest.raises(ma.InvalidInputError, match="'labels' cannot be looked up by 'path'"):
        ma.build(ma.map_rows("texts", name="out", lookups={"labels": "labels"})(lambda item, labels: None))
