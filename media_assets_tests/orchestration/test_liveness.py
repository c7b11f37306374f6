"""A killed run is failed, so that it leaves the queue; a run that may be alive is not."""

import threading
import time
from pathlib import Path

import dagster as dg
import pytest

import media_assets as ma
from media_assets.orchestration import liveness
from media_assets_tests.orchestration.pipelines import launch, plain
from media_assets_tests.orchestration.servers import Started
from media_assets_tests.support import contents, upload, wait_until

STARTED, FAILURE = dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.FAILURE


class Watched:
    """A pipeline beside jobs of other kinds, whose sensor ticks on a clock that can be moved."""

    def __init__(self, instance, calls, monkeypatch):
        @dg.asset
        def stranger(): ...

        jobs = [
            dg.define_asset_job("strangers", [stranger]),
            dg.define_asset_job("many_processes", ["a", "stranger"], executor_def=dg.multiprocess_executor),
        ]
        self.defs = dg.Definitions.merge(
            ma.to_definitions(plain("a", ["in"], calls), stranger), dg.Definitions(jobs=jobs)
        )
        self.instance, self._now = instance, time.time()
        monkeypatch.setattr(time, "time", lambda: self._now)

    def start(self, job):
        self._run = self.instance.create_run_for_job(self.defs.resolve_job_def(job), status=STARTED).run_id
        self.instance.report_engine_event("Started.", self.instance.get_run_by_id(self._run))

    def beat(self):
        self.instance.add_run_tags(self._run, {liveness.HEARTBEAT_TAG: str(self._now)})

    def status_after(self, seconds):
        self._now += seconds
        context = dg.build_sensor_context(self.instance, definitions=self.defs)
        self.defs.resolve_sensor_def("keep_up_to_date").evaluate_tick(context)
        return self.instance.get_run_by_id(self._run).status


@pytest.fixture
def watched(store, instance, calls, monkeypatch):
    return Watched(instance, calls, monkeypatch)


@pytest.mark.parametrize(("job", "end"), [("build_all", FAILURE), ("strangers", STARTED), ("many_processes", STARTED)])
def test_a_silent_run_is_failed_only_if_it_should_have_had_a_heartbeat(watched, job, end):
    watched.start(job)
    assert [watched.status_after(seconds) for seconds in (60, 60, 60, 60)] == [STARTED, STARTED, STARTED, end]


def test_after_a_long_outage_a_run_has_time_to_be_heard(watched):
    watched.start("maintenance")
    watched.beat()
    assert [watched.status_after(seconds) for seconds in (10_000, 20)] == [STARTED, STARTED]
    watched.beat()
    assert [watched.status_after(seconds) for seconds in (80, 10_000, 100)] == [STARTED, STARTED, FAILURE]


def test_the_heartbeat_goes_on_after_the_database_fails(store, instance, monkeypatch):
    errors, heard = [ConnectionError("restarting")], threading.Event()

    def add_run_tags(run_id, tags):
        if errors:
            raise errors.pop()
        heard.set()

    @ma.transform(src=ma.MediaSetInput("in"), out=ma.MediaSetOutput("out"), version=1)
    def slow(src, out):
        assert heard.wait(60)

    upload(store, "in", {"x": "1"})
    monkeypatch.setattr(liveness, "HEARTBEAT_S", 0.01)
    monkeypatch.setattr(instance, "add_run_tags", add_run_tags)
    assert launch(ma.to_definitions(slow), instance).success


HANGING = """
import os, time
import media_assets as ma

@ma.transform(version=1, out=ma.MediaSetOutput("a"))
def a(out):
    if not os.path.exists("began"):
        open("began", "w").close()
        time.sleep(600)
    out.put_media_item(b"1", "x")
"""


def test_a_build_says_what_it_waits_for_and_frees_the_slot_of_a_killed_one(store, home):
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}\nconcurrency: {pools: {default_limit: 1}}")
    Path("hanging.py").write_text(HANGING)
    with Started("media-assets", "build", "-f", "hanging.py") as first:
        wait_until(Path("began").exists)
        first.log = first.log.rename("first.log")
        with Started("media-assets", "build", "-f", "hanging.py") as second:
            wait_until(lambda: "which holds the pool a_set" in second.log.read_text())
            first.process.kill()
            assert second.process.wait(40) == 0
    assert contents(store, "a") == {"x": "1"}
    with dg.DagsterInstance.from_config(str(home)) as instance:
        assert [run.status.value for run in instance.get_runs()] == ["SUCCESS", "FAILURE"]
