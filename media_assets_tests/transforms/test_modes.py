"""Read modes and write modes."""

import pytest

import media_assets as ma
from media_assets_tests.support import upload
from media_assets_tests.transforms.probe import MODES, held, named, texts


def test_read_modes_after_an_overwrite_a_deletion_and_an_addition(any_store, probe):
    seen = {}
    probe.then = lambda ctx, src, out: seen.update(
        {mode: (" ".join(texts(src, mode)), " ".join(texts(src, mode, deduplicate=False))) for mode in MODES}
    )
    upload(any_store, "src", named("a1", "b1", "c1"))
    ma.build(probe.node())
    assert seen == {"added": ("a1 b1 c1",) * 2, "previous": ("", ""), "current": ("a1 b1 c1",) * 2, "removed": ("", "")}
    upload(any_store, "src", named("a2", "d1"), delete="b")
    ma.build(probe.node())
    assert seen == {
        "added": ("a2 d1", "a2 d1"),
        "previous": ("c1", "a1 c1"),
        "current": ("a2 c1 d1", "a1 a2 c1 d1"),
        "removed": ("a1 b1", "b1"),
    }


def test_an_output_can_be_read_before_and_with_this_builds_writes(any_store, probe):
    seen = []
    probe.then = lambda ctx, src, out: seen.append((texts(out, "previous"), texts(out, "current")))
    upload(any_store, "src", named("a1"))
    ma.build(probe.node())
    upload(any_store, "src", named("b1"))
    ma.build(probe.node())
    upload(any_store, "src", named("c1"), mode="replace")
    ma.build(probe.node())
    assert seen == [([], ["a1"]), (["a1"], ["a1", "b1"]), ([], ["c1"])]


def test_replace_set_between_writes_keeps_only_this_builds_writes_and_snapshots_downstream(any_store, probe):
    def switch(ctx, src, out):
        out.set_write_mode("replace")
        out.put_media_item(b"after", "z")

    @ma.incremental()
    @ma.transform(src=ma.MediaSetInput("out"), end=ma.MediaSetOutput("end"))
    def downstream(src, end):
        pass

    upload(any_store, "src", named("a1"))
    ma.build(downstream, [probe.node()])
    upload(any_store, "src", named("b1"))
    probe.then = switch
    assert "'out' was replaced" in ma.build(downstream, [probe.node()])["end"].snapshot_reason
    assert held(any_store, deduplicate=False) == ["after", "b1"]
    probe.then = None
    upload(any_store, "src", named("c1"))
    assert probe.reason(probe.node()) is None


def test_modify_in_a_snapshot_keeps_what_the_output_holds_and_lists_each_path_once(any_store, probe):
    upload(any_store, "src", named("a1", "b1"))
    ma.build(probe.node())
    upload(any_store, "src", named("a2", "c1"), mode="replace")
    probe.then = lambda ctx, src, out: out.set_write_mode("modify")
    assert probe.reason(probe.node())
    assert (held(any_store), len(any_store.media_set("out"))) == (["a2", "b1", "c1"], 3)


def test_strict_append_refuses_to_overwrite_delete_or_replace_outside_a_snapshot(any_store, probe):
    breaches = {
        "'a' overwritten": lambda ctx, src, out: out.put_media_item(b"again", "a"),
        "'a' deleted": lambda ctx, src, out: out.delete_media_item("a"),
        "be replaced": lambda ctx, src, out: out.set_write_mode("replace"),
    }
    node = probe.node(strict_append=True)
    upload(any_store, "src", named("a1"))
    probe.then = breaches["'a' overwritten"]
    ma.build(node)
    upload(any_store, "src", named("b1"))
    for message, probe.then in breaches.items():
        with pytest.raises(ma.InvalidInputError, match=f"{message}.*strict_append"):
            ma.build(node)
    probe.then = None
    assert probe.reads(node) == [["b1"]]
    assert held(any_store) == ["again", "b1"]
