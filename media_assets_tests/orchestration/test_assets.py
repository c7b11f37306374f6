import base64
import io
import itertools
import re

import dagster as dg
import polars as pl
import pytest
from PIL import Image

import media_assets as ma
from media_assets.orchestration.ui import progress
from media_assets_tests.orchestration.pipelines import copier, latest, launch, plain, rows, shown, source
from media_assets_tests.support import contents, upload

HOSTILE = "![x](y) <img src=x onerror=alert(1)> **b**"


def materialize_all(defs, instance):
    job = defs.resolve_implicit_global_asset_job_def()
    keys = [spec.key for spec in defs.resolve_all_asset_specs() if spec.group_name not in ("increments", "default")]
    keys += [each.key for each in defs.assets if getattr(each, "op", None) and each.op.name.startswith("plain_")]
    return job.execute_in_process(instance=instance, asset_selection=keys)


def square(colour):
    Image.new("RGB", (32, 32), colour).save(file := io.BytesIO(), "png")
    return file.getvalue()


def colours(sheet):
    """Which channel is strongest in each picture."""
    pictures = [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall(r"base64,([^)]*)\)", sheet)]
    return ["rgb"[max(range(3), key=picture.getpixel((5, 5)).__getitem__)] for picture in pictures]


def test_any_set_name_is_an_asset_key(store, folder, calls, instance):
    folder.write({"x": "1"})
    names = ["größe", "/examples/media-set_1", "team/photos", "team_photos", "team__photos", "context", "type", "1.5"]
    node = source(folder, "fotós/in")
    for name in names:
        node = copier(name, node, calls, batch_limit=5)
    defs = ma.to_definitions(plain("import", names, calls), node)
    dg.Definitions.validate_loadable(defs)
    assert launch(defs, instance).success
    assert all(shown(instance, name.removeprefix("/"))["added"] == 1 for name in [*names, "fotós/in", "import"])


@pytest.mark.parametrize(("write", "expected"), [(ma.Modify, ["1", "2"]), (ma.Replace, ["2"])])
def test_plain_assets_write_and_read_media_sets_and_tables(store, instance, write, expected):
    turns, seen = itertools.count(1), {}

    @dg.asset(io_manager_key="media_set_io_manager")
    def plain_uploads():
        seen["turn"] = str(next(turns))
        return write({seen["turn"]: b"text"})

    @dg.asset(io_manager_key="table_io_manager")
    def plain_labels(plain_uploads: ma.MediaSet):
        return write(plain_uploads.dataframe().filter(path=seen["turn"]).select("path"))

    @ma.transform(
        items=ma.MediaSetInput("plain_uploads"),
        labels=ma.TableInput("plain_labels"),
        media=ma.MediaSetOutput("media"),
        table=ma.TableOutput("table"),
    )
    def ours(items, labels, media, table):
        for path in items.dataframe()["path"]:
            media.put_media_item(b"ours", path)
        table.write_dataframe(labels.dataframe())

    @dg.asset
    def plain_report(media: ma.MediaSet, table: ma.Table) -> None:
        seen["report"] = media.dataframe()["path"].to_list(), table.dataframe()["path"].to_list()

    defs = ma.to_definitions(plain_uploads, plain_labels, ours, plain_report)
    materialize_all(defs, instance)
    materialize_all(defs, instance)
    assert seen["report"] == (expected, expected)
    assert shown(instance, "plain_uploads")["mode"] == write.mode


@pytest.mark.parametrize(
    ("manager", "value", "message"),
    [
        ("media_set_io_manager", {"x": b"1"}, "ma.Modify"),
        ("media_set_io_manager", ma.Modify(pl.DataFrame({"x": [1]})), "mapping of paths"),
        ("table_io_manager", ma.Modify(delete=["x"]), "no key"),
        ("table_io_manager", ma.Replace({"x": b"1"}), "frame"),
    ],
)
def test_a_plain_asset_that_returns_the_wrong_thing_commits_nothing(store, instance, manager, value, message):
    defs = ma.to_definitions(dg.asset(lambda: value, name="plain_wrong", io_manager_key=manager))
    with pytest.raises(ma.InvalidInputError, match=message):
        materialize_all(defs, instance)
    assert store.sets() == {}


def test_a_materialization_shows_what_changed(store, folder, instance):
    folder.write({"a.png": square("red"), "b.png": square("blue"), "c.txt": "text", "d.png": square("red")[:60]})
    sizes = ma.map_rows(source(folder), name="sizes")(lambda item: {"kind": item.mime})
    defs = ma.to_definitions(sizes)
    launch(defs, instance)
    assert colours(shown(instance, "raw")["contact_sheet"]) == ["r", "b"]
    assert shown(instance, "sizes")["snapshot_reason"] == "it is the first build on this branch"

    folder.write({"b.png": square("lime"), "e.txt": "more"})
    folder.delete("c.txt")
    launch(defs, instance)
    table = shown(instance, "sizes")
    assert [table[key] for key in ("mode", "added", "removed", "processed", "backlog")] == ["incremental", 1, 1, 2, 0]
    assert rows(table["preview"]) == [("e.txt", "text/plain")]
    assert [column.name for column in table["dagster/column_schema"].columns] == ["path", "kind"]
    assert colours(shown(instance, "raw")["contact_sheet"]) == ["g"]

    version = latest(instance, "raw").tags["dagster/data_version"]
    launch(defs, instance)
    assert latest(instance, "raw").tags["dagster/data_version"] == version
    assert shown(instance, "raw")["mode"] == "nothing to do"
    assert colours(shown(instance, "raw")["contact_sheet"]) == ["g"]

    folder.delete("b.png", "e.txt")
    launch(defs, instance)
    assert colours(shown(instance, "raw")["contact_sheet"]) == ["r"]
    assert [row[0] for row in rows(shown(instance, "sizes")["preview"])] == ["a.png", "d.png"]


def test_failed_items_are_a_check_and_one_launch_retries_them(store, instance, tmp_path):
    mended = tmp_path / "mended"

    @ma.map_media("in")
    def copy(item):
        if item.path == HOSTILE and not mended.exists():
            raise ValueError(f"\r```\n\n{HOSTILE}")
        return item.read()

    upload(store, "in", {"good": "1", HOSTILE: "2"})
    defs = ma.to_definitions(copy)
    (check,) = launch(defs, instance).get_asset_check_evaluations()
    assert not check.passed
    assert rows(check.metadata["items"].value) == [(HOSTILE, f"ValueError: \r```\n\n{HOSTILE}")]
    assert all(line.startswith("    ") for line in re.split("[\r\n]", check.metadata["traceback"].value))
    mended.touch()
    (check,) = launch(defs, instance, job="retry_failed").get_asset_check_evaluations()
    assert check.passed
    assert contents(store, "copy") == {"good": "1", HOSTILE: "2"}


def test_a_long_step_logs_its_rate_and_the_time_left(store, instance, monkeypatch):
    monkeypatch.setattr(progress, "_EVERY_S", 0)
    upload(store, "in", {"x": "1", "y": "2"})
    result = launch(ma.to_definitions(ma.map_rows("in", name="n", batch_limit=1)(lambda item: {"n": 1})), instance)
    logged = "\n".join(entry.user_message for entry in instance.all_logs(result.run_id))
    assert re.search(r"n: 1 of 2 items, [\d.,]+ a second, about \d:\d\d:\d\d left", logged)


def test_assets_describe_themselves(folder):
    @ma.map_rows(source(folder), name="team/sizes")
    def sizes(item):
        """How big."""
        return {}

    spec = {each.key.to_user_string(): each for each in ma.to_definitions(sizes).resolve_all_asset_specs()}[
        "team/sizes"
    ]
    assert (spec.description, spec.group_name, spec.kinds) == ("How big.", "team", {"map_rows", "table"})
    assert spec.code_version == sizes.version


def test_every_node_takes_what_an_asset_takes(store, folder):
    condition = dg.AutomationCondition.eager()
    given = {"group_name": "audio", "owners": ["team:ml"], "description": "Ours.", "automation_condition": condition}
    options = given | {"tags": {"tier": "gold"}, "metadata": {"budget": 3}}
    defs = ma.to_definitions(
        ma.folder_source("a", folder, **options),
        ma.manifest_source("b", "b.csv", **options),
        ma.map_media("a", name="c", **options)(lambda item: item),
        ma.map_batches("d", "a", preprocess=lambda item: {}, batchprocess=lambda batch: batch, **options),
        ma.transform(out=ma.TableOutput("e"), **options)(lambda out: None),
        ma.folder_export("f", "c", "out", **options),
    )
    specs = defs.resolve_all_asset_specs()
    assert len(specs) == 6
    for spec in specs:
        assert {name: getattr(spec, name) for name in given} == given
        assert (spec.tags["tier"], spec.metadata["budget"]) == ("gold", 3)
    with pytest.raises(ma.DefinitionError, match=r"no option 'owner'. Did you mean 'owners'"):
        ma.folder_source("a", folder, owner="me")
    with pytest.raises(ma.DefinitionError, match=r"^a: .*owner"):
        ma.to_definitions(ma.folder_source("a", folder, owners=["me"]))


def test_a_transforms_parameter_may_share_a_name_with_an_option(store):
    node = ma.transform(tags=ma.TableInput("tags"), metadata=ma.TableOutput("out"))(lambda tags, metadata: None)
    assert ma.plan(node).will_run == ["out"]
