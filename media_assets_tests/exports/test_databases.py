import datetime as dt
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.exports.databases import Lance, Postgres, postgres_programs, postgres_server
from media_assets_tests.sources.running import commits, counts, run
from media_assets_tests.support import files_under, free_port

KILLS = int(os.environ.get("KILLS", 200))
VECTOR = pl.Array(pl.Float32, 2)


@pytest.fixture(scope="session")
def server():
    if not (programs := postgres_programs()):
        assert not os.environ.get("CI")
        pytest.skip("PostgreSQL with pgvector is not installed: see install-postgres.sh")
    with postgres_server(programs) as url:
        yield url


@pytest.fixture
def postgres(server):
    Postgres(f"{server}/postgres").sql(f"CREATE DATABASE {(name := f't{uuid.uuid4().hex}')}")
    return Postgres(f"{server}/{name}")


@pytest.fixture
def lance(tmp_path):
    return Lance(tmp_path / "lance")


@pytest.fixture(params=["lance", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


def write(store, rows, delete=(), mode="modify", key="id"):
    with store.table("t").write(mode, key=key) as out:
        if len(delete):
            out.delete_rows(delete)
        out.write_dataframe(pl.DataFrame(rows))


def notes(ids, word="note"):
    vectors = pl.Series([[1, number] for number in ids], dtype=VECTOR)
    return {"id": list(ids), "text": [f"{word} {number}" for number in ids], "vector": vectors}


def assert_equal(database, store, table="index"):
    def ordered(rows):
        return sorted(map(sorted, map(dict.items, rows)), key=lambda row: [str(value) for _, value in row])

    assert ordered(database.rows(table)) == ordered(store.table("t").dataframe().to_dicts())


@pytest.mark.parametrize("count", [10_000, pytest.param(100_000, marks=pytest.mark.long)])
def test_ten_changed_rows_of_many_write_ten(store, database, count):
    write(store, notes(range(count)))
    assert ma.build(export := database.export())["index"].added == count
    before, files = database.row_ids(), files_under("lance")
    write(store, notes([*range(0, count, count // 7 + 1), count, count + 1, count + 2], "new"), delete=[1, 2])
    assert counts(ma.build(export)["index"]) == (3, 7, 2)
    after = database.row_ids()
    assert (len(after - before), len(before - after)) == (10, 9)
    assert sum(len(data) for path, data in files_under("lance").items() if path not in files) < 20_000
    assert ma.build(export) == {}


def test_the_indexes_that_are_asked_for_are_kept_and_find_new_rows(store, database):
    write(store, notes(range(30)))
    run(export := database.export(vector_index="vector", text_index="text"), store)
    for new in ([-5], range(40, 50)):
        write(store, notes(new, "running dogs"))
        run(export, store)
    assert database.indexes() == {"vector", "text"}
    assert database.nearest([1, -5]) == -5 and sorted(database.having("dog")) == [-5, *range(40, 50)]
    assert not isinstance(database, Lance) or database.table().index_stats("vector_idx").num_unindexed_rows == 0
    run(database.export(text_index="text"), store)
    assert database.indexes() == {"text"}


def test_a_per_item_table_is_followed_from_before_its_first_row(store, folder, database):
    @ma.map_rows(ma.folder_source("files", folder, settle=0), name="t")
    def words(item):
        return [{"text": word, "vector": np.float32([1, len(word)])} for word in item.read().decode().split()]

    export = database.export(source=words, vector_index="vector", text_index="text")
    for files in ({"a": ""}, {"a": "one two two", "b": "three"}, {"a": "two"}):
        folder.write(files)
        ma.build(export)
        assert_equal(database, store)
    assert database.indexes() == {"vector", "text"}


def test_names_and_values_stay_data(store, database):
    odd = ["it's", 'a "b"', "x'); DROP TABLE index; --", "%s {} \\N \\", "\t\n", "", "猫"]
    key, text = ['k"); -- %s {0}', "When?"], "^it's *$"
    moments = [dt.datetime(2020, 1, day, tzinfo=dt.UTC) for day in range(1, 8)]
    rows = pl.DataFrame({key[0]: odd, key[1]: moments, text: odd, "vector": [[0.1, 2]] * 7})
    write(store, rows, key=key)
    run(export := database.export(text_index=text), store)
    write(store, rows[1:].with_columns(pl.lit("changed").alias(text)), mode="replace", key=key)
    assert counts(run(export, store)) == (0, 6, 1)
    assert sorted(tuple(row.values()) for row in database.rows()) == sorted(store.table("t").dataframe().rows())


def test_values_of_every_type_arrive(store, database):
    row = {
        "id": 1,
        "real": 0.1,
        "flag": True,
        "bytes": b"\0\xff",
        "day": dt.date(2020, 1, 2),
        "moment": dt.datetime(2020, 1, 2, 3, 4, 5, 6),
        "time": dt.time(1, 2),
        "span": dt.timedelta(days=-1, microseconds=1),
        "price": Decimal("1.50"),
        "words": ["a,b", None, '"'],
        "box": {"x": 1, "names": ["a"]},
        "grid": [[1], [2, 3]],
    }
    more = {"vector": VECTOR, "huge": pl.UInt64, "kind": pl.Enum(["a"]), "pair": pl.Array(pl.Int8, 2), "none": pl.Null}
    rows = pl.DataFrame([row, dict.fromkeys(row) | {"id": 2}]).with_columns(
        pl.Series(name, [value, None], dtype)
        for (name, dtype), value in zip(more.items(), ([0.5, 2], 2**64 - 1, "a", [1, 2], None), strict=True)
    )
    for mode, some in (("replace", rows[:1]), ("modify", rows[1:]), ("modify", rows.with_columns(pl.col("id") + 1))):
        write(store, some, mode=mode)
        run(database.export(), store)
        assert_equal(database, store)
    run(database.export(), store, force=True)
    assert_equal(database, store)


def test_someone_elses_table_is_left_alone(store, database):
    write(store, notes([1]))
    database.create()
    before = commits(store)
    with pytest.raises(ma.BuildError, match="was not made by this export"):
        ma.build(database.export(), strategy="forced")
    assert database.rows() == [{"id": 7}] and commits(store) == before
    database.drop()
    run(database.export(), store)
    with pytest.raises(ma.BuildError, match="was not made by this export"):
        run(database.export("other", table="index"), store)


def test_a_dropped_table_is_filled_again_and_a_trial_store_does_not_empty_it(store, database, tmp_path):
    write(store, notes(range(30)))
    run(export := database.export(), store)
    database.drop()
    assert ma.build(export)["index"].added == 30
    write(trial := ma.Store(tmp_path / "trial"), notes([1]))
    with pytest.raises(ma.BuildError, match="has 30 rows that were exported from another store"):
        run(export, trial)
    assert_equal(database, store)
    run(export, trial, confirm_delete=True)
    assert_equal(database, trial)
    ma.build(export)
    assert_equal(database, store)


def test_a_branch_writes_only_to_a_table_of_its_own(store, database):
    write(store, notes([1]))
    shared, own = database.export(), database.export("each", table="of_{branch}")
    ma.build(shared, own)
    write(branch := store.fork("trial"), notes([2]))
    assert list(ma.build(shared, own, branch="trial")) == ["each"]
    for table, expected in (("index", store), ("of_main", store), ("of_trial", branch)):
        assert_equal(database, expected, table)


def test_builds_at_once_take_turns(store, database, many_machines):
    write(store, notes(range(5)))
    run(database.export(), store)

    def change_and_build(number):
        write(store, notes([10 + number, 20 + number]))
        return run(database.export(), store).added

    with ThreadPoolExecutor(3) as threads:
        assert sum(threads.map(change_and_build, range(3))) == 6
    assert_equal(database, store)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ({"vector": [[1.0, 2.0], [1.0]]}, {"vector_index": "vector"}, "gives every vector the same length"),
        ({"v": pl.Series([[1, 2], [1, np.nan]], dtype=VECTOR)}, {}, "{'id': 2}, 'v' holds a vector with"),
        ({"v": pl.Series([[1, None], None], dtype=VECTOR)}, {}, "{'id': 1}, 'v' holds a vector with"),
        ({"vector": [[1.0, 2.0], [1.0]], "text": ["a", "\0"]}, {}, "{'id': 2}, .* (another length|a NUL)"),
        ({"text": [1, 2]}, {"text_index": "text"}, "Name a column of text"),
        ({}, {"text_index": "absent"}, "no column 'absent'"),
        ({"a." * 40: [1, 2]}, {}, "a.a.a"),
    ],
)
def test_what_the_database_cannot_take_changes_nothing(store, database, rows, options, message):
    write(store, notes([1]))
    run(database.export(), store)
    before = database.rows()
    write(store, {"id": [1, 2], **rows}, mode="replace")
    with pytest.raises(ma.InvalidInputError, match=message):
        run(database.export(**options), store)
    assert database.rows() == before


@pytest.mark.parametrize(("kind", "module"), [(Lance, "lancedb"), (Postgres, "psycopg")])
def test_a_missing_extra_is_named(store, monkeypatch, kind, module):
    write(store, notes([1]))
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ma.MissingExtraError, match=r"\.\[(lancedb|postgres)\]"):
        run(kind("lance" if kind is Lance else "postgresql://127.0.0.1:1/x").export(), store)


def test_postgres_shows_a_build_whole_or_not_at_all_and_keeps_views(store, postgres):
    write(store, notes(range(3000), "a"))
    run(export := postgres.export(), store)
    postgres.sql("CREATE VIEW seen AS SELECT count(*), count(DISTINCT left(text, 1)) AS words FROM index")
    seen, done = set(), threading.Event()

    def watch():
        with postgres.connect() as connection:
            while not done.wait(0.002):
                seen.update(connection.execute("SELECT * FROM seen"))

    (watcher := threading.Thread(target=watch)).start()
    try:
        for word, more in (("b", {}), ("c", {"new": 1})):
            write(store, notes(range(3000), word) | more)
            run(export, store)
        before = postgres.rows()
        postgres.sql("ALTER TABLE index ADD CHECK (text <> 'd 2999')")
        write(store, notes(range(3000), "d"))
        with pytest.raises(ma.BuildError, match="violates check constraint"):
            run(export, store)
    finally:
        done.set()
        watcher.join()
    assert seen == {(3000, 1)} and postgres.rows() == before


def test_a_server_that_is_down_is_one_error_and_no_password_is_kept_or_shown(store, postgres):
    write(store, notes([1]))
    before = commits(store)
    down = Postgres(f"postgresql://me:w0rd@127.0.0.1:{free_port()}/db?sslpassword=w0rd").export()
    assert "cannot be reached" in str(ma.plan(down).dataframe().rows())
    with pytest.raises(ma.MediaAssetsError, match="cannot be reached") as failure:
        ma.build(down)
    assert commits(store) == before
    with pytest.raises(ma.DefinitionError, match="%40") as refusal:
        Postgres("postgresql://me:p@ss/w0rd@127.0.0.1/db").export()
    ma.build(export := postgres.export())
    assert "w0rd" not in f"{failure.value} {refusal.value} {export.description} {files_under(store.url)}"


def test_lancedb_forgets_what_was_purged(store, folder, lance):
    folder.write({"a": "to be erased", "b": "to be kept"})
    files = ma.folder_source("files", folder, settle=0)
    ma.build(export := lance.export(source=ma.map_rows(files, name="t")(lambda item: {"text": item.read().decode()})))
    assert b"erased" in b"".join(files_under(lance.folder).values())
    folder.delete("a")
    store.purge("files", "a")
    ma.build(export)
    assert b"erased" not in b"".join(files_under(lance.folder).values())
    assert_equal(lance, store)


def test_lancedb_in_a_bucket(store, bucket):
    lance = Lance(f"{bucket}/lance", {"endpoint": os.environ["AWS_ENDPOINT_URL"], "allow_http": "true"})
    for ids in ([1, 2], [2, 3]):
        write(store, notes(ids, str(ids)), mode="replace")
        run(lance.export(), store)
        assert_equal(lance, store)


def test_postgres_refuses_a_time_that_it_would_round(store, postgres):
    write(store, {"id": [1, 2], "at": pl.Series([1000, 1001]).cast(pl.Datetime("ns"))})
    with pytest.raises(ma.InvalidInputError, match=r"'id': 2.*nanoseconds"):
        run(postgres.export(), store)


def test_lancedb_refuses_a_folder_in_the_store_or_one_that_its_source_would_take_in(store, folder):
    write(store, notes([1]))
    with pytest.raises(ma.BuildError, match="inside the store"):
        run(Lance(f"{store.url}/lance").export(), store)
    with pytest.raises(ma.DefinitionError, match="would take in"):
        ma.plan(ma.lancedb_export("index", ma.folder_source("files", folder), Path(folder, "lance")))


def build_when_told(database, url, pipe):
    export = database.export(vector_index="vector", text_index="text")
    database.connect()
    pipe.send("ready")
    run(export, ma.Store(url))
    pipe.send("done")


@pytest.mark.parametrize(
    ("database", "kills"),
    [("postgres", 3), *(pytest.param(kind, KILLS, marks=pytest.mark.long) for kind in ("lance", "postgres"))],
    indirect=["database"],
)
def test_after_any_history_with_kills_new_columns_and_new_code_it_equals_the_table(store, database, kills):
    chance, killed, pace, column, code = random.Random(int(os.environ.get("SEED", 0))), 0, 0.0, "x", 0
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__, "psycopg", "pyarrow"])

    def change():
        nonlocal column, code
        column, code = chance.choice([(column, code)] * 6 + [(f"x{killed}", code), (column, code + 1)])
        with store.table("rows").write(chance.choice(["modify"] * 4 + ["replace"]), key="id") as out:
            out.delete_rows(chance.sample(range(12), 3))
            out.write_dataframe(pl.DataFrame({"id": chance.sample(range(12), 4), column: chance.choices([1, 2], k=4)}))

        def spread(row, code=code):
            own = {name: value for name, value in row.items() if name != "id" and value}
            return [own | {"text": f"code {code}", "vector": np.float32([1, n])} for n in range(sum(own.values()))]

        run(ma.map_rows("rows", name="t", workers=1)(spread), store)

    def attempt(seconds):
        """How long the build took, or None if it was killed."""
        ours, theirs = processes.Pipe()
        (process := processes.Process(target=build_when_told, args=(database, store.url, theirs))).start()
        theirs.close()
        ours.recv()
        began = time.monotonic()
        took = ours.poll(seconds) and ours.recv() and time.monotonic() - began
        process.kill()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        return took or None

    while killed < kills:
        change()
        if took := attempt(chance.uniform(0, pace) if pace and chance.random() < 0.8 else 120):
            pace = took
            assert_equal(database, store)
            if chance.random() < 0.1:  # so that first builds are killed too
                database.drop()
        else:
            killed += 1
    run(export := database.export(vector_index="vector", text_index="text"), store)
    assert_equal(database, store)
    assert database.indexes() == {"vector", "text"} and not export.pending(store.head()).reason
