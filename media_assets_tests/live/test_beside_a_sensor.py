"""Under `up`, small changes are the watcher's and all else is the sensor's, and Dagster learns of both."""

import dagster as dg
import pytest

import media_assets as ma
from media_assets.live import builder
from media_assets_tests.orchestration.pipelines import Daemon, latest, shown
from media_assets_tests.support import Switch, contents


def pipeline(folder, calls, version=1):
    broken = Switch("broken")

    @ma.incremental(semantic_version=version)
    @ma.transform(
        version=1,
        src=ma.MediaSetInput(ma.folder_source("files", folder, settle=0, scan_every=1000)),
        out=ma.MediaSetOutput("copies"),
    )
    def copies(src, out):
        assert not broken
        for rid, path in src.dataframe()["media_item_rid", "path"].rows():
            calls.note(path)
            out.fast_copy_media_item(src, rid, path)

    return [copies]


@pytest.fixture
def daemon(store, folder, calls):
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        (daemon := Daemon(instance)).load(*pipeline(folder, calls))
        yield daemon


def runs(daemon):
    daemon.cursor = None  # so that a scan is due
    return daemon.settle()


@pytest.fixture
def off():
    return Switch("off")


@pytest.fixture
def watched(daemon, folder, calls, watch, off):
    """After the first build, which is a run."""
    folder.write({f"{n}": f"{n}" for n in range(30)})
    notify = watch(pipeline(folder, calls), lambda: not off)
    notify()
    assert runs(daemon) == [["copies", "files"]]
    notify()
    calls.take()
    return notify


def test_a_small_change_needs_no_run_and_joins_the_history(store, folder, calls, daemon, watched):
    folder.write({"a": "a", "b": "b"})
    assert runs(daemon) == []
    watched("a")
    watched("b")
    assert (runs(daemon), calls.take()) == ([], ["a", "b"])
    versions = {name: store.head().manifest(name).id for name in ("files", "copies")}
    tags, page = latest(daemon.instance, "copies").tags, shown(daemon.instance, "copies")
    assert (tags["dagster/input_data_version/files"], tags["dagster/data_version"]) == tuple(versions.values())
    assert (page["status"], page["added"], shown(daemon.instance, "files")["added"]) == ("up to date", 2, 2)


def test_a_large_change_is_a_run_and_the_next_small_one_is_not(folder, calls, daemon, watched, monkeypatch):
    monkeypatch.setattr(builder, "_SMALL_ITEMS", 2)
    folder.write({"a": "a", "b": "b", "c": "c"})
    watched(*"abc")
    assert (calls.take(), runs(daemon), calls.take()) == ([], [["copies", "files"]], ["a", "b", "c"])
    watched()
    folder.write({"d": "d"})
    watched("d")
    assert (calls.take(), runs(daemon)) == (["d"], [])


def test_changed_code_is_a_run(folder, calls, daemon, watched, watch):
    watched.close()
    daemon.load(*pipeline(folder, calls, 2))
    watch(pipeline(folder, calls, 2), lambda: True)()
    assert (calls.take(), runs(daemon)) == ([], [["copies"]])


def test_failing_work_shows_as_a_failed_run(store, folder, daemon, watched):
    Switch("broken").turn()
    folder.write({"a": "a"})
    assert len(watched("a")) == 1
    assert (watched(), runs(daemon)[0], daemon.instance.get_runs()[0].is_failure) == ([], ["copies"], True)
    Switch("broken").turn(False)
    folder.write({"b": "b"})
    watched("b")
    assert ({"a", "b"} <= set(contents(store, "copies")), runs(daemon)) == (True, [])
    assert shown(daemon.instance, "copies")["status"] == "up to date"


def test_the_run_judges_deletions_together_with_the_watchers(store, folder, daemon, watched):
    for start in 0, 8:
        folder.delete(*(paths := [str(n) for n in range(start, start + 8)]))
        watched(*paths)
    assert runs(daemon) and daemon.instance.get_runs()[0].is_failure
    assert len(store.media_set("files")) == 22


def test_nothing_is_built_while_the_sensor_is_off(folder, calls, watched, off):
    off.turn()
    folder.write({"a": "a"})
    watched("a")
    assert calls.take() == []
    off.turn(False)
    watched()
    assert calls.take() == ["a"]


@pytest.mark.parametrize("how", [lambda watched: watched(has_events=False), lambda watched: watched.close()])
def test_the_sensor_takes_over_without_events_or_without_the_watcher(folder, calls, daemon, watched, how):
    folder.write({"a": "a"})
    how(watched)
    assert (calls.take(), runs(daemon), calls.take()) == ([], [["copies", "files"]], ["a"])
