"""Keyed tables: upserts, deletions and the changes since a version."""

from datetime import date

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import upload


def write(store, rows=None, delete=None, **options):
    with store.table("t").write(**options) as out:
        if delete is not None:
            out.delete_rows(delete)
        if rows is not None:
            out.write_dataframe(pl.DataFrame(rows))
    return store.table("t")


def test_a_modify_upserts_and_deletes_by_key(any_store):
    write(any_store, {"id": [10, 9, 2], "x": ["a", "b", "c"]}, key="id")
    table = write(any_store, {"id": [9, 10, 11], "x": ["B", "a", "d"]}, delete=[2, 404])
    assert table.key == ("id",) and len(table) == 3
    assert table.dataframe().rows() == [(9, "B"), (10, "a"), (11, "d")] == sorted(table.scan().collect().rows())
    assert sorted(table.changes(1).rows()) == [(2, "removed"), (9, "changed"), (11, "added")]
    assert table.history()["added", "changed", "removed"].row(-1) == (1, 1, 1)
    assert write(any_store, {"id": [9], "x": ["B"]}).version == 2


def test_a_replace_is_compared_by_key(store):
    write(store, {"day": [date(2020, 1, 1)] * 3, "name": ["a/b", "a%2Fb", "c"], "x": [1, 2, 3]}, key=["day", "name"])
    table = write(store, {"day": [date(2020, 1, 1)] * 2, "name": ["a/b", "a%2Fb"], "x": [1, 5]}, mode="replace")
    assert table.changes(1)["name", "change"].rows() == [("a%2Fb", "changed"), ("c", "removed")]
    assert write(store, delete=[(date(2020, 1, 1), "a/b")]).dataframe()["name"].to_list() == ["a%2Fb"]
    assert table.changes(0)["change"].to_list() == ["added", "added"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"id": [1, 7, 7]}, "2 rows have the key id = '7'"),
        ({"id": [1, None], "x": ["a", "lost"]}, "null.*'lost'"),
        ({"id": [1.5]}, "'id' is Float64"),
        ({"ID": [1], "x": [2]}, "no column 'id'. Use one of: ID, x"),
    ],
)
def test_a_key_that_cannot_tell_rows_apart_is_refused(store, rows, message):
    with pytest.raises(ma.InvalidInputError, match=message):
        write(store, rows, key="id")
    assert not store.table("t").exists()


def test_a_key_is_not_repeated_across_the_frames_of_one_commit(store):
    with pytest.raises(ma.InvalidInputError, match="2 rows have the key"), store.table("t").write(key="id") as out:
        out.write_dataframe(pl.DataFrame({"id": [1]}))
        out.write_dataframe(pl.DataFrame({"id": [1]}))


def test_only_a_replace_changes_the_key(store):
    table = write(store, {"id": [1], "x": [2]})
    for refused in (
        lambda: write(store, {"id": [2]}, key="id"),
        lambda: write(store, delete=[1]),
        lambda: table.changes(1),
    ):
        with pytest.raises(ma.InvalidInputError, match="key"):
            refused()
    assert write(store, {"id": [1], "x": [2]}, key="x", mode="replace").key == ("x",)


def test_a_media_set_has_the_same_vocabulary(store):
    upload(store, "m", {"b": "1", "a": "2", "c": "3"})
    upload(store, "m", {"b": "changed", "a": "2"}, delete=["c"])
    media = store.media_set("m")
    assert media.key == ("path",) and media.scan(sort=True).collect().equals(media.dataframe())
    assert media.changes(1).rows() == [("b", "changed"), ("c", "removed")]
    assert [item.read() for item in media.items()] == [b"2", b"changed"]
    assert [item.path for item in media.items(["c", "b"])] == ["b"]
