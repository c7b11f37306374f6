"""The compose deployment at work, on a real PostgreSQL."""

import io
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from PIL import Image

from media_assets_tests.deployments.topology import running
from media_assets_tests.support import Calls

pytestmark = pytest.mark.cluster

# Three increments. An item that says "wait" holds its run open until the file `go` exists.
GATED = """
import json, os, time
import media_assets as ma

originals = ma.folder_source("originals", os.environ["MEDIA_ASSETS_SOURCE"], scan_every=2)

@ma.map_media(originals, batch_limit=2, workers=1)
def loud(item):
    with open("calls", "a") as calls:
        print(json.dumps(item.path), file=calls)
    while item.read() == b"wait" and not os.path.exists("go"):
        time.sleep(0.1)
    return item.read().upper()

public = ma.folder_export("public", loud, os.environ["EXPORT_URL"])
defs = ma.to_definitions(public, sensor=ma.Sensor(interval=2))
"""
FILES = {"a": b"one", "b": b"two", "c": b"wait", "d": b"four", "e": b"five", "f": b"six"}
FINISHED = {"SUCCESS", "FAILURE", "CANCELED"}


def exported(topology):
    keys = [key for key in topology.s3.find("media") if key.startswith("media/public/") and "/." not in key]
    return {key.removeprefix("media/public/"): topology.s3.cat_file(key) for key in keys}


def runs(topology):
    """Oldest first. The first is that of the empty inbox."""
    found = topology.ask("{runsOrError {... on Runs {results {status tags {key value}}}}}")
    return (found or {}).get("runsOrError", {}).get("results", [])[::-1]


def statuses(topology):
    return [run["status"] for run in runs(topology)]


def settled(topology):
    return topology.until(lambda: (found := statuses(topology)) and set(found) <= FINISHED and found)


@pytest.fixture
def midway(tmp_path):
    """A run that has committed its first increment and is inside the second."""
    with running(tmp_path / "compose", GATED) as topology:
        topology.calls = Calls(str(topology.root / "pipeline" / "calls"))
        topology.let_go = (topology.root / "pipeline" / "go").touch
        assert settled(topology) == ["SUCCESS"]
        topology.kill("daemon")  # so that one scan sees them all
        topology.s3.pipe({f"media/inbox/{path}": data for path, data in FILES.items()})
        topology.start("daemon")
        topology.until(lambda: "c" in topology.calls.peek())
        assert len(topology.store.media_set("loud")) == 2
        yield topology


def carries_on(topology):
    """All arrives, what was committed is not done again, and so does a later file. Returns the runs' statuses."""
    expected = {path: data.upper() for path, data in FILES.items()}
    topology.until(lambda: exported(topology) == expected)
    calls = topology.calls.take()
    assert (calls.count("a"), calls.count("b"), calls.count("e"), calls.count("f")) == (1, 1, 1, 1)
    assert topology.store.media_set("loud").history()["added"].to_list() == [0, 2, 2, 2]
    so_far = settled(topology)[1:]

    topology.s3.pipe("media/inbox/later", b"seven")
    topology.until(lambda: exported(topology) == expected | {"later": b"SEVEN"})
    assert (topology.calls.take(), settled(topology)[-1]) == (["later"], "SUCCESS")
    assert topology.store.verify()
    for name in ("postgres", "s3", "code", "webserver", "daemon"):
        topology.until(lambda name=name: topology.is_healthy(name))
    return so_far


def test_a_file_put_in_the_bucket_reaches_the_export_through_the_sensor(tmp_path):
    photo = io.BytesIO()
    Image.new("RGB", (800, 600), "teal").save(photo, "JPEG")
    with running(tmp_path / "compose") as topology:
        assert (settled(topology), exported(topology)) == (["SUCCESS"], {})
        topology.s3.pipe("media/inbox/trip/photo.jpg", photo.getvalue())
        ((path, thumbnail),) = topology.until(lambda: exported(topology)).items()
        assert (path, Image.open(io.BytesIO(thumbnail)).size) == ("trip/photo.jpg", (256, 192))
        assert settled(topology) == ["SUCCESS", "SUCCESS"]
        assert {"key": "dagster/sensor_name", "value": "keep_up_to_date"} in runs(topology)[1]["tags"]


def test_a_run_outlives_a_restart_of_the_daemon_and_postgresql_and_keeps_its_sets_to_itself(midway):
    for name in ("daemon", "postgres"):
        midway.kill(name)
    for name in ("postgres", "daemon"):
        midway.start(name)
    midway.until(lambda: statuses(midway)[1:] == ["STARTED"])

    for job in ("build_all", "maintenance"):
        selector = f'{{repositoryLocationName: "media", repositoryName: "__repository__", jobName: "{job}"}}'
        midway.ask(f"mutation {{launchRun(executionParams: {{selector: {selector}}}) {{__typename}}}}")
    midway.until(lambda: statuses(midway)[3:] == ["SUCCESS"])
    assert statuses(midway)[1:] == ["STARTED", "QUEUED", "SUCCESS"]  # the queue passed over the second writer

    midway.let_go()
    assert carries_on(midway) == ["SUCCESS"] * 3


def test_a_run_that_dies_while_postgresql_is_down_is_finished_by_the_next(midway):
    for name in ("daemon", "postgres"):
        midway.kill(name)
    midway.let_go()
    midway.until(lambda: not midway.has_runs())
    for name in ("postgres", "daemon"):
        midway.start(name)
    assert carries_on(midway) == ["FAILURE", "SUCCESS"]


def test_a_run_that_is_killed_with_the_code_server_gives_up_its_sets(midway):
    midway.kill("code")
    midway.let_go()
    midway.start("code")
    assert carries_on(midway) == ["FAILURE", "SUCCESS"]


@pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS is not on PATH")
def test_seaweedfs_as_configured_asks_for_keys_lets_one_put_win_and_keeps_it(tmp_path):
    def wins(key, writer):
        with suppress(OSError):
            topology.s3.pipe_file(key, writer, mode="create")
            return writer

    with running(tmp_path / "compose", only=("s3", "make-bucket")) as topology, ThreadPoolExecutor(8) as pool:
        winners = {}
        for key in (f"media/race/{number}" for number in range(5)):
            (winners[key],) = filter(None, pool.map(wins, [key] * 8, (b"%d" % number for number in range(8))))
        topology.kill("s3")
        topology.start("s3")
        topology.until(lambda: topology.is_healthy("s3"))
        assert topology.s3.cat(list(winners)) == winners
        assert httpx.get(f"{topology.s3.endpoint_url}/media/race/0", trust_env=False).status_code == 403
