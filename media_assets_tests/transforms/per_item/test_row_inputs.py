"""Per-item tables as the input of `map_rows` and `map_batches`."""

import numpy as np
import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import upload


def test_words_to_vectors_to_sums_stays_incremental_row_by_row(store, calls):
    @ma.map_rows("texts", workers=1)
    def words(item):
        return [{"word": word} for word in item.read().decode().split()]

    def pre(row):
        calls.note(row["word"])
        assert row["word"] != "bad"
        return {"vector": np.array([len(row["word"]), 1], np.float32)}

    vectors = ma.map_batches("vectors", words, preprocess=pre, batchprocess=lambda batch: batch, workers=1)

    @ma.map_rows("vectors", workers=1, batch_limit=2)
    def sums(row):
        return {"sum": row["vector"].sum(), "at": row["path"]}

    def change(*args, **kwargs):
        upload(store, "texts", *args, **kwargs)
        ma.build([vectors, sums])
        rows = store.table("sums").dataframe()
        assert rows["path"].to_list() == rows["at"].to_list()
        return calls.take(), rows["path", "sum"].rows()

    assert change({"a": "x bad yy x", "b": "yy"}) == (["bad", "x", "yy"], [("a", 2), ("a", 3), ("a", 2), ("b", 3)])
    ((path, error),) = store.table("vectors").failures()["path", "error"].rows()
    assert path == "a" and "'word': 'bad'" in error
    assert change({"a": "zzz x bad", "c": "yy"}, delete=["b"]) == (["zzz"], [("a", 4), ("a", 2), ("c", 3)])
    assert change(delete=["a"]) == ([], [("c", 3)])
    assert store.table("vectors").failures().is_empty()


def test_a_row_that_is_out_of_reach_keeps_its_items_old_rows(store, tmp_path):
    service = tmp_path / "up"

    @ma.map_rows("texts", workers=1)
    def words(item):
        return [{"word": word} for word in item.read().decode().split()]

    @ma.map_rows(words, workers=1, retries=0)
    def out(row):
        if row["word"] == "far" and not service.exists():
            raise ConnectionError
        return dict(row)

    for text, expected in (("a b", ["a", "b"]), ("c far", ["a", "b"])):
        upload(store, "texts", {"one": text})
        ma.build(out)
        assert store.table("out").dataframe()["word"].to_list() == expected
    service.touch()
    ma.build(out)
    assert store.table("out").dataframe().rows() == [("one", "c"), ("one", "far")]


def test_a_table_that_was_not_written_per_item_is_refused(store):
    with store.table("plain").write() as out:
        out.write_dataframe(pl.DataFrame({"n": [1]}))
    with pytest.raises(ma.InvalidInputError, match="'plain' has no key"):
        ma.build(ma.map_rows("plain", name="out")(lambda row: None))
