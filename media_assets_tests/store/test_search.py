import numpy as np
import polars as pl
import pytest

import media_assets as ma


def write(store, rows, delete=(), key="id"):
    with store.table("t").write(key=key) as out:
        if len(delete):
            out.delete_rows(delete)
        out.write_dataframe(pl.DataFrame(rows))
    return store.table("t")


def by_numpy(rows, query, k):
    vectors = rows["vector"].to_numpy().astype(float)
    scores = vectors @ query / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query)
    return rows.with_columns(score=scores).sort("score", descending=True).head(k)


def test_it_finds_what_numpy_finds_on_every_version_and_on_a_branch(any_store):
    chance = np.random.default_rng(0)
    for _ in range(4):
        ids = chance.permutation(300)
        write(
            any_store, {"id": ids[:150], "vector": chance.standard_normal((150, 8), np.float32)}, ids[150:200].tolist()
        )
    branch = write(any_store.fork("other"), {"id": [0], "vector": np.ones((1, 8), np.float32)})
    for table in (*map(any_store.table("t").at, range(1, 5)), branch):
        for where in (None, pl.col("id") % 2 == 0):
            query, rows = chance.standard_normal(8), table.dataframe()
            found = table.search(query, column="vector", k=7, where=where)
            expected = by_numpy(rows if where is None else rows.filter(where), query, 7)
            assert found.drop("score").equals(expected.drop("score"))
            assert found["score"].to_list() == pytest.approx(expected["score"].to_list(), abs=1e-5)
    assert branch.search([2] * 8, k=1)["id", "score"].row(0) == (0, pytest.approx(1))


@pytest.mark.parametrize(
    "dtype", [pl.Array(pl.Float16, 2), pl.Array(pl.Float64, 2), pl.Array(pl.Int8, 2), pl.List(int)]
)
def test_rows_without_a_direction_are_left_out_and_ties_go_by_key(store, dtype):
    vectors = pl.Series([[100, 0], None, [0, 0], [100, 0], [-100, 0]]).cast(dtype)
    table = write(store, {"id": list("edcba"), "^v.*$": vectors, "score": range(5)})
    assert table.search([1, 0], "^v.*$")["id", "score"].rows() == [("b", 1), ("e", 1), ("a", -1)]
    assert table.search([1, 0], "^v.*$", where=pl.col("score") > 3)["id"].to_list() == ["a"]


def test_a_table_that_has_no_result_yet_gives_no_rows(store, folder):
    folder.write({"a.txt": "a"})
    ma.build(ma.map_rows(ma.folder_source("files", folder), name="t")(lambda item: None))
    assert store.table("t").search([1, 0])["path", "score"].is_empty()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"vector": [1, 2, 3]}, "has 3 numbers, and those in 'vector' have 2"),
        ({"vector": [0, 0]}, "not all of them zero"),
        ({"vector": [1, float("nan")]}, "finite"),
        ({"vector": [[1, 2]]}, "one row"),
        ({"vector": "a dog"}, "one row"),
        ({"column": "id"}, "Name a column of vectors"),
        ({"column": "vectr"}, "vectr"),
        ({"column": "ragged"}, "every vector in 'ragged' has 2 numbers"),
        ({"k": 0}, "k cannot be 0"),
        ({"where": "id > 1"}, "Polars expression"),
        ({"where": pl.col("absent") > 1}, "absent"),
    ],
)
def test_bad_input_is_one_clear_error(store, arguments, message):
    table = write(store, {"id": [1, 2], "vector": np.eye(2), "ragged": [[1, 2], [1]]})
    with pytest.raises(ma.InvalidInputError, match=message):
        table.search(**{"vector": [1, 0]} | arguments)
