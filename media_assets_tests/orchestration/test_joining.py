"""A pipeline beside its users' own definitions, and beside another pipeline."""

import types

import dagster as dg
import pytest

import media_assets as ma
from media_assets_tests.orchestration.pipelines import Daemon, copier, launch, plain, rows
from media_assets_tests.support import contents, upload

JOIN = [dg.Definitions.merge, ma.to_definitions]
PARALLEL = {"execution": {"config": {"multiprocess": {"max_concurrent": 2}}}}


@dg.asset(deps=["a"])
def report() -> None: ...


@dg.asset_check(asset="a")
def looks_right():
    return dg.AssetCheckResult(passed=True)


REPORTING = dg.define_asset_job("reporting", [report], config=PARALLEL)


@dg.sensor(job=REPORTING)
def watch(): ...


@pytest.fixture(autouse=True)
def _input(store):
    upload(store, "in", {"x": "1"})


def executors(defs):
    dg.Definitions.validate_loadable(defs)
    return {job.name: job.executor_def.name for job in defs.resolve_all_job_defs()}


def test_a_pipeline_alone_runs_in_one_process(calls):
    assert set(executors(ma.to_definitions(plain("a", ["in"], calls), report)).values()) == {"in_process"}


@pytest.mark.parametrize("join", JOIN)
@pytest.mark.parametrize("executor", [None, dg.multiprocess_executor])
def test_their_jobs_keep_their_executor_and_config(calls, join, executor):
    job = REPORTING if executor is None else dg.define_asset_job("reporting", [report])
    theirs = dg.Definitions([report], jobs=[job], executor=executor)
    before, after = executors(theirs), executors(join(theirs, ma.to_definitions(plain("a", ["in"], calls))))
    assert before.items() <= after.items()
    assert after["build_all"] == "in_process"


def test_jobs_sensors_and_checks_are_parts(calls, instance):
    defs = ma.to_definitions(plain("a", ["in"], calls), report, REPORTING, watch, looks_right)
    assert executors(defs)["reporting"] == "multi_or_in_process_executor"
    assert defs.resolve_sensor_def("watch").job_name == "reporting"
    assert [each.check_name for each in launch(defs, instance).get_asset_check_evaluations()] == ["looks_right"]


@pytest.mark.parametrize("join", JOIN)
def test_two_pipelines_share_a_code_location_and_a_node(store, calls, instance, join):
    shared = copier("shared", "in", calls, batch_limit=1)
    daemon = Daemon(instance)
    daemon.defs = join(*(ma.to_definitions(copier(name, shared, calls)) for name in ("left", "right")))
    dg.Definitions.validate_loadable(daemon.defs)
    assert daemon.settle() == [["left", "right", "shared"]]
    upload(store, "in", {"y": "2"})
    assert list(ma.build(daemon.defs, "right")) == ["shared", "right"]
    assert launch(daemon.defs, instance).success
    assert contents(store, "left") == contents(store, "right") == {"x": "1", "y": "2"}


@pytest.mark.parametrize("join", JOIN)
def test_pipelines_with_two_stores_are_refused(calls, join):
    with pytest.raises(dg.DagsterInvariantViolationError, match="media_store"):
        join(*(ma.to_definitions(plain(name, ["in"], calls), store=name) for name in ("a", "b")))


def test_a_set_is_loaded_outside_a_run(calls):
    upload(ma.Store("elsewhere"), "in", {"x": "1"})
    ma.build(defs := ma.to_definitions(plain("a", ["in"], calls), store="elsewhere"))
    assert len(defs.load_asset_value("a")) == 1


def test_a_key_prefix_is_refused(store, calls):
    defs, module = ma.to_definitions(plain("a", ["in"], calls)), types.ModuleType("assets")
    module.assets = list(defs.assets)
    with pytest.raises(dg.Failure, match=r"renamed to team/a.*put the prefix there"):
        dg.materialize(dg.load_assets_from_modules([module], key_prefix="team"), resources=defs.resources)


def planned(defs, instance, **settings):
    result = launch(defs, instance, job="plan", **settings)
    (output,) = (each for each in result.all_events if each.is_successful_output)
    table = output.step_output_data.metadata["rows"].value
    return [dict(zip([column.name for column in table.schema.columns], row, strict=True)) for row in rows(table)]


def test_the_plan_job_shows_any_goal_and_writes_nothing(store, calls, instance):
    defs = ma.to_definitions(plain("c", [plain("b", [plain("a", ["in"], calls)], calls)], calls))
    ma.build(defs)
    before, _ = store.last_commit(), calls.take()
    assert list(planned(defs, instance)[0]) == ma.plan(defs).dataframe().columns
    for settings, runs in [({}, ""), ({"strategy": "forced", "targets": ["b"]}, "ab"), ({"branch": "trial"}, "abc")]:
        assert "".join(row["set"] for row in planned(defs, instance, **settings) if row["runs"] == "True") == runs
    assert (store.last_commit(), calls.take()) == (before, [])


def test_a_branch_deployment_builds_on_a_fork_of_its_own(store, calls, instance, monkeypatch, tmp_path):
    defs = ma.to_definitions(ma.folder_export("site", copier("copy", "in", calls), "site"))
    ma.build(defs)
    upload(store, "in", {"y": "2"})
    before, _ = store.last_commit(), calls.take()
    monkeypatch.setenv("MEDIA_ASSETS_BRANCH", "main")
    monkeypatch.setenv("DAGSTER_CLOUD_IS_BRANCH_DEPLOYMENT", "1")
    monkeypatch.setenv("DAGSTER_CLOUD_DEPLOYMENT_NAME", "4f2a")
    assert [row["mode"] for row in planned(defs, instance)] == ["incremental", None]
    assert store.last_commit() == before
    assert launch(defs, instance).success
    assert (calls.take(), list(contents(store.on_branch("deployment-4f2a"), "copy"))) == (["y"], ["x", "y"])
    assert not launch(defs, instance, branch="main").success
    assert not launch(defs, instance, job="maintenance").success
    assert list(contents(store, "copy")) == [each.name for each in (tmp_path / "site").glob("[!.]*")] == ["x"]
