import dagster as dg
import pytest

import media_assets as ma
from media_assets_tests.orchestration.pipelines import copier, fulfil, plain, selected, source
from media_assets_tests.support import upload


def tick(defs, instance):
    context = dg.build_schedule_context(instance=instance, repository_def=defs.get_repository_def())
    return defs.resolve_schedule_def("nightly").evaluate_tick(context)


def nightly(*targets, **options):
    return ma.schedule("0 3 * * *", *targets, name="nightly", **options)


def test_a_schedule_builds_its_targets_and_is_skipped_with_nothing_to_do(store, folder, calls, lasting):
    folder.write({"x": "1"})
    a = plain("a", [source(folder)], calls)
    defs = ma.to_definitions(plain("b", [a], calls), nightly(a, timezone="Europe/Berlin"))
    assert defs.resolve_schedule_def("nightly").execution_timezone == "Europe/Berlin"
    (request,) = tick(defs, lasting).run_requests
    assert selected(request) == ["a", "raw"]
    assert fulfil(defs, lasting, request).success
    assert calls.take() == ["a"]
    assert tick(defs, lasting).skip_message == "Everything is up to date."


def test_a_forced_schedule_runs_although_all_is_up_to_date(store, calls, lasting):
    upload(store, "in", {"x": "1"})
    nodes = [plain("a", ["in"], calls), plain("dear", ["in"], calls, rebuild="explicit")]
    ma.build(nodes, "a", "dear")
    calls.take()
    defs = ma.to_definitions(nodes, nightly(strategy="forced"))
    fulfil(defs, lasting, *tick(defs, lasting).run_requests)
    assert calls.take() == ["a"]


def test_one_run_for_each_increment_and_the_last_builds_what_follows(store, calls, lasting):
    upload(store, "in", dict.fromkeys("vwxyz", "1"))
    end = plain("end", [copier("copy", "in", calls, batch_limit=2)], calls)
    defs, done = ma.to_definitions(end, nightly(run_per_increment=True)), []
    for request in tick(defs, lasting).run_requests:
        assert fulfil(defs, lasting, request).success
        done.append(calls.take())
    assert done == [["v", "w"], ["x", "y"], ["end", "z"]]


def test_a_tick_is_skipped_only_for_a_run_that_does_its_work(store, calls, lasting):
    upload(store, "in", {"x": "1"})
    defs = ma.to_definitions(plain("a", ["in"], calls), plain("b", ["in"], calls), nightly())
    job, started = defs.resolve_job_def("build_all"), dg.DagsterRunStatus.STARTED
    lasting.create_run_for_job(job, status=started, asset_selection=frozenset([dg.AssetKey("a")]))
    assert len(tick(defs, lasting).run_requests) == 1
    lasting.create_run_for_job(job, status=started)
    assert "in flight" in tick(defs, lasting).skip_message


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ma.schedule("every night"), "every night"),
        (lambda: nightly(timezone="Europe/Atlantis"), "Atlantis"),
        (lambda: nightly("dear"), "explicit"),
        (lambda: nightly(strategy="hard"), "hard"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused(calls, make, message):
    with pytest.raises(ma.DefinitionError, match=message):
        ma.to_definitions(plain("a", ["in"], calls), plain("dear", ["in"], calls, rebuild="explicit"), make())


def test_maintenance_is_a_job_whose_schedule_is_off(store, calls, instance):
    upload(store, "in", {"x": "old"})
    upload(store, "in", {"x": "new"}, mode="replace")
    defs = ma.to_definitions(plain("a", ["in"], calls))
    assert defs.resolve_schedule_def("weekly_maintenance").default_status == dg.DefaultScheduleStatus.STOPPED
    job = defs.resolve_job_def("maintenance")
    job.execute_in_process(instance=instance)
    assert store.media_set("in").history().height == 2
    job.execute_in_process({"ops": {"collect_garbage": {"config": {"keep_days": 0}}}}, instance=instance)
    assert store.media_set("in").history().height == 1
