"""What a set's page is told. test_ui.py looks at the page itself."""

from pathlib import Path

import dagster as dg
import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.orchestration.pipelines import Daemon, copier, latest, launch, rows, shown
from media_assets_tests.support import upload


@pytest.fixture
def daemon(store, instance):
    upload(store, "in", {"a": "1", "b": "2"})
    return Daemon(instance)


def board(instance):
    return [row[1:] for row in rows(shown(instance, "copy")["increments"])]


def events(instance, name):
    return len(instance.fetch_materializations(dg.AssetKey(name), limit=99).records)


def test_a_failure_stays_until_it_is_mended(daemon, store, calls):
    daemon.load(copier("copy", "in", calls, batch_limit=2), backoff=1000)
    daemon.settle()
    Path("copy.broken").touch()
    for files in ("cd", ["bad", "e"], "f"):
        upload(store, "in", dict.fromkeys(files, "3"))
    daemon.settle()
    told = events(daemon.instance, "copy")
    daemon.settle()
    page = shown(daemon.instance, "copy")
    assert (page["status"], page["error"], page["backlog"]) == ("failed", "RuntimeError: a bad file", 3)
    assert board(daemon.instance) == [("done", "2"), ("done", "2"), ("failed", "2"), ("waiting", "1")]
    assert events(daemon.instance, "copy") == told
    Path("copy.broken").unlink()
    ma.build(daemon.defs)
    daemon.settle()
    page = shown(daemon.instance, "copy")
    assert (page["status"], "error" in page, [row[0] for row in board(daemon.instance)]) == (
        "up to date",
        False,
        ["done"] * 4,
    )


def test_a_backlog_blames_the_input_and_not_the_code(daemon, calls):
    node = copier("copy", "in", calls, batch_limit=1)
    daemon.load(node)
    launch(daemon.defs, daemon.instance)
    upload(ma.Store(), "in", {"c": "3", "d": "4"})
    daemon.tick()
    tags = latest(daemon.instance, "copy").tags
    assert tags["dagster/code_version"] == node.version
    assert tags["dagster/input_data_version/in"] != latest(daemon.instance, "in").tags["dagster/data_version"]
    assert board(daemon.instance) == [("done", "1")] * 2 + [("waiting", "1")] * 2


def edited(word):
    @ma.incremental()
    @ma.transform(src=ma.MediaSetInput("in"), out=ma.MediaSetOutput("copy"))
    def copy(src, out):
        for item in src.items():
            out.put_media_item(word.encode(), item.path)

    return copy


def test_an_edit_of_an_incremental_function_is_noted_until_a_snapshot(daemon, store):
    ma.build(edited("old"))
    daemon.load(edited("new"))
    daemon.settle()
    assert "raise semantic_version" in shown(daemon.instance, "copy")["note"]
    upload(store, "in", {"c": "3"})
    assert daemon.settle() == [["copy"]]
    result = launch(daemon.defs, daemon.instance, job="build_forced")
    logged = [entry.user_message for entry in daemon.instance.all_logs(result.run_id)]
    assert any(line.startswith("copy: it is not rebuilt") and "name it as a target" in line for line in logged)
    assert "raise semantic_version" in shown(daemon.instance, "copy")["note"]
    launch(daemon.defs, daemon.instance, strategy="forced", targets=["copy"])
    assert "note" not in shown(daemon.instance, "copy")


def test_a_set_with_an_automation_condition_is_not_materialized_to_say_that_it_waits(store, instance):
    first = ma.transform(src=ma.MediaSetInput("in"), out=ma.TableOutput("first"))(
        lambda src, out: out.write_dataframe(src.dataframe().select("path"))
    )
    after = ma.transform(
        src=ma.TableInput(first), out=ma.TableOutput("after"), automation_condition=dg.AutomationCondition.eager()
    )(lambda src, out: out.write_dataframe(src.dataframe()))
    defs = ma.to_definitions(after)
    upload(store, "in", {"a": "1"})
    launch(defs, instance)
    cursor = dg.evaluate_automation_conditions(defs, instance).cursor
    upload(store, "in", {"b": "2"})
    launch(defs, instance, "first")
    assert dg.evaluate_automation_conditions(defs, instance, cursor=cursor).total_requested == 1


def test_a_table_carries_its_columns_count_and_lineage(daemon):
    daemon.load(ma.map_rows("in", name="sizes")(lambda item: {"n": item.size}))
    daemon.settle()
    page = shown(daemon.instance, "sizes")
    assert [(each.name, each.type) for each in page["dagster/column_schema"].columns] == [
        ("path", str(pl.String)),
        ("n", str(pl.Int64)),
    ]
    assert page["dagster/row_count"] == 2
    assert page["dagster/column_lineage"].deps_by_column == {"path": [dg.TableColumnDep("in", "path")]}
