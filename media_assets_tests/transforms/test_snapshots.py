"""When a build is a snapshot, and when it is not."""

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import upload
from media_assets_tests.transforms.probe import copy, held, named, texts, write_rows


def test_plain_transform_reads_everything_and_replaces_when_an_input_or_its_parameters_change(any_store, calls):
    def suffixed(suffix):
        @ma.transform(src=ma.MediaSetInput("src"), out=ma.MediaSetOutput("out"))
        def plain(src, out):
            calls.note(texts(src))
            for text in texts(src):
                out.put_media_item((text + suffix).encode(), text)

        return plain

    upload(any_store, "src", named("a1", "b1"))
    ma.build(suffixed("!"))
    assert ma.build(suffixed("!")) == {}
    upload(any_store, "src", named("c1"), delete="a")
    ma.build(suffixed("!"))
    ma.build(suffixed("?"))
    assert calls.peek() == [["a1", "b1"], ["b1", "c1"], ["b1", "c1"]]
    assert held(any_store, deduplicate=False) == ["b1?", "c1?"]
    assert any_store.media_set("out").history()["mode"].to_list() == ["replace"] * 3


def test_plain_transform_is_out_of_date_when_two_inputs_swap_parameters(store):
    def first_of(one, other, out):
        copy(one, out)

    for one, other in ("xy", "yx"):
        if one == "x":
            upload(store, "x", named("x1"))
            upload(store, "y", named("y1"))
        sets = {"one": ma.MediaSetInput(one), "other": ma.MediaSetInput(other), "out": ma.MediaSetOutput("out")}
        ma.build(ma.transform(**sets)(first_of))
        assert held(store) == [f"{one}1"]


def test_first_build_is_a_snapshot_and_overwrites_and_deletions_keep_later_ones_incremental(any_store, probe):
    upload(any_store, "src", named("a1", "b1"))
    (first,) = probe.build(probe.node())
    assert not first.ctx.is_incremental and "first build" in first.ctx.snapshot_reason
    upload(any_store, "src", named("a2", "c1"), delete="b")
    (second,) = probe.build(probe.node())
    assert (second.ctx.is_incremental, second.ctx.snapshot_reason, second.read) == (True, None, ["a2", "c1"])
    assert held(any_store) == ["a2", "b1", "c1"]
    assert any_store.media_set("out").history()["mode"].to_list() == ["replace", "modify"]


def test_each_cause_of_a_snapshot_is_named_and_the_next_build_is_incremental_again(any_store, probe):
    options = {}

    def expect(cause, **changed):
        options.update(changed)
        *_, step = ma.plan(probe.node(**options))
        assert cause in step.snapshot_reason
        assert probe.reason(probe.node(**options)) == step.snapshot_reason
        assert held(any_store, deduplicate=False) == held(any_store, "src")
        assert not ma.plan(probe.node(**options)).will_run

    upload(any_store, "src", named("a1", "b1"))
    upload(any_store, "labels", named("l1"))
    expect("first build")
    expect("semantic_version changed", semantic_version=2)
    upload(any_store, "src", named("c1", "d1"), mode="replace")
    expect("input 'src' was replaced")
    any_store.media_set("src").restore(1)
    expect("input 'src' was replaced")
    expect("set of inputs changed", more={"labels": ma.MediaSetInput("labels")})
    expect("set of outputs changed", outputs=("out", "second"))
    upload(any_store, "out", named("z1"))
    expect("output 'out' was changed by an upload")
    upload(any_store, "second", delete="a")
    expect("output 'second' was changed by an upload or a deletion")
    any_store.media_set("out").restore(1)
    expect("output 'out' was changed")
    ma.build(probe.node(name="rival", outputs=("second",)))
    expect("'rival'")
    upload(any_store, "src", named("e1"))
    assert probe.reads(probe.node(**options)) == [["e1"]]


def test_outputs_last_built_apart_need_a_snapshot_even_if_the_other_transform_wrote_nothing(any_store, probe):
    @ma.incremental()
    @ma.transform(src=ma.MediaSetInput("src"), out=ma.MediaSetOutput("second"))
    def rival(src, out):
        out.set_write_mode("modify")

    upload(any_store, "src", named("a1"))
    both = probe.node(outputs=("out", "second"))
    ma.build(both)
    ma.build(rival)
    assert "different transforms" in probe.reason(both)


def test_a_code_change_alone_is_noted_and_makes_no_snapshot(any_store):
    def versioned(text):
        @ma.incremental()
        @ma.transform(src=ma.MediaSetInput("src"), out=ma.MediaSetOutput("out"))
        def stamp(src, out):
            for path in src.dataframe()["path"]:
                out.put_media_item(text.encode(), path)

        return stamp

    upload(any_store, "src", named("a1"))
    ma.build(versioned("old"))
    (step,) = ma.plan(versioned("new"))
    assert not step.runs and "code changed" in step.pending.note
    upload(any_store, "src", named("b1"))
    ma.build(versioned("new"))
    assert held(any_store) == ["new", "old"]


@pytest.mark.parametrize("mode", ["modify", "replace"])
def test_an_output_that_becomes_a_table_is_replaced(store, probe, mode):
    upload(store, "src", named("a1", "b1", "c1"))
    ma.build(probe.node())

    def function(ctx, src, out):
        if not ctx.is_incremental:
            out.set_write_mode(mode)
        out.write_dataframe(src.dataframe().select("path"))

    function.__name__ = "probe"
    sets = {"src": ma.MediaSetInput("src", batch_limit=2), "out": ma.TableOutput("out")}
    ma.build(ma.incremental()(ma.transform(**sets)(function)))
    assert store.table("out").dataframe().rows() == [("a",), ("b",), ("c",)]
    assert len(store.table("out")) == 3


def test_a_snapshot_input_is_read_whole_and_never_forces_a_snapshot(any_store, probe):
    seen = []
    probe.then = lambda ctx, labels, **sets: seen.append((ctx.is_incremental, texts(labels)))
    node = probe.node(more={"labels": ma.MediaSetInput("labels")}, snapshot_inputs=["labels"])
    upload(any_store, "src", named("a1"))
    upload(any_store, "labels", named("k1", "l1"))
    ma.build(node)
    upload(any_store, "src", named("b1"))
    assert ma.plan(node).dataframe()["waiting"].to_list() == [1]
    ma.build(node)
    upload(any_store, "labels", named("m1"), mode="replace")
    assert probe.reads(node) == [[]]
    assert seen == [(False, ["k1", "l1"]), (True, ["k1", "l1"]), (True, ["m1"])]
    assert held(any_store, deduplicate=False) == ["a1", "b1"]
    assert probe.build(node) == []


def test_nothing_is_called_or_committed_when_nothing_was_added_or_removed(any_store, probe):
    upload(any_store, "src", named("a1"))
    ma.build(probe.node())
    upload(any_store, "src", named("b1"))
    upload(any_store, "src", delete="b")
    before = any_store.head().state.number
    assert probe.build(probe.node()) == probe.build(probe.node(), strategy="non-recursive") == []
    assert any_store.head().state.number == before
    upload(any_store, "src", delete="a")
    assert [(call.read, call.removed) for call in probe.build(probe.node())] == [([], ["a1"])]


def test_require_incremental_allows_only_a_first_build_and_a_new_semantic_version(any_store, probe):
    upload(any_store, "src", named("a1"))
    ma.build(probe.node(require_incremental=True))
    upload(any_store, "src", named("b1"), mode="replace")
    with pytest.raises(ma.BuildError, match=r"input 'src' was replaced.*require_incremental"):
        probe.build(probe.node(require_incremental=True))
    assert (probe.calls, held(any_store)) == ([], ["a1"])
    # The remedy works whatever else has changed: here, the function's name.
    assert probe.reads(probe.node(require_incremental=True, semantic_version=2, name="renamed")) == [["b1"]]


def test_tables_append_gain_columns_and_snapshot_when_replaced(any_store):
    @ma.incremental()
    @ma.transform(src=ma.TableInput("rows"), out=ma.TableOutput("copy"))
    def rows(src, out):
        out.write_dataframe(src.scan())

    write_rows(any_store, "rows", pl.DataFrame({"n": [2, 1]}))
    ma.build(rows)
    write_rows(any_store, "rows", pl.DataFrame({"n": [3], "note": ["new"]}))
    assert ma.build(rows)["copy"].mode == "incremental"
    assert any_store.table("copy").dataframe().rows() == [(2, None), (1, None), (3, "new")]
    write_rows(any_store, "rows", pl.DataFrame({"n": ["text"]}), "replace")
    assert "was replaced" in ma.build(rows)["copy"].snapshot_reason
    assert any_store.table("copy").dataframe().rows() == [("text",)]


def test_a_clash_of_types_in_an_output_names_the_column_and_commits_nothing(any_store, probe):
    node = probe.node(more={"table": ma.TableOutput("table")})
    probe.then = lambda ctx, table, **sets: table.write_dataframe(
        pl.DataFrame({"width": ["wide" if ctx.is_incremental else 1]})
    )
    upload(any_store, "src", named("a1"))
    ma.build(node)
    upload(any_store, "src", named("b1"))
    with pytest.raises(ma.InvalidInputError, match="'width'"):
        ma.build(node)
    assert (held(any_store), any_store.table("table").dataframe().rows()) == (["a1"], [(1,)])
