"""A call depends on the columns that it read, and `keep=` carries the others past it."""

import json
import pickle
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import upload


def table(store, name, key=None, **columns):
    with store.table(name).write("replace", key=key) as out:
        out.write_dataframe(pl.DataFrame(columns))


def test_a_cover_page_costs_one_call(store, calls):
    @ma.map_rows("docs", workers=1)
    def pages(item):
        return [{"page": page, "text": text} for page, text in enumerate(item.read().decode().split(), 1)]

    def lengths(batch):
        calls.note(batch["text"])
        return {"n": [len(text) for text in batch["text"]]}

    vectors = ma.map_batches(
        "vectors", pages, preprocess=lambda row: {"text": row["text"]}, batchprocess=lengths, keep=["page"], workers=1
    )
    upload(store, "docs", {"a": "one three"})
    ma.build(vectors)
    calls.take()
    upload(store, "docs", {"a": "cover one three", "b": "three"})
    ma.build(vectors)
    assert calls.take() == [["cover"]]
    assert store.table("vectors").dataframe().rows() == [("a", 1, 5), ("a", 2, 3), ("a", 3, 5), ("b", 1, 5)]


def test_results_follow_what_was_read_through_branches_misses_and_a_collection(store, calls):
    @ma.map_rows("t", workers=1)
    def picked(row):
        calls.note(row["kind"])
        return {"value": row["a"] if row["kind"] == "a" else row.get("b")}

    def build(**columns):
        table(store, "t", "id", **columns)
        ma.build(picked)
        store.gc(keep_days=0, grace_hours=0)
        return calls.take(), store.table("picked").dataframe()["value"].to_list()

    assert build(id=[1, 2], kind=["a", "b"], a=[1, 2]) == (["a", "b"], [1, None])
    assert build(id=[3, 4], kind=["a", "b"], a=[1, 9], c=[0, 0]) == ([], [1, None])
    assert build(id=[3, 4], kind=["a", "b"], a=[1, 9], b=[7, 8]) == (["b"], [1, 8])
    assert build(id=[3, 4, 5, 6], kind=["a", "b", "a", "a"], a=[1, 9, 5, 5], b=[0, 8, 1, 1]) == (["a"], [1, 8, 5, 5])


@pytest.mark.parametrize(
    ("read", "reads_all"),
    [
        (lambda row: row["label"] if row else None, False),
        (lambda row: row.get("label"), False),
        (lambda row: json.dumps(dict(row)), True),
        (lambda row: str({**row}), True),
        (lambda row: str(pickle.loads(pickle.dumps(row)).get("note")), True),
        (lambda row: str(row | {}), True),
    ],
)
def test_a_lookup_depends_on_the_columns_that_it_read(store, calls, read, reads_all):
    @ma.map_rows("files", lookups={"labels": "labels"}, workers=1)
    def labelled(item, labels):
        calls.note(item.path)
        return {"label": read(labels[item.path])}

    upload(store, "files", {"a": "1", "b": "2"})
    table(store, "labels", path=["a", "b"], label=["x", "y"])
    ma.build(labelled)
    calls.take()
    table(store, "labels", path=["a", "b"], label=["x", "z"], note=[None, None])
    ma.build(labelled)
    assert calls.take() == (["a", "b"] if reads_all else ["b"])


def test_a_row_where_a_dict_is_needed_says_what_to_write(store):
    table(store, "t", "id", id=[1])
    with pytest.raises(ma.BuildError, match=r"pass dict\(row\)"):
        ma.build(ma.map_rows("t", name="out", workers=1)(lambda row: {"text": json.dumps(row)}))


def test_labels_survive_a_resize_and_follow_a_correction_with_no_call(store, calls):
    def put(**labels):
        with store.media_set("photos").write() as out:
            for path, metadata in labels.items():
                out.put_media_item(path.encode(), path, metadata=metadata)

    @ma.map_media("photos", keep=["label", "day"], workers=1)
    def small(item):
        calls.note("small")
        return ma.File(item.read().upper(), metadata={"small": True})

    @ma.map_rows(small, keep=["label", "day"], workers=1)
    def sizes(item):
        calls.note("sizes")
        return {"n": item.size}

    put(a={"label": "cat", "day": date(2020, 1, 2), "other": 1}, b={})
    ma.build(sizes)
    assert len(calls.take()) == 4
    put(b={"label": "dog"})
    ma.build(sizes)
    assert calls.take() == []
    assert store.media_set("small").get_media_item_by_path("b").metadata == {"label": "dog", "small": True}
    assert store.table("sizes").dataframe().rows(named=True) == [
        {"path": "a", "n": 1, "label": "cat", "day": date(2020, 1, 2)},
        {"path": "b", "n": 1, "label": "dog", "day": None},
    ]


def test_a_rows_columns_become_metadata(store):
    table(store, "t", "id", id=[1], text=["a"], label=["cat"])
    ma.build(ma.map_media("t", name="files", keep=["label", "id"], workers=1)(lambda row: row["text"]))
    assert store.media_set("files").get_media_item_by_path("1.txt").metadata == {"id": 1, "label": "cat"}


def test_changing_keep_costs_no_call(store, calls):
    def double(row):
        calls.note(row["n"])
        return {"double": 2 * row["n"]}

    table(store, "t", "id", id=[1], n=[2], label=["cat"])
    for keep, row in ((), (1, 4)), (["label", "id"], (1, "cat", 4)), ((), (1, 4)):
        ma.build(ma.map_rows("t", keep=keep, workers=1)(double))
        assert store.table("double").dataframe().rows() == [row]
    assert calls.take() == [2]


def test_a_column_that_is_kept_and_returned_is_refused(store):
    table(store, "t", "id", id=[1], n=[2])
    with pytest.raises(ma.InvalidInputError, match="'n' is in keep=, and the function returns it too"):
        ma.build(ma.map_rows("t", name="out", keep=["n"], workers=1)(lambda row: {"n": 3}))


@pytest.mark.parametrize("source", ["t", "m"])
@pytest.mark.parametrize("option", ["keep", "by"])
def test_an_unknown_column_is_refused_before_any_call(store, calls, source, option):
    table(store, "t", "id", id=[1], label=["cat"])
    with store.media_set("m").write() as out:
        out.put_media_item(b"a", "a", metadata={"label": "cat"})
    form = ma.map_groups if option == "by" else ma.map_rows
    with pytest.raises(ma.InvalidInputError, match=rf"{option}=: there is no column 'lable'\. Use one of: .*label"):
        ma.build(form(source, name="out", **{option: ["lable"]})(lambda each: calls.note(1)))
    assert calls.take() == []


def test_a_csv_file_is_an_input_and_a_lookup(store, calls):
    labels = ma.VirtualTableInput("labels.csv", key="id")

    @ma.map_rows(labels, workers=1, batch_limit=1)
    def upper(row):
        calls.note(row["label"])
        return {"upper": row["label"].upper()}

    @ma.map_rows("files", lookups={"labels": labels}, workers=1)
    def labelled(item, labels):
        calls.note(item.path)
        return {"label": labels.get(item.path, {}).get("label")}

    def build(text):
        Path("labels.csv").write_text(text)
        ma.build(upper, labelled)
        assert ma.build(upper, labelled) == {}
        return calls.take()

    upload(store, "files", {"1": "x", "3": "y"})
    assert build("id,label\n1,cat\n2,dog\n") == ["1", "3", "cat", "dog"]
    assert build("id;label;note\n2;dog;\n1;cat;\n") == []
    assert build("id;label;note\n3;owl;\n1;cat;seen\n") == ["3", "owl"]
    assert store.table("upper").dataframe().rows() == [(1, "CAT"), (3, "OWL")]
    assert store.table("labelled").dataframe().rows() == [("1", "cat"), ("3", "owl")]
    assert build("id;label;note\n") == ["1"]
    assert len(store.table("upper")) == 0


@pytest.mark.parametrize(
    ("key", "message"),
    [("label", "2 rows have the key label = 'cat'"), ("di", "Use one of: id, label"), ((), "no key")],
)
def test_a_csv_file_without_a_sound_key_is_refused(store, key, message):
    Path("labels.csv").write_text("id,label\n1,cat\n2,cat\n")
    with pytest.raises(ma.InvalidInputError, match=message):
        ma.build(ma.map_rows(ma.VirtualTableInput("labels.csv", key=key), name="out")(lambda row: None))


def test_a_purge_erases_what_was_kept_by_column(store):
    @ma.map_rows("m", workers=1)
    def texts(item):
        return {"text": item.read().decode(), "other": 1}

    @ma.map_rows(texts, workers=1)
    def loud(row):
        return {"loud": row["text"].upper()}

    upload(store, "m", {"a": "secret", "b": "plain"})
    ma.build(loud)
    store.purge("m", "a")
    entries = store.head().repository.segments
    files = [each.location for each in store.head().state.indexes["results"]]
    places = {place for file in files for place in entries.read(file)["location"].drop_nulls()}
    kept = str([entries.read(place).rows() for place in places])
    assert ("PLAIN" in kept, "SECRET" in kept) == (True, False)


def test_a_null_in_an_array_is_no_nan_and_leaves_other_rows_alone(store):
    rows = ma.map_rows("t", name="rows", workers=1)(lambda row: {"text": str(row["whole"].tolist())})
    groups = ma.map_groups("t", by="id", name="groups", workers=1)(lambda rows: {"n": rows["real"][0].null_count()})
    whole = pl.Series([[2**53 + 1, 2], [3, None]], dtype=pl.Array(pl.Int64, 2))
    for value, nulls in (None, 1), (float("nan"), 0):
        table(store, "t", "id", id=[1, 2], whole=whole, real=pl.Series([[value]] * 2, dtype=pl.Array(pl.Float64, 1)))
        ma.build(rows, groups)
        assert store.table("groups").dataframe()["n"].to_list() == [nulls] * 2
    assert store.table("rows").dataframe()["text"].to_list() == [f"[{2**53 + 1}, 2]", "[3.0, nan]"]


def test_a_key_of_another_type_is_another_row(store):
    node = ma.map_rows("t", name="out", workers=1)(lambda row: {"text": json.dumps(dict(row))})
    for key in 1, "1":
        table(store, "t", "id", id=[key])
        ma.build(node)
        assert store.table("out").dataframe().rows() == [(key, json.dumps({"id": key}))]


@pytest.mark.parametrize("key", [True, datetime(2020, 1, 1, 12), datetime(2020, 1, 1, tzinfo=UTC), date(2020, 1, 1)])
def test_a_key_of_any_type_is_found(store, key):
    table(store, "t", "id", id=[key])
    ma.build(ma.map_rows("t", name="out", lookups={"t": "t"}, workers=1)(lambda row, t: {"found": row["id"] in t}))
    assert store.table("out").dataframe()["found"].to_list() == [True]
