"""Keeping another system in step."""

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.incremental.probe import fail, named, texts, write_rows
from media_assets_tests.support import upload


def test_a_transform_without_outputs_gets_each_change_at_least_once(any_store, probe):
    node = probe.node(outputs=())
    upload(any_store, "src", named("a1", "b1"))
    ma.build(node)
    upload(any_store, "src", named("c1"), delete="a")
    probe.then = fail
    with pytest.raises(ma.BuildError):
        probe.build(node)
    failed, probe.then = probe.calls, None
    assert [(call.read, call.removed) for call in failed + probe.build(node)] == [(["c1"], ["a1"])] * 2
    assert probe.build(node) == []


@pytest.mark.parametrize("limit", [None, 2])
def test_removed_keeps_a_mirror_right_across_snapshots(any_store, probe, limit):
    mirror = set()

    def follow(ctx, src):
        mirror.difference_update(texts(src, "removed"))
        mirror.update(texts(src))

    def build(version):
        ma.build(probe.node(limit, outputs=(), semantic_version=version))
        return sorted(mirror)

    probe.then = follow
    upload(any_store, "src", named("a1", "b1", "c1"))
    upload(any_store, "src", named("a2", "d1"))
    assert build(1) == ["a2", "b1", "c1", "d1"]
    upload(any_store, "src", delete="d")
    assert build(2) == ["a2", "b1", "c1"]
    upload(any_store, "src", named("b2", "e1"), mode="replace")
    assert build(2) == ["b2", "e1"]
    any_store.media_set("src").restore(1)
    assert build(2) == ["a1", "b1", "c1"]


@pytest.mark.parametrize("reads_removed", [False, True])
def test_deleted_rows_force_a_snapshot_unless_the_input_reads_removed(any_store, calls, reads_removed):
    @ma.map_rows("src", workers=1)
    def words(item):
        return {"word": item.read().decode()}

    @ma.incremental()
    @ma.transform(rows=ma.TableInput(words, reads_removed=reads_removed))
    def index(ctx, rows):
        calls.note([ctx.snapshot_reason, *(rows.dataframe(mode)["word"].to_list() for mode in (None, "removed"))])

    upload(any_store, "src", named("a1", "b1", "c1"))
    ma.build(index)
    calls.take()
    upload(any_store, "src", named("a2"), delete="b")
    ma.build(index)
    snapshot = ["rows of input 'words' were overwritten or deleted", ["a2", "c1"], ["a1", "b1"]]
    assert calls.take() == [[None, ["a2"], ["a1", "b1"]] if reads_removed else snapshot]


def test_removed_holds_the_old_rows_of_a_replaced_table(any_store, calls):
    @ma.incremental()
    @ma.transform(rows=ma.TableInput("rows", reads_removed=True))
    def index(rows):
        calls.note([rows.dataframe(mode).to_dicts() for mode in (None, "removed")])

    write_rows(any_store, "rows", pl.DataFrame({"old": [1]}))
    ma.build(index)
    write_rows(any_store, "rows", pl.DataFrame({"new": [2]}), "replace")
    ma.build(index)
    assert calls.peek()[1] == [[{"new": 2}], [{"old": 1}]]
