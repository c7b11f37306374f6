"""A plan says how many calls a build will make, and a build can be held to a number."""

from pathlib import Path

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import upload


def bounds(*what, **options):
    rows = ma.plan(*what, **options).dataframe()
    return {name: tuple(calls) for name, *calls in rows["set", "calls_min", "calls_max", "calls_estimate"].rows()}


@pytest.fixture
def define(calls):
    def define(source, factor=1):
        @ma.map_rows(source, workers=1)
        def words(item):
            calls.note("words")
            return [{"word": word * factor} for word in item.read().decode().split()]

        @ma.map_rows(words, workers=1)
        def lengths(row):
            calls.note("lengths")
            return {"n": len(row["word"])}

        return words, lengths

    return define


def test_the_count_is_exact_where_the_inputs_are_built(store, define):
    words, lengths = define("docs")
    upload(store, "docs", {"a": "x y", "b": "z w"})
    assert bounds(lengths) == {"words": (2, 2, 2), "lengths": (0, None, None)}
    ma.build(words)
    assert bounds(lengths) == {"words": (0, 0, 0), "lengths": (4, 4, 4)}
    ma.build(lengths)
    upload(store, "docs", {"moved": "x y"}, delete=["a"])
    assert bounds(words) == {"words": (0, 0, 0)}
    upload(store, "docs", {"c": "u v", "twin": "u v"})
    assert bounds(lengths) == {"words": (1, 2, 1), "lengths": (0, None, 2)}
    assert bounds(words, strategy="forced")["words"] == (3, 4, 3)
    assert ma.plan(words).dataframe()["seconds"][0] > 0


def test_new_code_costs_every_item_and_reverted_code_none(store, define):
    upload(store, "docs", {"a": "x", "b": "y"})
    for factor, count in (1, 2), (2, 2), (1, 0):
        words, _ = define("docs", factor)
        assert bounds(words)["words"] == (count, count, count)
        assert ma.build(words)["words"].processed == count


def test_a_source_bounds_the_step_after_it(store, folder, define):
    folder.write({"a": "x", "b": "y", "c": "y"})
    words, _ = define(ma.folder_source("docs", folder, settle=0))
    assert bounds(words) == {"docs": (0, 0, 0), "words": (0, 3, 3)}
    assert "(calls: 0 to 3)" in repr(ma.plan(words))
    assert store.sets() == {}


def test_a_changed_label_counts_its_lookups(store):
    @ma.map_rows("docs", lookups={"labels": "labels"}, workers=1)
    def labelled(item, labels):
        return {"label": labels[item.path]["label"]}

    upload(store, "docs", {"a": "x", "b": "y"})
    for label, count in ("1", 2), ("2", 1):
        with store.table("labels").write("replace") as out:
            out.write_dataframe(pl.DataFrame({"path": ["a", "b"], "label": ["0", label], label: [0, 0]}))
        assert bounds(labelled)["labelled"] == (count, count, count)
        assert ma.build(labelled)["labelled"].processed == count


def test_max_calls_holds_across_steps_and_keeps_what_is_done(store, define, calls):
    _, lengths = define("docs")
    upload(store, "docs", {str(n): "x" * n for n in range(1, 6)})
    for made, rows in (["words"] * 4, 4), (["lengths"] * 3 + ["words"], 5):
        with pytest.raises(ma.BuildError, match="stopped at the limit of 4 calls"):
            ma.build(lengths, max_calls=4)
        assert (calls.take(), len(store.table("words"))) == (made, rows)
    ma.build(lengths, max_calls=2)
    assert calls.take() == ["lengths"] * 2
    assert (store.table("lengths").dataframe()["n"].to_list(), len(store.table("lengths").failures())) == (
        [1, 2, 3, 4, 5],
        0,
    )


def test_a_summary_counts_in_one_unit(store, define):
    words, _ = define("docs")
    site = ma.folder_export("site", "docs", "public")

    def build():
        done = ma.build(words, site)
        return [(s.added, s.changed, s.removed, s.total, s.unit) for s in (done["words"], done["site"])]

    upload(store, "docs", {"a": "x y z", "b": "w"})
    assert build() == [(4, 0, 0, 4, "rows"), (2, 0, 0, 2, "items")]
    upload(store, "docs", {"a": "x q", "c": "u v"})
    assert build() == [(2, 1, 1, 5, "rows"), (1, 1, 0, 3, "items")]


def test_a_lookup_that_will_be_built_may_reach_every_row_of_a_csv_file(store, folder):
    Path("rows.csv").write_text("id\n1\n2\n3\n")
    lookups = {"files": ma.folder_source("files", folder)}
    node = ma.map_rows(ma.VirtualTableInput("rows.csv", key="id"), name="out", lookups=lookups)(lambda row, files: None)
    assert bounds(node)["out"][:2] == (0, 3)
