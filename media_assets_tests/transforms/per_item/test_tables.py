"""The rows and column types that `map_rows` makes."""

import json
from dataclasses import dataclass
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import upload


def parsing(**options):
    @ma.map_rows("documents", **options)
    def parsed(item):
        return json.loads(item.read())

    return parsed


def put(store, delete=(), **documents):
    upload(store, "documents", {path: json.dumps(value) for path, value in documents.items()}, delete)


def test_one_row_several_or_none(any_store):
    put(any_store, one={"n": 1}, several=[{"n": 3}, {"n": 2}], none=None, blank={})
    ma.build(parsing())
    assert any_store.table("parsed").dataframe().rows() == [("blank", None), ("one", 1), ("several", 3), ("several", 2)]


def test_columns_follow_the_rows_that_are_live(store):
    put(store, a={"n": 1, "tags": []})
    ma.build(parsing())
    alone = store.table("parsed").dataframe()

    put(store, b={"n": 2.5, "tags": [{"k": "v"}], "extra": True})
    ma.build(parsing())
    assert store.table("parsed").dataframe().rows() == [("a", 1.0, [], None), ("b", 2.5, [{"k": "v"}], True)]

    put(store, delete=["b"])
    ma.build(parsing())
    after = store.table("parsed").dataframe()
    assert (after.schema, after.rows()) == (alone.schema, alone.rows())


def test_a_value_that_an_item_dropped_does_not_come_back_with_its_column(store):
    for documents in ({"a": {"x": "old"}, "pad": [{}] * 9}, {"a": {}}, {"b": {"x": "new"}}):
        put(store, **documents)
        ma.build(parsing())
    assert store.table("parsed").dataframe().filter(pl.col("path") != "pad").rows() == [("a", None), ("b", "new")]


def test_a_clash_of_types_names_the_column_and_commits_nothing(store):
    put(store, a={"n": 1})
    ma.build(parsing())
    put(store, b={"n": "one"})
    with pytest.raises(ma.InvalidInputError, match="column 'n'"):
        ma.build(parsing())
    assert store.table("parsed").dataframe().rows() == [("a", 1)]


def test_a_declared_schema_fixes_types_and_order_even_with_no_rows(store):
    node = parsing(schema={"b": pl.Float32, "a": pl.List(pl.Int8)})
    put(store)
    ma.build(node)
    declared = {"path": pl.String, "b": pl.Float32, "a": pl.List(pl.Int8)}
    assert store.table("parsed").dataframe().schema == declared
    put(store, x={"a": [1], "b": 2}, y={})
    ma.build(node)
    rows = store.table("parsed").dataframe()
    assert (rows.schema, rows.rows()) == (declared, [("x", 2.0, [1]), ("y", None, None)])


def test_python_and_numpy_values_keep_their_types_also_when_reused(store):
    @dataclass
    class Found:
        vector: object
        score: object
        day: date
        moment: datetime
        raw: bytes

    @ma.map_rows("documents")
    def found(item):
        vector = np.arange(3, dtype="float32") if item.size > 1 else None
        return Found(vector, np.float32(0.5), date(2020, 1, 2), datetime(2020, 1, 2, tzinfo=UTC), b"\0")

    put(store, a=10, b=1)
    ma.build(found)
    put(store, c=10)
    ma.build(found)

    rows = store.table("found").dataframe()
    assert rows.dtypes[1:] == [pl.Array(pl.Float32, 3), pl.Float32, pl.Date, pl.Datetime("us", "UTC"), pl.Binary]
    assert rows["vector"].to_list() == [[0, 1, 2], None, [0, 1, 2]]


def test_a_result_that_no_table_can_hold_is_that_items_failure(store):
    @ma.map_rows("documents")
    def odd(item):
        return {"good": {"n": 1}, "scalar": 7, "set": {"n": {1}}, "path": {"path": "other"}}[item.path]

    put(store, good=1, scalar=2, set=3, path=4)
    ma.build(odd)

    errors = dict(store.table("odd").failures()["path", "error"].rows())
    assert "Return a dict" in errors["scalar"] and "'n' holds a set" in errors["set"] and "taken" in errors["path"]
    assert store.table("odd").dataframe().rows() == [("good", 1)]


def test_an_array_that_the_function_fills_again_keeps_each_items_values(store):
    upload(store, "in", {f"{size}.txt": "x" * size for size in range(1, 9)})

    @ma.map_rows("in", setup=lambda: np.zeros(2), workers=1)
    def out(item, buffer):
        buffer[:] = item.size
        return {"vector": buffer}

    ma.build(out, store=store)
    assert store.table("out").dataframe()["vector"].to_list() == [[size, size] for size in range(1, 9)]


def test_a_value_that_breaks_a_run_of_plain_rows_is_still_checked(store):
    values = [1, 2, 2**70, 3, 2**200]
    upload(store, "in", {f"{size}.txt": "x" * size for size in range(len(values))})

    @ma.map_rows("in", workers=1)
    def out(item):
        return {"number": values[item.size]}

    ma.build(out, store=store)
    assert store.table("out").dataframe()["number"].to_list() == values[:4]
    assert store.table("out").failures()["path"].to_list() == ["4.txt"]
