"""Any keyed table feeds a per-item transform, and only the rows that differ cost a call."""

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import contents


def people(store, names, **options):
    with store.table("people").write(key="id", **options) as out:
        out.write_dataframe(pl.DataFrame({"id": list(names), "name": list(names.values())}))


def test_rows_after_a_whole_set_transform_cost_only_what_differs(store, calls):
    @ma.transform(rows=ma.TableInput("people"), out=ma.TableOutput("named", key="id"))
    def named(rows, out):
        out.write_dataframe(rows.scan().filter(pl.col("name") != ""))

    @ma.map_rows(named, workers=1)
    def parts(row):
        calls.note(row["name"])
        return [{"path": part} for part in row["name"].split()]

    people(store, {1: "a b", 2: "c", 10: "d", 11: ""})
    ma.build(parts)
    assert sorted(calls.take()) == ["a b", "c", "d"]
    people(store, {1: "a b", 2: "", 3: "d", 10: "e"})
    ma.build(parts)
    assert calls.take() == ["e"]
    assert store.table("parts").key == ("id",)
    assert store.table("parts").dataframe().rows() == [(1, "a"), (1, "b"), (3, "d"), (10, "e")]


def test_a_function_that_reads_the_key_runs_again_under_another(store, calls):
    @ma.map_rows("people", workers=1)
    def badges(row):
        calls.note(row["name"])
        return {"id": row["id"], "badge": f"{row['name']}{row['id']}"}

    people(store, {1: "a", 2: "a"})
    ma.build(badges)
    assert len(calls.take()) == 2
    assert store.table("badges").dataframe().rows() == [(1, "a1"), (2, "a2")]


def test_rows_become_media(store, calls):
    @ma.map_rows("people", workers=1)
    def words(row):
        return [{"word": word} for word in row["name"].split()]

    @ma.map_media(words, workers=1)
    def files(row):
        calls.note(row["word"])
        return row["word"].upper()

    people(store, {1: "a b", 2: "c"})
    ma.build(files)
    assert contents(store, "files") == {"1/0001.txt": "A", "1/0002.txt": "B", "2.txt": "C"}
    calls.take()
    people(store, {1: "new a b"}, mode="replace")
    ma.build(files)
    assert calls.take() == ["new"]
    assert contents(store, "files") == {"1/0001.txt": "NEW", "1/0002.txt": "A", "1/0003.txt": "B"}


@pytest.mark.parametrize("key", ["../up", "/root", "a//b"])
def test_a_key_that_is_no_path_fails_alone(store, key):
    people(store, {key: "a", "fine": "b"})
    ma.build(ma.map_media("people", name="files", workers=1)(lambda row: row["name"]))
    assert contents(store, "files") == {"fine.txt": "b"}
    assert store.media_set("files").failures()["path"].to_list() == [key]


def test_a_keyed_table_is_looked_up_by_another_column(store, calls):
    people(store, {1: "a", 2: "b"})

    @ma.map_rows("people", lookups={"others": ("people", "name")}, workers=1)
    def partners(row, others):
        return {"partner": others.get("b", {}).get("id")}

    ma.build(partners)
    people(store, {2: "c"})
    ma.build(partners)
    assert store.table("partners").dataframe()["partner"].to_list() == [None, None]
