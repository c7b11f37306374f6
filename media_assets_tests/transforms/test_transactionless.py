import pytest

import media_assets as ma
from media_assets_tests.support import upload, wait_until
from media_assets_tests.transforms.probe import fail, held, named

MIXED = {"outputs": ("live", "out"), "transactionless": ["live"]}


def test_writes_show_during_the_build_and_outlast_its_failure_unlike_transactional_ones(any_store, probe):
    def wait_then_fail(ctx, **sets):
        wait_until(lambda: any_store.media_set("live").exists() and held(any_store, "live") == ["a1"])
        fail(ctx)

    upload(any_store, "src", named("a1"))
    probe.then = wait_then_fail
    with pytest.raises(ma.BuildError, match="on purpose"):
        ma.build(probe.node(**MIXED))
    assert held(any_store, "live") == ["a1"] and not any_store.media_set("out").exists()
    probe.then = None
    assert "first build" in probe.reason(probe.node(**MIXED))
    assert held(any_store, "live") == held(any_store, deduplicate=False) == ["a1"]


def test_replace_is_refused(any_store, probe):
    upload(any_store, "src", named("a1"))
    probe.then = lambda ctx, live, **sets: live.set_write_mode("replace")
    with pytest.raises(ma.InvalidInputError, match="'live' is transactionless"):
        ma.build(probe.node(**MIXED))


def test_a_snapshot_fails_before_the_function_runs_until_the_output_is_emptied(any_store, probe):
    upload(any_store, "src", named("a1"))
    ma.build(probe.node(**MIXED))
    upload(any_store, "src", named("b1", "c1"), mode="replace")
    with pytest.raises(ma.BuildError, match=r"because input 'src' was replaced.*'live' is transactionless"):
        probe.build(probe.node(**MIXED))
    assert probe.calls == []
    upload(any_store, "live", delete="a")
    shown = []
    probe.then = lambda ctx, **sets: shown.append(held(any_store))
    ma.build(probe.node(1, **MIXED))
    assert shown == [["a1"], ["a1"]]
    assert held(any_store, "live", deduplicate=False) == held(any_store) == ["b1", "c1"]


def test_a_first_build_fails_on_what_someone_else_wrote(any_store, probe):
    upload(any_store, "src", named("a1"))
    with any_store.media_set("out").write(transactionless=True) as out:
        out.put_media_item(b"theirs", "z")
    with pytest.raises(ma.BuildError, match=r"first build.*transactionless"):
        ma.build(probe.node())
    assert held(any_store) == ["theirs"]


def test_uploads_to_it_make_no_snapshot(any_store, probe):
    upload(any_store, "src", named("a1"))
    ma.build(probe.node(**MIXED))
    upload(any_store, "live", named("z1"))
    upload(any_store, "src", named("b1"))
    assert probe.reason(probe.node(**MIXED)) is None
    assert held(any_store, "live") == ["a1", "b1", "z1"]
