import numpy as np
import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.store.helpers import MIB, objects


def write(store, mode="modify", **columns):
    with store.table("t").write(mode) as out:
        out.write_dataframe(pl.DataFrame(columns))


def test_rows_keep_their_order_through_modify_replace_and_restore(any_store):
    for n in (3, 1, 2):
        write(any_store, n=[n, n])
    assert any_store.table("t").dataframe()["n"].to_list() == [3, 3, 1, 1, 2, 2]
    write(any_store, "replace", n=[3, 9])
    table = any_store.table("t")
    assert table.diff(1).rows() == [("removed", 3), ("added", 9)]
    table.restore(2)
    assert table.scan().collect()["n"].to_list() == [3, 3, 1, 1]
    assert table.history()["total"].to_list() == [2, 4, 6, 2, 4]


def test_a_modify_adds_columns_and_a_clash_names_the_column(any_store):
    write(any_store, n=[1])
    write(any_store, n=[2], label=["two"])
    with pytest.raises(ma.InvalidInputError, match="column 'n'"):
        write(any_store, n=["three"])
    assert any_store.table("t").dataframe().rows() == [(1, None), (2, "two")]


def test_odd_column_names_are_kept(store):
    columns = {"*": [1], "^a.*$": [2], "": [3], "a b": [4]}
    write(store, **columns)
    write(store, more=[5])
    assert store.table("t").dataframe().to_dict(as_series=False) == {
        name: [*values, None] for name, values in columns.items()
    } | {"more": [None, 5]}


def test_a_segment_too_large_to_fetch_whole_is_scanned_in_place(any_store):
    values = np.random.default_rng(0).random(400_000)
    write(any_store, x=values)
    assert max(objects(any_store, "segments").values()) > 2 * MIB
    assert (ma.Store().table("t").dataframe()["x"].to_numpy() == values).all()
    write(ma.Store(), x=values, y=values)
    assert ma.Store().table("t").scan().select(pl.len(), pl.col("y").count()).collect().row(0) == (800_000, 400_000)
