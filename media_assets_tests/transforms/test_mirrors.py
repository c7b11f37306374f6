"""Keeping another system in step."""

import random
from contextlib import suppress

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.store.helpers import run
from media_assets_tests.support import upload
from media_assets_tests.transforms.probe import fail, held, named, texts, write_rows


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


class Mirror:
    """A transform with an output and a system outside, which keeps both in step and can stop after some increments."""

    def __init__(self):
        self.outside = set()

    def build(self, version, increments=None):
        left = increments

        @ma.incremental(semantic_version=version)
        @ma.transform(src=ma.MediaSetInput("src", batch_limit=2), out=ma.MediaSetOutput("out"), writes_to="outside")
        def follow(src, out):
            nonlocal left
            if left == 0:
                raise InterruptedError
            left = left and left - 1
            out.set_write_mode("modify")  # so that the output too depends on `removed`
            for text in texts(src, "removed"):
                self.outside.discard(text)
                out.delete_media_item(text)
            for text in texts(src):
                self.outside.add(text)
                out.put_media_item(text.encode(), text)

        with suppress(InterruptedError):
            run(follow)


@pytest.mark.parametrize("finally_at", [1, 3], ids=["given up", "started again"])
def test_what_an_unfinished_snapshot_delivered_is_removed(store, finally_at):
    mirror = Mirror()
    upload(store, "src", named("a1", "b1"))
    mirror.build(1)
    upload(store, "src", named("c1", "d1", "e1", "f1"), delete="a")
    mirror.build(2, increments=1)
    assert (sorted(mirror.outside), held(store)) == (["b1", "c1"], ["a1", "b1"])
    upload(store, "src", delete="c")
    mirror.build(finally_at)
    assert sorted(mirror.outside) == held(store) == ["b1", "d1", "e1", "f1"]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 10))])
def test_a_mirror_with_outputs_is_right_after_any_unfinished_builds(store, seed):
    chance, mirror = random.Random(seed), Mirror()
    for number in range(30):
        paths = chance.sample("abcdef", 4)
        mode = "replace" if chance.random() < 0.15 else "modify"
        upload(store, "src", {path: f"{path}{number}" for path in paths[1:]}, delete=paths[:1], mode=mode)
        increments = chance.choice([None, 1, 1, 2])
        mirror.build(chance.choice([1, 1, 2, 3]), increments)
        if increments is None:
            assert sorted(mirror.outside) == held(store) == held(store, "src")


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
