"""Batch limits, and the partitions that their increments are."""

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import upload
from media_assets_tests.transforms.probe import fail, held, named, texts, waiting, write_rows

FIVE = named("a1", "b1", "c1", "d1", "e1")


def test_each_input_has_its_own_limit_and_position(any_store, calls):
    @ma.incremental()
    @ma.transform(
        one=ma.MediaSetInput("one", batch_limit=100),
        two=ma.MediaSetInput("two", batch_limit=500),
        three=ma.MediaSetInput("three"),
        out=ma.TableOutput("out"),
    )
    def count(ctx, one, two, three, out):
        calls.note([[len(each.dataframe()) for each in (one, two, three)], ctx.has_more, ctx.is_incremental])
        out.write_dataframe(one.dataframe().select("path"))

    for name, size in {"one": 250, "two": 700, "three": 30}.items():
        upload(any_store, name, {f"{number:03}": "x" for number in range(size)})
    assert list(waiting(count).values()) == [630, 300, 50]
    assert ma.build(count)["out"].increments == 3
    assert calls.peek() == [[[100, 500, 30], True, False], [[100, 200, 0], True, True], [[50, 0, 0], False, True]]
    assert any_store.table("out").dataframe()["path"].to_list() == [f"{number:03}" for number in range(250)]
    assert any_store.table("out").history()["mode"].to_list() == ["replace", "modify", "modify"]


def test_a_batch_is_oldest_first_counted_before_deduplication_and_ends_current(any_store, probe):
    current = []
    probe.then = lambda ctx, src, out: current.append(texts(src, "current"))
    upload(any_store, "src", named("z1"))
    upload(any_store, "src", named("z2", "a1"))
    upload(any_store, "src", named("z3"))
    calls = probe.build(probe.node(2))
    assert [(call.read, call.removed) for call in calls] == [(["z2"], []), (["a1", "z3"], ["z2"])]
    assert current == [["z2"], ["a1", "z3"]]


def test_an_item_deleted_before_its_batch_is_neither_delivered_nor_removed(any_store, probe):
    node = probe.node(2)
    upload(any_store, "src", FIVE)
    ma.build(node, partition=next(iter(waiting(node))))
    upload(any_store, "src", delete="ac")
    assert [(call.read, call.removed) for call in probe.build(node)] == [(["d1", "e1"], ["a1"])]


def test_a_table_is_read_in_batches_of_rows(any_store, calls):
    @ma.incremental()
    @ma.transform(rows=ma.TableInput("rows", batch_limit=2))
    def send(rows):
        calls.note([rows.dataframe(mode)["n"].to_list() for mode in ("previous", "added")])

    write_rows(any_store, "rows", pl.DataFrame({"n": [5, 4, 3]}))
    ma.build(send)
    assert calls.peek() == [[[], [5, 4]], [[5, 4], [3]]]


def test_a_limited_snapshot_stays_out_of_sight_resumes_and_publishes_all_outputs_at_once(any_store, probe):
    outputs, shown, own = ("out", "second"), [], []
    upload(any_store, "src", named("x1"))
    ma.build(probe.node(2, outputs=outputs))
    upload(any_store, "src", FIVE, mode="replace")

    def look(ctx, out, **sets):
        shown.append([held(any_store, name) for name in outputs])
        own.append(texts(out, "previous"))
        if len(shown) == 2:
            fail(ctx)

    probe.then = look
    with pytest.raises(ma.BuildError, match="on purpose"):
        ma.build(probe.node(2, outputs=outputs))
    assert probe.reads(probe.node(2, outputs=outputs)) == [["c1", "d1"], ["e1"]]
    assert shown == [[["x1"], ["x1"]]] * 4
    assert own == [[], ["a1", "b1"], ["a1", "b1"], ["a1", "b1", "c1", "d1"]]
    for name in outputs:
        assert held(any_store, name, deduplicate=False) == list(FIVE.values())
        assert any_store.media_set(name).history()["mode"].to_list() == ["replace", "replace"]


def test_write_modes_set_out_of_sight_hold_when_published(any_store, probe):
    def choose(ctx, src, kept, restarted):
        kept.set_write_mode("modify")
        restarted.set_write_mode("replace" if "c1" in texts(src) else "modify")

    node = probe.node(2, outputs=("kept", "restarted"))
    upload(any_store, "src", named("x1"))
    ma.build(node)
    upload(any_store, "src", FIVE, mode="replace")
    probe.then = choose
    ma.build(node)
    assert held(any_store, "kept") == [*FIVE.values(), "x1"]
    assert held(any_store, "restarted") == ["c1", "d1", "e1"]
    last = [any_store.media_set(name).history().select("mode", "total").row(-1) for name in ("kept", "restarted")]
    assert last == [("modify", 6), ("replace", 3)]


def test_an_unfinished_snapshot_starts_again_after_an_upload_and_is_dropped_if_its_cause_is_undone(store, probe):
    old, new = probe.node(2), probe.node(2, semantic_version=2)
    upload(store, "src", named("a1", "b1", "c1"))
    ma.build(old)
    ma.build(new, partition=next(iter(waiting(new))))
    upload(store, "src", named("d1"))
    assert probe.reads(old) == [["d1"]]
    ma.build(new, partition=next(iter(waiting(new))))
    upload(store, "out", named("z1"))
    assert probe.reads(new) == [["a1", "b1"], ["c1", "d1"]]
    assert held(store, deduplicate=False) == ["a1", "b1", "c1", "d1"]


def test_an_unfinished_snapshot_is_published_when_the_rest_of_its_input_is_deleted(store, probe):
    node = probe.node(2, semantic_version=2)
    upload(store, "src", named("a1", "b1", "c1"))
    ma.build(probe.node())
    ma.build(node, partition=next(iter(waiting(node))))
    upload(store, "src", delete="c")
    ma.build(node)
    assert held(store) == ["a1", "b1"]


def test_a_first_build_over_uploads_that_has_to_start_again_is_still_a_first_build(store, probe):
    node = probe.node(2, require_incremental=True)
    upload(store, "out", named("z1"))
    upload(store, "src", FIVE)
    ma.build(node, partition=next(iter(waiting(node))))
    assert held(store) == ["z1"]
    upload(store, "src", named("f1"), mode="replace")
    assert "first build" in probe.reason(node)
    assert held(store) == ["f1"]


def test_a_partition_runs_once_whether_it_is_repeated_or_out_of_order(any_store, probe):
    node = probe.node(1)
    upload(any_store, "src", FIVE)
    keys = list(waiting(node))
    assert probe.reads(node, partition=keys[0]) == [["a1"]]
    assert probe.reads(node, partition=keys[0]) == []
    assert probe.reads(node, partition=keys[2]) == [["b1"], ["c1"]]
    assert probe.reads(node, partition=keys[1]) == []
    assert list(waiting(node)) == keys[3:]
    assert probe.reads(node) == [["d1"], ["e1"]]
    assert probe.reads(node, partition=keys[4]) == []
    assert held(any_store, deduplicate=False) == list(FIVE.values())
    assert any_store.media_set("out").version == 5


def test_a_key_is_never_reused_by_a_snapshot_or_a_branch(any_store, probe):
    used = []

    def announce(node, branch=None, build=True):
        keys = list(waiting(node, branch=branch))
        assert keys and not set(keys) & set(used)
        used.extend(keys)
        if build:
            ma.build(node, branch=branch)

    upload(any_store, "src", named("a1", "b1", "c1"))
    announce(probe.node(2))
    announce(probe.node(2, semantic_version=2), build=False)
    announce(probe.node(2, semantic_version=3))
    assert probe.build(probe.node(2), partition=used[0]) == []
    announce(probe.node(2))
    announce(probe.node(2), "dev")
    any_store.delete_branch("dev")
    announce(probe.node(2), "dev")
    upload(any_store, "src", named("d1"))
    any_store.fork("fork")
    announce(probe.node(2), "fork")
    announce(probe.node(2))
    any_store.media_set("src").restore(1)
    announce(probe.node(2))


def test_a_partition_that_is_no_key_is_refused(store, probe):
    upload(store, "src", FIVE)
    with pytest.raises(ma.MediaAssetsError, match="'7' is not an increment"):
        probe.build(probe.node(2), partition="7")
    assert probe.calls == []


def test_garbage_collection_between_increments_harms_neither_a_hidden_snapshot_nor_a_position(store, probe, folder):
    folder.write({"t.csv": "n\n1\n"})
    node = probe.node(2, more={"labels": ma.VirtualTableInput(folder)})
    upload(store, "src", named("x1"))
    ma.build(node)
    upload(store, "src", FIVE, mode="replace")
    ma.build(node, partition=next(iter(waiting(node))))
    upload(store, "src", delete="a")
    store.gc(keep_days=0, grace_hours=0)
    assert [(call.read, call.removed) for call in probe.build(node)] == [(["c1", "d1"], ["a1"]), (["e1"], [])]
    assert held(ma.Store()) == list(FIVE.values())
