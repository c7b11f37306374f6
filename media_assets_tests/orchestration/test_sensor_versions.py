"""The sensor and its runs are different processes, which may see different code, files and variables."""

import pytest

import media_assets as ma
from media_assets_tests.orchestration.pipelines import Daemon, fulfil
from media_assets_tests.orchestration.test_sensor import later  # noqa: F401


@pytest.fixture
def daemon(project, instance):
    return Daemon(instance)


def run(project, daemon, requests):
    """With the pipeline imported anew."""
    for request in requests:
        result = fulfil(ma.to_definitions(project.load().out), daemon.instance, request)
    return result


def test_a_run_does_not_build_an_edit_that_the_sensor_has_not_loaded(project, daemon):
    project.define("def value(t): return 'loaded'")
    daemon.load(project.load().out)
    daemon.settle()
    project.calls.take()

    project.define("def value(t): return 'draft'")
    project.add({"c.txt": "c"})
    for _ in range(4):
        result = run(project, daemon, daemon.tick())
    assert "Reload the code location" in result.get_step_failure_events()[0].event_specific_data.error.to_string()
    assert (daemon.tick(), project.calls.take(), set(project.values().values())) == ([], [], {"loaded"})

    project.define("# only a comment\ndef value(t): return 'loaded'\nUNUSED = 1")
    daemon.load(project.load().out)
    assert len(daemon.settle()) == 1 and project.calls.take() == ["c"]
    assert project.values() == project.from_scratch()


@pytest.mark.parametrize("options", ["", "max_recompute=1"])
def test_a_sensor_that_lacks_the_runs_variables_and_files_asks_once(project, daemon, options):
    project.define("def value(t): return os.environ['TONE'] + open('p.txt').read()", options)
    daemon.load(project.load().out)

    def settle():
        for runs in range(5):
            project.write({"$TONE": None, "p.txt": None})
            requests = daemon.tick()
            project.write({"$TONE": "warm", "p.txt": "prompt"})
            if not requests:
                return runs, len(project.calls.take())
            assert run(project, daemon, requests).success
        raise AssertionError("it loops")

    assert settle() == (2, 2)
    project.add({"c.txt": "c"})
    assert settle() == (1, 1)
    assert project.values() == project.from_scratch()


def test_the_sensor_rebuilds_after_a_prompt_is_edited_and_says_why(project, daemon):
    project.define("def value(t): return open('p.txt').read()")
    project.write({"p.txt": "one"})
    daemon.load(project.load().out)
    daemon.settle()
    project.write({"p.txt": "two"})
    (request,) = daemon.tick()
    assert request.tags["media_assets/because"] == "out: p.txt changed"
    (event,) = run(project, daemon, [request]).get_asset_materialization_events()
    assert event.materialization.metadata["snapshot_reason"].value == "p.txt changed"
    assert daemon.tick() == [] and set(project.values().values()) == {"two"}


def test_a_file_that_changes_during_every_build_is_left_to_a_person(project, daemon):
    project.define("def value(t):\n seen = open('n').read()\n os.system('echo >> n')\n return seen")
    project.write({"n": "0"})
    daemon.load(project.load().out)
    assert len(daemon.settle()) == 2
    assert "n changed during each of the last two builds" in daemon.why_idle
