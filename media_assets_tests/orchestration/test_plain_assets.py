"""Plain assets that write sets are built with the rest, and may have partitions."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import dagster as dg
import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.orchestration.pipelines import Daemon, launch, shown
from media_assets_tests.support import contents, upload

DAYS = dg.StaticPartitionsDefinition(["mon", "tue"])


def chain(ran, **options):
    """in -> first (ours) -> counted (plain) -> last (ours), beside a plain asset that no set needs."""

    @ma.transform(version=1, src=ma.MediaSetInput("in"), out=ma.MediaSetOutput("first"))
    def first(src, out):
        ran.append("first")
        for item in src.items():
            out.put_media_item(item, item.path)

    @dg.asset(io_manager_key="table_io_manager", **options)
    def counted(context, first: ma.MediaSet, unit: dg.ResourceParam[str]) -> ma.Replace:
        ran.append("counted")
        context.add_output_metadata({"unit": unit})
        return ma.Replace(pl.DataFrame({unit: [len(first)]}))

    @ma.transform(version=1, src=ma.TableInput("counted"), out=ma.TableOutput("last"))
    def last(src, out):
        ran.append("last")
        out.write_dataframe(src.dataframe())

    @dg.asset(deps=["last"])
    def report() -> None:
        ran.append("report")

    return ma.to_definitions(first, counted, last, report, resources={"unit": "files"}, sensor=ma.Sensor(backoff=0))


@pytest.fixture
def ran(store):
    upload(store, "in", {"x": "1"})
    return []


@pytest.mark.parametrize("way", ["build", "job"])
def test_it_is_built_when_it_never_was_or_an_input_changed(store, instance, ran, way):
    defs = chain(ran)

    def build():
        ran.clear()
        ma.build(defs, "last") if way == "build" else launch(defs, instance)
        return ran

    assert ma.plan(defs, "last").will_run == build() == ["first", "counted", "last"]
    assert ma.plan(defs).will_run == build() == []
    upload(store, "in", {"y": "2"})
    ma.build(defs, "first")
    assert "run  counted: input 'first' changed" in repr(ma.plan(defs))
    assert build() == ["counted", "last"]
    assert store.table("last").dataframe()["files"].to_list() == [2]
    assert way == "build" or shown(instance, "counted")["unit"] == "files"


def test_it_is_still_built_once_its_pipeline_has_joined_another(ran):
    assert ma.plan(ma.to_definitions(chain(ran)), "last").will_run == ["first", "counted", "last"]


def test_a_run_of_dagsters_own_counts_and_a_new_code_version_or_force_builds_it_again(store, instance, ran):
    assert launch(chain(ran), instance, job="__ASSET_JOB").success
    assert ma.plan(chain(ran)).will_run == []
    assert ma.plan(chain(ran, code_version="2")).will_run == ["counted", "last"]
    ran.clear()
    ma.build(chain(ran), "counted", strategy="forced")
    assert ran == ["first", "counted"]


def test_an_input_that_changes_while_it_runs_leaves_it_out_of_date(store):
    upload(store, "inbox", {"x": "1"})

    @dg.asset(io_manager_key="table_io_manager", deps=["inbox"])
    def slow():
        count = len(store.media_set("inbox"))
        if count == 1:
            upload(store, "inbox", {"late": "2"})
        return ma.Replace(pl.DataFrame({"n": [count]}))

    defs = ma.to_definitions(slow)
    assert [list(ma.build(defs)) for _ in range(3)] == [["slow"], ["slow"], []]
    assert store.table("slow").dataframe()["n"].to_list() == [2]


@pytest.mark.parametrize(
    ("tags", "built"), [({}, ["first"]), ({"media_assets/automatic": "true"}, ["first", "counted", "last"])]
)
def test_the_sensor_builds_it_only_if_it_opts_in(instance, ran, tags, built):
    daemon = Daemon(instance)
    daemon.defs = chain(ran, tags=tags)
    daemon.settle()
    assert ran == built


def priced(ran, world, version=None, **options):
    """rate (no set) -> prices (plain)."""

    @dg.asset(code_version="1")
    def rate():
        return dg.MaterializeResult(data_version=version and dg.DataVersion(str(world["rate"])))

    @dg.asset(io_manager_key="table_io_manager", deps=[rate], **options)
    def prices():
        ran.append(world["rate"])
        return ma.Replace(pl.DataFrame({"price": [world["rate"]]}))

    return rate, ma.to_definitions(rate, prices, sensor=ma.Sensor(backoff=0))


@pytest.mark.parametrize(("version", "runs"), [(None, [1, 1, 2]), ("declared", [1, 2])])
def test_it_follows_an_asset_that_is_no_set(store, lasting, ran, version, runs):
    rate, defs = priced(ran, world := {}, version)
    for world["rate"] in (1, 1, 2):
        dg.materialize([rate], instance=lasting)
        ma.build(defs)
        assert ma.plan(defs).will_run == []
    assert (ran, store.table("prices").dataframe().item()) == (runs, 2)


def test_each_build_runs_it_if_nothing_is_known_of_such_an_asset(store, ran):
    _, defs = priced(ran, world := {})
    for world["rate"] in (1, 2):
        ma.build(defs)
    assert store.table("prices").dataframe().item() == 2
    assert "no record of input 'rate'" in repr(ma.plan(defs))


def test_the_sensor_follows_the_observations_of_such_an_asset(instance, ran):
    daemon = Daemon(instance)
    _, daemon.defs = priced(ran, world := {"rate": 0}, tags={"media_assets/automatic": "true"})
    daemon.settle()
    for world["rate"] in (1, 1, 2):
        seen = dg.AssetObservation("rate", tags={"dagster/data_version": str(world["rate"])})
        instance.report_runless_asset_event(seen)
        daemon.settle()
    assert ran == [0, 1, 2]


def test_it_follows_an_export(store, ran, tmp_path):
    @dg.asset(io_manager_key="table_io_manager", deps=["site"])
    def published():
        return ma.Replace(pl.DataFrame({"files": [len(list(tmp_path.glob("site/[!.]*")))]}))

    ma.build(defs := ma.to_definitions(ma.folder_export("site", "in", tmp_path / "site"), published))
    upload(store, "in", {"y": "2"})
    ma.build(defs)
    assert store.table("published").dataframe().item() == 2


def test_its_failure_is_raised_and_stops_what_follows(store, ran):
    @dg.asset(io_manager_key="media_set_io_manager")
    def broken():
        raise KeyError("oops")

    after = ma.transform(src=ma.MediaSetInput("broken"), out=ma.TableOutput("after"))(lambda src, out: ran.append(1))
    with pytest.raises(ma.BuildError, match="broken raised KeyError: 'oops'"):
        ma.build(ma.to_definitions(broken, after))
    assert ran == []


def partitioned(manager, value, read):
    """Materializes a day, and returns what an asset of the same day then reads."""

    @dg.asset(io_manager_key=manager, partitions_def=DAYS)
    def daily(context):
        return value(context.partition_key)

    @dg.asset(partitions_def=DAYS, io_manager_key="memory")
    def reader(daily):
        return len(daily), read(daily)

    resources = ma.to_definitions(daily, resources={"memory": dg.InMemoryIOManager()}).resources
    return lambda day: dg.materialize([daily, reader], resources=resources, partition_key=day).output_for_node("reader")


def test_a_replace_and_a_read_of_media_are_of_the_partition(store):
    writes = [ma.Replace({"a": b"1", "b": b"2"}), ma.Replace({"a": b"3"}), ma.Replace({"a": b"4"})]
    writes.append(ma.Modify({"c": b"5"}, delete=["nothing"]))
    run = partitioned("media_set_io_manager", lambda day: writes.pop(0), lambda m: m.get_media_item_by_path("a").read())
    assert [run(day) for day in ("mon", "tue", "mon", "tue")] == [(2, b"1"), (1, b"3"), (1, b"4"), (2, b"3")]
    assert contents(store, "daily") == {"mon/a": "4", "tue/a": "3", "tue/c": "5"}


@pytest.mark.parametrize("key", [None, "id"])
def test_a_replace_and_a_read_of_a_table_are_of_the_partition(store, key):
    ids = [[1, 2], [1], [2, 3], []]
    run = partitioned(
        "table_io_manager",
        lambda day: ma.Replace(pl.DataFrame({"id": ids.pop(0)}, {"id": pl.Int64}), key=key),
        lambda table: table.dataframe()["id"].to_list(),
    )
    assert [run(day) for day in ("mon", "tue", "mon")] == [(2, [1, 2]), (1, [1]), (2, [2, 3])]
    assert sorted(store.table("daily").dataframe()["partition", "id"].rows()) == [("mon", 2), ("mon", 3), ("tue", 1)]
    assert (run("mon"), len(store.table("daily"))) == ((0, []), 1)


def test_a_modify_deletes_keys_of_its_own_partition(store):
    writes = [ma.Modify(pl.DataFrame({"id": [1, 2]}), key="id")] * 2 + [ma.Modify(delete=[1])]
    run = partitioned("table_io_manager", lambda day: writes.pop(0), lambda table: None)
    for day in ("mon", "tue", "tue"):
        run(day)
    assert store.table("daily").dataframe()["partition", "id"].rows() == [("mon", 1), ("mon", 2), ("tue", 2)]


def test_partitions_that_are_replaced_at_once_both_stay(store):
    together = Barrier(2, timeout=60)

    class Racing(ma.TableIOManager):
        waits = 2

        def _fill(self, *arguments):
            if (waits := self.waits) > 0:
                self.waits = waits - 1
                together.wait()
            super()._fill(*arguments)

    @dg.asset(io_manager_key="table_io_manager", partitions_def=DAYS)
    def daily():
        return ma.Replace(pl.DataFrame({"id": [1]}))

    resources = ma.to_definitions(daily, resources={"table_io_manager": Racing()}).resources
    with ThreadPoolExecutor(2) as runs:
        list(runs.map(lambda day: dg.materialize([daily], resources=resources, partition_key=day), ["mon", "tue"]))
    assert sorted(store.table("daily").dataframe()["partition"]) == ["mon", "tue"]


def test_a_table_from_before_its_partitions_is_refused(store):
    with store.table("daily").write() as out:
        out.write_dataframe(pl.DataFrame({"id": [1]}))
    with pytest.raises(ma.InvalidInputError, match="not written in partitions"):
        partitioned("table_io_manager", lambda day: ma.Replace(pl.DataFrame({"id": [2]})), len)("mon")


def test_a_purge_does_not_pass_over_what_a_plain_asset_made_of_the_item(store):
    upload(store, "inbox", {"x": "private"})

    @dg.asset(io_manager_key="media_set_io_manager", deps=["inbox"])
    def quoted():
        return ma.Replace({"quote": b"it said private"})

    ma.build(ma.to_definitions(quoted))
    store.purge("inbox", "x", erase_untraced=True)
    assert contents(store, "quoted") == {}
