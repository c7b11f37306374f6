"""What is called, and what the output holds, as the input changes."""

import io

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import contents, files_under, upload

PNG = b"\x89PNG\r\n\x1a\n\0\0\0"
JPEG = b"\xff\xd8\xff\xe0\0\0"


def shouting(calls, source="texts", **options):
    @ma.map_media(source, **options)
    def loud(item):
        calls.note(item.read().decode())
        return item.read().upper()

    return loud


def test_only_new_and_changed_items_are_called(any_store, calls):
    loud = shouting(calls)
    upload(any_store, "texts", {"a.txt": "a", "b.txt": "b", "c.txt": "c"})
    ma.build(loud)
    assert calls.take() == ["a", "b", "c"]

    upload(any_store, "texts", {"a.txt": "a2", "d.txt": "d"}, delete=["b.txt"])
    summary = ma.build(loud)["loud"]

    assert calls.take() == ["a2", "d"]
    assert contents(any_store, "loud") == {"a.txt": "A2", "c.txt": "C", "d.txt": "D"}
    assert (summary.added, summary.changed, summary.removed, summary.total) == (1, 1, 1, 3)


def test_a_second_build_calls_nothing_and_writes_nothing(store, folder, calls):
    folder.write({"a.txt": "a"})
    loud = shouting(calls, ma.folder_source("texts", folder, settle=0))
    ma.build(loud)
    calls.take()
    before = files_under(store.url)

    ma.build(loud)
    ma.build("texts", "loud", [loud], strategy="non-recursive")

    assert calls.take() == []
    assert files_under(store.url) == before


def test_a_shrinking_item_loses_its_surplus_outputs_and_a_deleted_one_all_of_them_at_every_level(store):
    @ma.map_media("books")
    def pages(item):
        for number in range(int(item.read())):
            yield ma.File(f"page {number}", name=f"{number}.txt")

    @ma.map_rows(pages)
    def lengths(item):
        return {"length": item.size}

    upload(store, "books", {"long": "5", "other": "1"})
    ma.build(lengths)
    upload(store, "books", {"long": "3"}, delete=["other"])
    ma.build(lengths)

    assert store.table("lengths").dataframe()["path"].to_list() == ["long/0.txt", "long/1.txt", "long/2.txt"]


def test_an_item_overwritten_twice_between_builds_costs_one_call_even_across_batches(store, calls):
    for text in ("v1", "v2", "v3"):
        upload(store, "texts", {"a.txt": text})
    ma.build(shouting(calls, batch_limit=1))
    assert calls.take() == ["v3"]


@pytest.mark.parametrize("limit", [None, 1])
def test_a_replaced_input_is_compared_item_by_item(store, calls, limit):
    loud = shouting(calls, batch_limit=limit)
    upload(store, "texts", {"same.txt": "same", "edited.txt": "old", "dropped.txt": "x"})
    ma.build(loud)
    calls.take()
    kept = store.media_set("loud").dataframe().filter(path="same.txt")

    upload(store, "texts", {"same.txt": "same", "edited.txt": "new"}, mode="replace")
    ma.build(loud)

    assert calls.take() == ["new"]
    assert contents(store, "loud") == {"same.txt": "SAME", "edited.txt": "NEW"}
    origin = store.media_set("texts").dataframe().filter(path="same.txt")["media_item_rid"]
    assert store.media_set("loud").dataframe().filter(path="same.txt").equals(kept.with_columns(derived_from=origin))


def test_moved_duplicated_and_restored_files_cost_no_call(any_store, calls):
    loud = shouting(calls)
    upload(any_store, "texts", {"a.txt": "a", "twin.txt": "a", "b.txt": "b"})
    ma.build(loud)
    assert calls.take() == ["a", "b"]
    upload(any_store, "texts", {"moved/a.md": "a"}, delete=["a.txt", "b.txt"])
    ma.build(loud)
    upload(any_store, "texts", {"b.txt": "b"})

    assert ma.build(loud)["loud"].reused == 1
    assert calls.take() == []
    assert contents(any_store, "loud") == {"b.txt": "B", "moved/a.md": "A", "twin.txt": "A"}


def test_main_reuses_what_a_branch_built(store, calls):
    upload(store, "texts", {"a.txt": "a"})
    ma.build(shouting(calls), branch="trial")
    assert not store.media_set("loud").exists()
    ma.build(shouting(calls))
    assert calls.take() == ["a"]
    assert contents(store, "loud") == {"a.txt": "A"}


def test_a_function_that_looks_at_the_path_runs_again_for_another_path(store, calls):
    @ma.map_rows("texts")
    def names(item):
        calls.note(item.path)
        return {"name": item.path.upper()}

    upload(store, "texts", {"a": "same", "b": "same"})
    ma.build(names)
    upload(store, "texts", {"c": "same"}, delete=["a"])
    ma.build(names)

    assert calls.take() == ["a", "b", "c"]
    assert store.table("names").dataframe().rows() == [("b", "B"), ("c", "C")]


def test_new_metadata_reruns_only_the_functions_that_look_at_it(store, calls):
    @ma.map_rows("texts")
    def labels(item):
        calls.note("labels")
        return {"label": item.metadata["label"]}

    nodes = [labels, shouting(calls)]
    for label in ("cat", "dog"):
        with store.media_set("texts").write() as out:
            out.put_media_item(b"a", "a.txt", metadata={"label": label})
        ma.build(nodes)

    assert calls.take() == ["a", "labels", "labels"]
    assert store.table("labels").dataframe().rows() == [("a.txt", "dog")]


def test_an_unchanged_result_causes_no_work_downstream(store, calls):
    loud = shouting(calls)

    @ma.incremental()
    @ma.transform(src=ma.MediaSetInput(loud))
    def watcher(src):
        calls.note("watcher")

    upload(store, "texts", {"a.txt": "a"})
    ma.build(watcher)
    calls.take()
    upload(store, "texts", {"a.txt": "A"})
    ma.build(watcher)

    assert calls.take() == ["A"]
    assert store.media_set("loud").version == 1


def test_an_upload_into_the_output_is_undone_with_no_calls(store, calls):
    upload(store, "texts", {"a.txt": "a", "b.txt": "b"})
    ma.build(shouting(calls))
    calls.take()
    upload(store, "loud", {"stray.txt": "x"}, delete=["a.txt"])
    ma.build(shouting(calls))
    assert calls.take() == []
    assert contents(store, "loud") == {"a.txt": "A", "b.txt": "B"}


def test_accepts_filters_by_type_and_widening_it_calls_only_the_newcomers(store, calls):
    upload(store, "texts", {"a.csv": "a", "b.json": "b", "c.md": "c"})
    ma.build(shouting(calls, accepts="TEXT/*"))
    assert calls.take() == ["a", "c"]
    ma.build(shouting(calls, accepts=["text/csv", "application/json"]))
    assert calls.take() == ["b"]
    assert contents(store, "loud") == {"a.csv": "A", "b.json": "B"}


def test_results_are_named_after_their_input(store):
    @ma.map_media("pictures")
    def results(item):
        return {
            "a.png": JPEG,
            "a.jpg": io.BytesIO(JPEG),
            "caption.png": "a cat",
            "dropped.png": None,
            "many.png": [PNG, None, JPEG],
            "named.png": ma.File(PNG, "small.png", metadata={"width": 1}),
            "placed.png": ma.File(PNG, path="elsewhere/x.png"),
            "kept.png": item,
        }[item.path]

    with store.media_set("pictures").write() as out:
        rids = {
            name: out.put_media_item(PNG, f"{name}.png")
            for name in ("a", "caption", "dropped", "many", "named", "placed", "kept")
        }
        out.put_media_item(JPEG, "a.jpg")
    ma.build(results)

    output = store.media_set("results")
    assert output.dataframe()["path", "derived_from_path"].rows() == [
        ("a.jpg", "a.jpg"),
        ("a.png.jpg", "a.png"),
        ("caption.png.txt", "caption.png"),
        ("elsewhere/x.png", "placed.png"),
        ("kept.png", "kept.png"),
        ("many.png/0001.png", "many.png"),
        ("many.png/0003.jpg", "many.png"),
        ("named.png/small.png", "named.png"),
    ]
    assert output.get_media_item_by_path("named.png/small.png").metadata == {"width": 1}
    assert output.get_media_item_by_path("kept.png").read() == PNG
    assert output.dataframe().filter(pl.col("path") == "a.png.jpg")["derived_from"].item() == rids["a"]


def test_two_inputs_that_claim_one_path_both_fail_until_one_gives_way(store, calls):
    @ma.map_media("texts")
    def placed(item):
        calls.note(item.read().decode())
        return ma.File(item.read(), path=item.read().decode()[0])

    upload(store, "texts", {"first": "x1", "bystander": "y"})
    ma.build(placed)
    upload(store, "texts", {"second": "x2"})
    ma.build(placed)

    errors = dict(store.media_set("placed").failures()["path", "error"].rows())
    assert "'second'" in errors["first"] and "'first'" in errors["second"]
    assert contents(store, "placed") == {"y": "y"}

    upload(store, "texts", delete=["second"])
    ma.build(placed)
    assert contents(store, "placed") == {"x": "x1", "y": "y"}
    assert store.media_set("placed").failures().is_empty()
    assert calls.take() == ["x1", "x2", "y"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_limit": 0}, "batch_limit cannot be 0"),
        ({"batch_limt": 5}, "Did you mean 'batch_limit'"),
        ({"accepts": ".jpg"}, "not a mime type"),
        ({"rebuild": "explict"}, "Did you mean 'explicit'"),
        ({"retry_on": ["OSError"]}, "exception classes"),
        ({"setup": dict}, r"f\(item, state\)"),
    ],
)
def test_a_wrong_option_is_an_error_at_definition_time(calls, options, message):
    with pytest.raises(ma.DefinitionError, match=message):
        shouting(calls, **options)
