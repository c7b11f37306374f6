"""The workflow that `init` writes, by its own shell steps, and the report that it prints."""

import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import yaml
from typer.testing import CliRunner

import media_assets as ma
from media_assets.cli.main import app
from media_assets_tests.support import command, contents, upload

PIPELINE = """
import os
import media_assets as ma
from media_assets_tests.support import Calls

calls = Calls(os.path.abspath("calls"))
raw = ma.folder_source("raw", os.environ["MEDIA_ASSETS_SOURCE"], settle=0)

@ma.map_media(raw, workers=1)
def edited(item):
    calls.note("edited")
    return item.read()

@ma.map_rows(edited, workers=1)
def below(item):
    calls.note("below")
    return {"text": item.read().decode()}

@ma.map_rows(raw, workers=1)
def beside(item):
    calls.note("beside")
    return {"size": item.size}

defs = ma.to_definitions(below, beside, ma.folder_export("site", edited, "site"))
"""
AWKWARD = "$(touch ran) `x`\n# <img src=x> [bold].txt"


def cli(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


@pytest.fixture
def pull_request(store, folder, monkeypatch):
    """Runs the job for a new pipeline.py. Returns the steps that failed, and the summary."""
    cli("init")
    job = yaml.safe_load(Path(".github/workflows/media-diff.yml").read_text())["jobs"]["diff"]
    assert job["steps"][1]["with"]["python-version"] == "{}.{}".format(*sys.version_info)
    monkeypatch.setenv("MEDIA_ASSETS_SOURCE", str(folder.root))
    folder.write({"same.txt": "b", AWKWARD: "a"})
    Path("pipeline.py").write_text(PIPELINE)
    command("media-assets", "build")

    def run(pipeline, after_the_fork=lambda: None):
        Path("pipeline.py").write_text(pipeline)
        environment = os.environ | {
            "FORK": job["env"]["FORK"].replace("${{ github.event.number }}", "7"),
            "GITHUB_STEP_SUMMARY": "summary.md",
            "RUNNER_TEMP": "temporary",
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }
        failed = []
        for step in (step for step in job["steps"] if "name" in step and ("if" in step or not failed)):
            assert "${{" not in step["run"]  # nothing that a contributor chooses is pasted into a command
            if subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], env=environment).returncode:
                failed.append(step["name"])
            if step.get("id") == "fork":
                after_the_fork()
        (attached,) = (step["with"]["path"] for step in job["steps"] if "upload-artifact" in step.get("uses", ""))
        assert Path(attached.replace("${{ runner.temp }}", "temporary"), "index.html").exists()
        return failed, Path("summary.md").read_text()

    return run


def test_a_pull_request_processes_what_it_affects_reports_it_and_leaves_main_alone(pull_request, store, calls):
    calls.take()
    store.fork("pr-7")  # left by a runner that was lost
    change = PIPELINE.replace("return item.read()\n", "return item.read().replace(b'a', b'A')\n")

    failed, summary = pull_request(change, after_the_fork=lambda: upload(store, "meanwhile", {"x": "1"}))

    assert (failed, calls.take()) == ([], ["below", "edited", "edited"])
    assert all(line.startswith("    ") for line in summary.splitlines()) and not Path("ran").exists()
    counts, examples = ([line.split() for line in table.splitlines()[2:]] for table in summary.split("\n    \n"))
    assert counts == [["below", "1", "0", "1", "0"], ["edited", "0", "1", "0", "0"]]
    assert examples[-1] == ["edited", "changed", *AWKWARD.replace("\n", r"\n").split()]
    assert '"was":{"text":"a"}' in Path("temporary/media-diff/index.html").read_text()
    assert store.branches() == ["main"]
    assert contents(store, "edited")[AWKWARD] == Path("site", AWKWARD).read_text() == "a"

    command("media-assets", "build")  # after the merge
    assert (calls.take(), Path("site", AWKWARD).read_text()) == ([], "A")


@pytest.mark.cluster
def test_a_pull_request_that_cannot_be_built_fails_and_still_deletes_its_forks(pull_request, store):
    assert pull_request("raise SystemError") == (["Build what the change affects"], "    No set differs.\n")
    assert store.branches() == ["main"]


def test_compare_reports_new_sets_changed_columns_and_new_failures(store):
    def table(store, **columns):
        with store.table("table").write("replace") as out:
            out.write_dataframe(pl.DataFrame(columns))

    numbers = ma.map_rows("texts", name="numbers", workers=1)(lambda item: {"number": int(item.read())})
    upload(store, "texts", {"good": "1", "known": "bad"})
    table(store, n=[1, 2])
    ma.build(numbers)
    trial = store.fork("trial")
    assert cli("compare", "--branch", "trial") == "No set differs.\n"

    upload(trial, "texts", {"new": "bad too", "fine": "2"})
    upload(trial, "fresh", {"x": "1"})
    table(trial, n=["1"])
    ma.build(numbers, store=trial)
    report = {each.pop("set"): each for each in json.loads(cli("compare", "--branch", "trial", "--json"))}
    assert {name: list(each.values())[:4] for name, each in report.items()} == {
        "fresh": [1, 0, 0, 0],
        "numbers": [1, 0, 0, 1],
        "table": [1, 0, 2, 0],
        "texts": [2, 0, 0, 0],
    }
    assert report["table"]["examples"] == [["column removed", "n: Int64"], ["column added", "n: String"]]
    assert report["numbers"]["examples"][-1][1].startswith("new: ValueError")
    with pytest.raises(ma.NotFoundError, match="Did you mean 'trial'"):
        cli("compare", "trail")
