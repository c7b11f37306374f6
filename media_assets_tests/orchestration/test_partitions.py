from pathlib import Path

import dagster as dg
import pytest

import media_assets as ma
from media_assets_tests.orchestration.pipelines import copier, latest, launch, plain, rows, shown, source
from media_assets_tests.support import command, contents, upload

FILES = dict.fromkeys(["a", "b", "bad", "d", "e"], "1")


@pytest.fixture(params=["incremental", "per item"])
def defs(request, store, folder, calls, instance):
    """Five files at a limit of two, with the source built and `copy` waiting."""

    def copy(item):
        calls.note(item.path)
        return item.read()

    folder.write(FILES)
    per_item = ma.map_media(source(folder), batch_limit=2)(copy)
    defs = ma.to_definitions(
        copier("copy", source(folder), calls, batch_limit=2) if request.param == "incremental" else per_item
    )
    assert launch(defs, instance, "raw").success
    return defs


def keys(instance):
    return instance.get_dynamic_partitions("copy_increments")


def done(instance):
    """The item count of each partition that was materialized, oldest first."""
    records = instance.fetch_materializations(dg.AssetKey("copy_increments"), limit=99, ascending=True).records
    return [(each.partition_key, each.asset_materialization.metadata["items"].value) for each in records]


def board(instance):
    """As the set's page has it."""
    seen = instance.fetch_observations(dg.AssetKey("copy"), limit=1).records
    event = latest(instance, "copy") or seen[0].asset_observation
    return [row[1:] for row in rows(event.metadata["increments"].value)]


def run_increment(defs, instance, key):
    assert launch(defs, instance, job="copy_increment", partition=key).success


def test_a_run_of_the_set_catches_up_and_records_each_increment(defs, instance, store):
    assert board(instance) == [("waiting", "2"), ("waiting", "2"), ("waiting", "1")]
    assert launch(defs, instance, "copy").success
    assert done(instance) == list(zip(keys(instance), [2, 2, 1], strict=True))
    assert [row[1] for row in rows(shown(instance, "copy")["increments"])] == ["done"] * 3
    assert contents(store, "copy") == FILES


def test_increments_run_twice_or_out_of_order_deliver_each_item_once(defs, instance, calls):
    first, second, third = keys(instance)
    run_increment(defs, instance, first)
    assert calls.take() == ["a", "b"]
    assert shown(instance, "copy")["backlog"] == 3
    for key in (first, third, second, third):
        run_increment(defs, instance, key)
    assert calls.take() == ["bad", "d", "e"]
    assert [key for key, _ in done(instance)] == [first, second, third]


def test_a_failed_increment_shows_as_failed(store, calls, instance):
    upload(store, "in", FILES)
    Path("copy.broken").touch()
    assert not launch(ma.to_definitions(copier("copy", "in", calls, batch_limit=2)), instance).success
    assert board(instance) == [("done", "2"), ("failed", "2"), ("waiting", "1")]


def test_snapshots_and_branches_never_reuse_a_key(store, calls, instance, monkeypatch):
    upload(store, "in", {"x": "1"})
    defs = ma.to_definitions(copier("copy", "in", calls, batch_limit=2))
    launch(defs, instance, branch="trial")
    assert (store.media_set("copy").exists(), contents(store.on_branch("trial"), "copy")) == (False, {"x": "1"})
    launch(defs, instance)
    launch(defs, instance, strategy="forced", targets=["copy"])
    monkeypatch.setenv("MEDIA_ASSETS_BRANCH", "other")
    launch(defs, instance)
    assert [key.split(":")[0] for key in keys(instance)] == ["trial", "main", "main", "other"]
    assert [key for key, _ in done(instance)] == keys(instance)


def test_dagster_runs_one_increment_from_the_command_line(store, folder, calls, lasting):
    folder.write(FILES)
    Path("copying.py").write_text(f"""
import media_assets as ma
from media_assets_tests.orchestration.pipelines import copier, source
from media_assets_tests.support import Calls

defs = ma.to_definitions(copier("copy", source("media"), Calls({calls.file!r}), batch_limit=2))
""")

    def materialize(*arguments):
        assert (
            "multi_observable_source_asset"
            not in command("dagster", "asset", "materialize", "-f", "copying.py", "--select", *arguments).stderr
        )
        return calls.take()

    materialize("raw")
    assert materialize("copy_increments", "--partition", keys(lasting)[0]) == ["a", "b"]
    assert materialize("copy,copy_increments", "--partition", keys(lasting)[1]) == ["bad", "d"]
    assert materialize("*") == ["e"]
    assert [items for _, items in done(lasting)] == [2, 2, 1]


def test_an_increment_given_to_build_limits_only_its_own_set(store, calls):
    upload(store, "in", FILES)
    first = copier("first", "in", calls, batch_limit=2)
    second = copier("second", first, calls, batch_limit=3)
    ma.build(first, partition=ma.plan(first).dataframe()["increments"][0][0])
    assert list(contents(store, "first")) == ["a", "b"]
    ma.build(second, partition=ma.plan(second).dataframe()["increments"][1][0])
    assert (contents(store, "first"), list(contents(store, "second"))) == (FILES, ["a", "b", "bad"])
    with pytest.raises(ma.InvalidInputError, match="batch_limit"):
        ma.build(plain("whole", ["in"], calls), partition="main:1-abcd:00001")


def test_a_plain_assets_partition_is_not_taken_for_an_increment(store, calls, instance):
    @dg.asset(partitions_def=dg.StaticPartitionsDefinition(["monday"]), deps=["copy"])
    def report() -> None:
        calls.note("report")

    upload(store, "in", {"x": "1"})
    job = ma.to_definitions(copier("copy", "in", calls, batch_limit=2), report).resolve_implicit_global_asset_job_def()
    selection = [dg.AssetKey("copy"), report.key]
    job.execute_in_process(instance=instance, partition_key="monday", asset_selection=selection)
    assert calls.take() == ["report", "x"]
