"""With real processes: the daemon, the webserver, and Ctrl-C."""

import re
import signal
import socket
from pathlib import Path

import dagster as dg
import httpx
import pytest

from media_assets.nodes.watched import is_watched
from media_assets_tests.orchestration.servers import Started, serving
from media_assets_tests.support import command, contents, upload, wait_until

DIAMOND = """
import os
import media_assets as ma
from media_assets_tests.support import Calls

calls = Calls(os.path.abspath("calls"))
raw = ma.folder_source("raw", os.environ["MEDIA_ASSETS_SOURCE"], scan_every=1)

def side(letter):
    @ma.map_media(raw, name=letter, workers=1)
    def pick(item):
        if item.path.startswith(letter):
            calls.note(item.path)
            if item.read() == b"hang":
                __import__("time").sleep(600)
            return item.read().upper()
    return pick

@ma.transform(l=ma.MediaSetInput(side("l")), r=ma.MediaSetInput(side("r")), out=ma.MediaSetOutput("both"))
def both(l, r, out):
    for source in (l, r):
        for rid, path in source.dataframe()["media_item_rid", "path"].rows():
            out.fast_copy_media_item(source, rid, path)

defs = ma.to_definitions(both)
"""
LOCATION = """
import os
import media_assets as ma
from media_assets_tests.orchestration.pipelines import copier
from media_assets_tests.support import Calls

node = copier({name!r}, {source!r}, Calls(os.path.abspath("calls")), batch_limit=2)
defs = ma.to_definitions(node, sensor=ma.Sensor(running=True, interval=1, run_per_increment={per_increment}))
"""


def holds(store, name, expected):
    return lambda: store.media_set(name).exists() and contents(store, name) == expected


def test_up_follows_a_folder_with_no_click_and_stops_cleanly(store, folder, calls):
    Path("diamond.py").write_text(DIAMOND)
    Path("dagster.yaml").write_text("telemetry:\n  enabled: false\n")
    folder.write({"l1": "a", "l2": "b", "r1": "c"})
    with serving("media-assets", "up", folder.root, "-f", "diamond.py") as server:
        listening = [each for process in server.alive() for each in process.net_connections("tcp") if not each.raddr]
        assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
        wait_until(holds(store, "both", {"l1": "A", "l2": "B", "r1": "C"}), 300)
        query = "{assetNodes {assetKey {path} metadataEntries {... on UrlMetadataEntry {url}}}}"
        (both,) = (each for each in server.ask(query)["assetNodes"] if each["assetKey"]["path"] == ["both"])
        (link,) = (entry["url"] for entry in both["metadataEntries"] if entry)
        assert httpx.get(link.replace("#", "api/cards?"), timeout=120, trust_env=False).json()["total"] == 3
        calls.take()
        right = store.media_set("r").version
        wait_until(lambda: is_watched(store.head(), "both"))

        folder.write({"l1": "changed", "l3": "new"})
        folder.delete("l2")
        wait_until(holds(store, "both", {"l1": "CHANGED", "l3": "NEW", "r1": "C"}), 300)
        assert (calls.take(), store.media_set("r").version) == (["l1", "l3"], right)
        wait_until(lambda: server.stale() == [])
        assert len(server.ask("{runsOrError {... on Runs {results {id}}}}")["runsOrError"]["results"]) == 1

        folder.write({"r2": "hang"})
        wait_until(calls.peek, 300)
        assert server.press_ctrl_c() == 0
    printed = server.log.read_text()
    assert not re.search("Traceback|warning", printed, re.IGNORECASE)
    assert printed.endswith("Stopping. The next start goes on from what is committed.\n")
    with dg.DagsterInstance.from_config(".media_assets_dagster") as instance:
        assert all(run.is_finished for run in instance.get_runs())


@pytest.mark.long
def test_under_up_the_watcher_obeys_the_sensors_switch_gives_way_to_it_and_ends_with_a_kill(store, folder):
    def watcher():
        return next(each for each in server.alive() if any(word.endswith(".up_watcher") for word in each.cmdline()))

    Path("diamond.py").write_text(DIAMOND)
    folder.write({"l1": "a", "r1": "b"})
    with serving("media-assets", "up", folder.root, "-f", "diamond.py") as server:
        wait_until(lambda: is_watched(store.head(), "both"), 300)
        query = "{repositoriesOrError {... on RepositoryConnection {nodes {sensors {name sensorState {id}}}}}}"
        (sensor,) = server.ask(query)["repositoriesOrError"]["nodes"][0]["sensors"]
        server.ask("mutation($id: String!) {stopSensor(id: $id) {__typename}}", id=sensor["sensorState"]["id"])
        folder.write({"l2": "c"})
        wait_until(lambda: not is_watched(store.head(), "raw"))
        assert "l2" not in contents(store, "raw")
        it = {"repositoryLocationName": "diamond.py", "repositoryName": "__repository__", "sensorName": sensor["name"]}
        server.ask("mutation($it: SensorSelector!) {startSensor(sensorSelector: $it) {__typename}}", it=it)
        wait_until(lambda: is_watched(store.head(), "both") and "l2" in contents(store, "both"))
        watcher().kill()
        folder.write({"l3": "d"})
        wait_until(lambda: "l3" in contents(store, "both"))
        server.press_ctrl_c()
    with serving("media-assets", "up", folder.root, "-f", "diamond.py") as server:
        wait_until(lambda: is_watched(store.head(), "both"), 300)
        folder.write({"l4": "e"})
        wait_until(lambda: "l4" in contents(store, "both"))
        ours = {watcher(), *watcher().children()}
        server.process.kill()
        wait_until(lambda: ours.isdisjoint(server.alive()))


def test_two_code_locations_share_a_set(store, lasting):
    Path("owner.py").write_text(LOCATION.format(name="shared", source="inbox", per_increment=True))
    Path("reader.py").write_text(LOCATION.format(name="mirror", source="shared", per_increment=False))
    with serving("dagster", "dev", "-f", "owner.py", "-f", "reader.py") as server:
        upload(store, "inbox", {"x": "1", "y": "2"})
        wait_until(holds(store, "mirror", {"x": "1", "y": "2"}), 300)
        wait_until(lambda: all(run.is_finished for run in lasting.get_runs()))
        assert [run.job_name for run in lasting.get_runs()] == ["build_all", "shared_increment"]
        assert all(run.is_success for run in lasting.get_runs())
        wait_until(lambda: server.stale() == [])
        server.press_ctrl_c()
    assert store.media_set("shared").history().height == 1


@pytest.mark.parametrize("build", [("media-assets", "build"), ("dagster", "asset", "materialize", "--select", "*")])
def test_ctrl_c_ends_a_build_and_its_workers(store, folder, calls, build):
    Path("diamond.py").write_text(DIAMOND)
    folder.write({"l1": "hang", "r1": "hang"})
    with Started(*build, "-f", "diamond.py", MEDIA_ASSETS_SOURCE=folder.root) as started:
        wait_until(calls.peek)
        assert any("media_assets.compute.worker" in process.cmdline() for process in started.alive())
        assert started.press_ctrl_c() != 0
    assert len(calls.take()) == 1
    assert list(store.sets()) == ["raw"]
    assert build[0] == "dagster" or "Traceback" not in started.log.read_text()


def test_up_started_in_a_scripts_background_ends_on_sigterm(store, folder):
    with serving("media-assets", "up", folder.root, on_ctrl_c=signal.SIG_IGN) as server:
        server.alive()
        server.process.terminate()
        wait_until(lambda: not server.alive())


def test_up_refuses_a_missing_folder_and_a_port_in_use():
    assert "not a folder" in command("media-assets", "up", "nowhere", check=False).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in command("media-assets", "up", "--port", taken.getsockname()[1], check=False).stderr
