"""A pipeline is added, as the guide says, to a project that Dagster's own scaffolding made."""

import importlib
import re
import sys
from pathlib import Path

import dagster as dg
import pytest

import media_assets as ma
from media_assets_tests.orchestration.pipelines import launch
from media_assets_tests.support import REPOSITORY, command, contents

THEIRS = """
import os
import dagster as dg
from media_assets_tests.support import Calls

class Api(dg.ConfigurableResource):
    ending: str

    def caption(self, text):
        return text + self.ending

@dg.asset(partitions_def=dg.StaticPartitionsDefinition(["mon", "tue"]))
def orders(context, api: Api):
    Calls("calls").note([context.partition_key, api.caption("order"), os.getpid()])

@dg.asset(partitions_def=orders.partitions_def, deps=[orders])
def invoices(context):
    Calls("calls").note([context.partition_key, "invoice", os.getpid()])

nightly = dg.define_asset_job(
    "nightly", [orders, invoices], config={"execution": {"config": {"multiprocess": {"max_concurrent": 2}}}}
)

@dg.sensor(job=nightly)
def on_monday(api: Api):
    return dg.RunRequest(partition_key="mon", tags={"said": api.caption("go")})

own = dg.Definitions([orders, invoices], jobs=[nightly], sensors=[on_monday], resources={"api": Api(ending="!")})
"""
BRIDGES = """
import media_assets as ma

@dg.asset(io_manager_key="media_set_io_manager", partitions_def=orders.partitions_def)
def notes(context):
    return ma.Replace({"note.txt": context.partition_key.encode()})

@dg.asset
def summary(captions: ma.MediaSet):
    return [item.read().decode() for item in captions.items()]

own = dg.Definitions.merge(own, dg.Definitions([notes, summary]))
"""
PIPELINE = """
import media_assets as ma

@ma.map_media("notes", workers=1)
def captions(item: ma.Item, api) -> str:
    return api.caption(item.read().decode())
"""
(GUIDE,) = re.findall(
    r"```python fragment\n(# src/shop/definitions.py.*?)```",
    (REPOSITORY / "docs" / "projects.md").read_text(),
    re.DOTALL,
)


def by_dagster_project():
    command("dagster", "project", "scaffold", "--name", "shop", "--ignore-package-conflict")
    package = Path("shop/shop").resolve()
    with (package / "definitions.py").open("a") as file:
        file.write("defs = assets.own\n")
    joined = "import media_assets as ma\nfrom shop import media\ndefs = ma.to_definitions(defs, media.captions)\n"
    return package, package / "assets.py", (package / "definitions.py").read_text() + joined


def by_create_dagster():
    """In an environment of its own, since it needs an older Typer."""
    arguments = ("tool", "run", "create-dagster", "project", "shop", "--no-uv-sync")
    command("uv", *arguments, DAGSTER_DG_UPDATE_CHECK_ENABLED=0)
    package = Path("shop/src/shop").resolve()
    return package, package / "defs" / "assets.py", GUIDE


@pytest.fixture
def load(monkeypatch):
    def forget():
        for name in [name for name in sys.modules if name.split(".")[0] == "shop"]:
            del sys.modules[name]

    def load(package):
        forget()
        monkeypatch.syspath_prepend(package.parent)
        defs = importlib.import_module("shop.definitions").defs
        return defs() if callable(defs) else defs

    yield load
    forget()


def behaviour(defs, instance):
    job = defs.resolve_job_def("nightly")
    with dg.build_sensor_context(instance, definitions=defs, resources={"api": defs.resources["api"]}) as context:
        (request,) = defs.resolve_sensor_def("on_monday").evaluate_tick(context).run_requests
    others = defs.resolve_implicit_global_asset_job_def().executor_def.name
    return job.executor_def.name, others, job.partitions_def, request.run_config, request.tags


@pytest.mark.parametrize("scaffold", [by_dagster_project, pytest.param(by_create_dagster, marks=pytest.mark.long)])
def test_theirs_runs_as_before_and_each_feeds_the_other(store, lasting, calls, load, scaffold):
    package, assets, joined = scaffold()
    assets.write_text(THEIRS)
    before = behaviour(load(package), lasting)

    assets.write_text(THEIRS + BRIDGES)
    (package / "media.py").write_text(PIPELINE)
    (package / "definitions.py").write_text(joined)
    dg.Definitions.validate_loadable(defs := load(package))
    assert behaviour(defs, lasting) == before

    def dagster(*arguments):
        command("dagster", *arguments, "-m", "shop.definitions", PYTHONPATH=package.parent)

    dagster("job", "execute", "-j", "nightly", "--tags", '{"dagster/partition": "mon"}')
    invoice, order = calls.take()
    assert (invoice[:2], order[:2], invoice[2] != order[2]) == (["mon", "invoice"], ["mon", "order!"], True)

    for day in ("mon", "tue"):
        assert launch(defs, lasting, "notes", job="__ASSET_JOB", partition=day).success
    dagster("asset", "materialize", "--select", "captions,summary")
    assert contents(store, "captions") == {"mon/note.txt": "mon!", "tue/note.txt": "tue!"}
    assert defs.load_asset_value("summary", instance=lasting) == ["mon!", "tue!"]
    assert ma.plan(defs).will_run == []
