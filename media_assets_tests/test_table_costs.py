"""What tables of awkward forms cost, in bytes and counts: heavy rows, many shapes, and keys that are data."""

import random
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import media_assets as ma
from media_assets.store.rows import portions, segments
from media_assets.transforms.per_item import resolver
from media_assets_tests.support import upload

_PORTION, _VECTORS, _DIMENSIONS = 100_000, 10, 512
DOCUMENT_BYTES = 4 * _VECTORS * _DIMENSIONS


def numbered(numbers, folder="a"):
    return {f"{folder}/{number:04}": str(number) for number in numbers}


def embedding(calls, name="vectors", **options):
    def embed(item):
        calls.note(number := int(item.read()))
        return [{"vector": each} for each in vectors_of(number)]

    return ma.map_rows("documents", name=name, workers=1, **options)(embed)


def vectors_of(number):
    return np.random.default_rng(number).random((_VECTORS, _DIMENSIONS), np.float32)


def assert_embedded(store, files, name="vectors"):
    rows = ma.Store(store.url).table(name).dataframe()
    assert rows.columns == ["path", "vector"]
    assert rows["path"].to_list() == [path for path in sorted(files) for _ in range(_VECTORS)]
    assert (rows["vector"].to_numpy() == np.concatenate([vectors_of(int(files[path])) for path in sorted(files)])).all()


@pytest.fixture
def largest_query(monkeypatch):
    """Makes a few megabytes lie in the store as gigabytes would. Gives the bytes of the largest answer since last."""
    for module in (portions, resolver):
        monkeypatch.setattr(module, "PORTION_BYTES", _PORTION)
    for name, value in {"_FULL_BYTES": 2 * _PORTION, "_ROW_GROUP_BYTES": _PORTION // 2}.items():
        monkeypatch.setattr(segments, name, value)
    sizes, collect = [0], pl.LazyFrame.collect

    def weighed(*arguments, **options):
        if isinstance(rows := collect(*arguments, **options), pl.DataFrame):
            sizes.append(rows.estimated_size())
        return rows

    def largest():
        found, sizes[:] = max(sizes), [0]
        return found

    monkeypatch.setattr(pl.LazyFrame, "collect", weighed)
    return largest


def test_heavy_rows_are_read_and_written_a_portion_at_a_time(store, calls, largest_query, monkeypatch):
    monkeypatch.setattr(resolver, "_CHECKPOINT_CALLS", 1)
    vectors = embedding(calls)
    firsts = ma.map_rows(vectors, name="firsts", workers=1)(lambda row: {"first": row["vector"][0]})
    counts = ma.map_groups(vectors, by="path", name="counts", workers=1)(lambda rows: {"n": rows.height})
    upload(store, "documents", files := numbered(range(60)))
    ma.build(vectors)
    assert len(calls.take()) == 60
    assert max(each.weight for each in store.head().manifest("vectors").ledger.segments) < 4 * _PORTION

    largest_query()
    ma.build([firsts, counts])
    upload(store, "documents", files := numbered(range(60), "b"), mode="replace")
    ma.build(vectors)
    assert largest_query() < 5 * _PORTION < 60 * DOCUMENT_BYTES / 2
    assert (calls.take(), len(store.table("vectors").history())) == ([], 2)
    assert store.table("vectors").history().select("added", "changed", "removed").row(-1) == (600, 0, 600)
    assert_embedded(store, files)
    assert store.table("firsts").dataframe()["first"].to_list() == [x for n in range(60) for x in vectors_of(n)[:, 0]]
    assert store.table("counts").dataframe()["n"].to_list() == [_VECTORS] * 60


def test_heavy_results_leave_the_workers_and_memory_in_small_checkpoints(store, monkeypatch):
    sizes, put = [], segments.Segments.put
    monkeypatch.setattr(
        segments.Segments, "put", lambda self, rows: sizes.append(rows.estimated_size()) or put(self, rows)
    )
    upload(store, "documents", numbered(range(50)))
    ma.build(ma.map_rows("documents", name="zeros", workers=1)(lambda item: {"zeros": np.zeros(1 << 20, np.uint8)}))
    assert max(sizes) < 24 << 20 < sum(sizes) / 2


def patterned(item):
    """Each item has columns, nulls and types of its own."""
    chance = random.Random(item.read())
    row = {f"c{n}": chance.choice([n, None]) for n in range(12) if chance.random() < 0.7}
    rare = {"1": {"c0": 0.5}, "2": {"only": {"b": [1]}}, "3": {"only": {"a": None, "b": []}}}
    return row | rare.get(item.read().decode(), {})


def test_what_a_step_remembers_does_not_grow_with_the_shapes_of_its_rows(store):
    upload(store, "documents", numbered(range(400)))
    ma.build(ma.map_rows("documents", workers=1)(patterned))
    assert Path(store.url, store.head().pointers.progress["patterned"]).stat().st_size < 10_000


def test_columns_equal_those_from_scratch_when_rows_of_many_shapes_go(store, tmp_path):
    node, files = ma.map_rows("documents", workers=1)(patterned), numbered(range(120))
    upload(store, "documents", files)
    ma.build(node)
    for turn, gone in enumerate(([1, 2, *range(60, 120)], range(3, 58))):
        upload(store, "documents", delete=numbered(gone))
        files = {path: text for path, text in files.items() if int(text) not in gone}
        upload(fresh := ma.Store(tmp_path / str(turn)), "documents", files)
        for each in (store, fresh):
            ma.build(node, store=each)
        assert_frame_equal(store.table("patterned").dataframe(), fresh.table("patterned").dataframe())


@pytest.mark.parametrize(("nested", "batch_limit"), [(True, None), (False, 6)])
def test_keys_that_are_data_are_refused_past_a_limit(store, monkeypatch, nested, batch_limit):
    @ma.map_rows("documents", workers=1, batch_limit=batch_limit)
    def words(item):
        found = {f"{item.path} {number}": 1 for number in range(100)}
        return {"counts": found} if nested else found

    upload(store, "documents", numbered(range(12)))
    subject = "the dicts in column 'counts'" if nested else "its rows"
    with pytest.raises(ma.InvalidInputError, match=f"words: {subject} have keys that vary .* 1,100 .* Return a list"):
        ma.build(words)
    monkeypatch.setenv("MEDIA_ASSETS_MAX_EXTRA_FIELDS", "1100")
    ma.build(words)
    assert len(store.table("words")) == 12


def test_fields_that_one_row_has_together_are_not_limited(store):
    upload(store, "documents", numbered(range(3)))
    dense = {"features": {str(number): 1.0 for number in range(1500)}}
    ma.build(ma.map_rows("documents", name="wide", workers=1)(lambda item: dense if int(item.read()) else {"error": 1}))
    assert len(store.table("wide").dataframe()["features"].struct.fields) == 1500
