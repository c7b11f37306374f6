import time
from pathlib import Path

import dagster as dg
import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.orchestration.pipelines import Daemon, copier, fulfil, latest, plain, shown, source
from media_assets_tests.support import contents, upload


@pytest.fixture
def daemon(store, instance):
    return Daemon(instance)


@pytest.fixture
def later(monkeypatch):
    """Moves the wall clock on."""

    def move(seconds, now=time.time):
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return move


def test_it_follows_a_folder_and_says_why_it_is_idle(daemon, folder, calls):
    folder.write({"x": "1", "y": "2"})
    daemon.load(plain("a", [source(folder)], calls))
    assert daemon.settle() == [["a", "raw"]]
    assert daemon.why_idle == "Everything is up to date."
    folder.delete("y")
    assert daemon.settle() == [["a", "raw"]]


def test_an_upload_or_changed_code_runs_just_the_affected_part(daemon, store, calls):
    def diamond(version):
        left, right = plain("left", ["one"], calls), plain("right", ["two"], calls, version=version)
        return plain("both", [left, right], calls)

    daemon.load(diamond(1))
    assert daemon.settle() == []
    assert "left: it waits for 'one' to exist" in daemon.why_idle
    upload(store, "one", {"x": "1"})
    assert daemon.settle() == [["left"]]
    upload(store, "two", {"x": "1"})
    assert daemon.settle() == [["both", "right"]]
    upload(store, "one", {"x": "2"})
    assert daemon.settle() == [["both", "left"]]
    daemon.load(diamond(2))
    assert daemon.settle() == [["both", "right"]]


def test_it_follows_a_manifest_and_a_virtual_table_and_keeps_an_export(daemon, store, folder):
    folder.write({"x.txt": "1", "y.txt": "2", "pets.csv": "filename\nx.txt\n", "labels/1.csv": "n\n1\n"})
    pets = ma.manifest_source("pets", folder.root / "pets.csv", scan_every=0)

    @ma.incremental()
    @ma.transform(rows=ma.VirtualTableInput(folder.root / "labels"), out=ma.TableOutput("labels"))
    def labels(rows, out):
        out.write_dataframe(rows.dataframe())

    daemon.load(ma.folder_export("site", pets, "site"), labels)
    assert daemon.settle() == [["labels", "pets", "site"]]
    folder.write({"pets.csv": "filename\nx.txt\ny.txt\n"})
    assert daemon.settle() == [["pets", "site"]]
    assert (Path("site/y.txt").read_text(), shown(daemon.instance, "pets")["rows_added"]) == ("2", 1)
    folder.write({"labels/2.csv": "n\n2\n"})
    assert daemon.settle() == [["labels"]]
    assert store.table("labels").dataframe().equals(pl.DataFrame({"n": [1, 2]}))


def test_it_passes_over_explicit_sets(daemon, store, calls):
    upload(store, "in", {"x": "1"})
    daemon.load(plain("dear", ["in"], calls, rebuild="explicit"), plain("cheap", ["in"], calls))
    assert daemon.settle() == [["cheap"]]


def test_a_source_is_scanned_only_as_often_as_it_asks(daemon, folder, later):
    folder.write({"x": "1"})
    daemon.load(source(folder, scan_every=600))
    daemon.settle()
    folder.write({"y": "2"})
    assert daemon.settle() == []
    later(601)
    assert daemon.settle() == [["raw"]]


@pytest.mark.parametrize(("run_per_increment", "runs"), [(False, [["copy"]]), (True, [1, 2, 3, 4, 5, 6])])
def test_a_backlog_is_caught_up(store, lasting, calls, run_per_increment, runs):
    daemon = Daemon(lasting)
    files = {f"{number:02}": "x" for number in range(11)}
    upload(store, "in", files)
    daemon.load(copier("copy", "in", calls, batch_limit=2), run_per_increment=run_per_increment)
    assert daemon.settle() == runs
    assert calls.take() == list(files)


def test_what_follows_an_increment_is_built_too(store, lasting, folder, calls):
    daemon = Daemon(lasting)
    folder.write({"x": "1", "y": "2"})
    daemon.load(plain("end", [copier("copy", source(folder), calls, batch_limit=1)], calls), run_per_increment=True)
    assert daemon.settle()[:2] == [["raw"], 1]
    assert ma.plan(daemon.defs).will_run == []


@pytest.mark.parametrize("release", [ma.accept, ma.build])
def test_a_large_recompute_is_held_for_a_person(daemon, store, release):
    def upper(version):
        return ma.map_media("in", name="upper", version=version, max_recompute=2)(lambda item: item.read().upper())

    upload(store, "in", {"x": "x", "y": "y", "z": "z"})
    ma.build(upper(1))
    daemon.load(upper(2))
    assert daemon.settle() == []
    assert "media-assets accept upper" in daemon.why_idle
    release(upper(2))
    assert daemon.settle() == []
    assert latest(daemon.instance, "upper").tags["dagster/code_version"] == upper(2).version
    upload(store, "in", {"w": "w"})
    assert daemon.settle() == [["upper"]]


def test_it_never_launches_over_a_run_in_flight_and_loses_no_change(daemon, store):
    seen_meanwhile = []

    @ma.transform(version=1, src=ma.MediaSetInput("in"), out=ma.MediaSetOutput("count"))
    def count(src, out):
        if not seen_meanwhile:
            upload(store, "in", {"late": "2"})
            seen_meanwhile.append((daemon.tick(), daemon.why_idle))
        out.put_media_item(str(src.dataframe().height).encode(), "count")

    upload(store, "in", {"x": "1"})
    daemon.load(count)
    assert daemon.settle() == [["count"], ["count"]]
    ((requests, why),) = seen_meanwhile
    assert (requests, "is in flight" in why) == ([], True)
    assert contents(store, "count") == {"count": "2"}


def test_a_run_that_was_killed_does_not_block_it_for_ever(daemon, store, calls, later):
    upload(store, "in", {"x": "1"})
    daemon.load(plain("a", ["in"], calls))
    daemon.instance.create_run_for_job(daemon.defs.resolve_job_def("build_all"), status=dg.DagsterRunStatus.STARTED)
    assert daemon.settle() == []
    later(600)
    assert daemon.settle() == [["a"]]


def test_failed_runs_are_retried_a_few_times_and_again_after_a_change(daemon, store, calls):
    upload(store, "in", {"x": "1"})
    Path("bad.broken").touch()
    first = plain("first", ["in"], calls)
    daemon.load(plain("bad", [first], calls))
    assert daemon.settle() == [["bad", "first"], ["bad"], ["bad"], ["bad"]]
    assert "bad: 4 runs got no further" in daemon.why_idle
    upload(store, "in", {"x": "2"})
    assert len(daemon.settle()) == 4
    Path("bad.broken").unlink()
    assert daemon.settle() == []
    daemon.load(plain("bad", [first], calls, version=2))
    assert daemon.settle() == [["bad"]]


def test_retries_back_off(daemon, store, calls, later):
    upload(store, "in", {"x": "1"})
    Path("bad.broken").touch()
    daemon.load(plain("bad", ["in"], calls), backoff=1000)
    assert len(daemon.settle()) == 1
    assert "tried again in" in daemon.why_idle
    for seconds, runs in [(1100, 1), (2200, 0), (3300, 1)]:
        later(seconds)
        assert len(daemon.settle()) == runs


def test_a_transform_that_always_aborts_does_not_loop(daemon, store):
    @ma.transform(src=ma.MediaSetInput("in"), out=ma.MediaSetOutput("never"))
    def never(ctx, src, out):
        ctx.abort_job()

    upload(store, "in", {"x": "1"})
    daemon.load(never)
    assert len(daemon.settle()) == 4


def test_a_failing_source_stays_the_reason_between_scans(daemon, tmp_path, later):
    daemon.load(source(tmp_path / "unplugged", scan_every=100))
    for scan in range(5):
        later(scan * 101)
        assert len(daemon.settle()) == (scan < 4)
    assert daemon.tick() == []
    assert "unplugged" in daemon.why_idle


def test_a_source_too_big_for_a_tick_is_scanned_by_its_run(daemon, store, folder, calls, later):
    folder.write({"x": "1"})
    daemon.load(plain("a", [source(folder, scan_every=100)], calls), scan_budget=0)
    assert daemon.settle() == [["raw"], ["a"]]
    for scan in range(1, 6):
        later(scan * 101)
        assert daemon.settle() == [["raw"]]
    folder.write({"y": "2"})
    later(700)
    assert daemon.settle() == [["raw"], ["a"]]
    assert contents(store, "raw") == {"x": "1", "y": "2"}


def test_it_tells_dagster_of_builds_that_ran_elsewhere_without_a_run(daemon, store, calls):
    upload(store, "in", {"x": "1"})
    daemon.load(plain("a", ["in"], calls))
    ma.build(daemon.defs)
    assert daemon.settle() == []
    assert shown(daemon.instance, "a")["dagster/row_count"] == 1
    daemon.settle()
    assert len(daemon.instance.fetch_materializations(dg.AssetKey("a"), limit=9).records) == 1


def test_it_tells_dagster_of_an_upload_so_that_readers_are_marked_stale(daemon, store, calls):
    upload(store, "in", {"x": "1"})
    daemon.load(plain("a", ["in"], calls))
    daemon.settle()
    built_from = latest(daemon.instance, "a").tags["dagster/input_data_version/in"]
    assert latest(daemon.instance, "in").tags["dagster/data_version"] == built_from
    upload(store, "in", {"y": "2"})
    daemon.tick()
    assert latest(daemon.instance, "in").tags["dagster/data_version"] != built_from


def test_an_edited_cursor_is_forgotten(daemon, store, calls):
    upload(store, "in", {"x": "1"})
    daemon.load(plain("a", ["in"], calls))
    daemon.cursor = "0"
    assert daemon.settle() == [["a"]]


def test_a_virtual_table_beyond_the_budget_is_left_to_its_run(daemon, store, folder):
    @ma.transform(version=1, rows=ma.VirtualTableInput(folder.root), out=ma.TableOutput("labels"))
    def labels(rows, out):
        out.write_dataframe(rows.dataframe())

    folder.write({"1.csv": "n\n1\n"})
    daemon.load(labels, scan_budget=0)
    (request,) = daemon.tick()
    assert "too big to scan" in request.tags["media_assets/because"]
    assert fulfil(daemon.defs, daemon.instance, request).success
    assert len(store.table("labels")) == 1
