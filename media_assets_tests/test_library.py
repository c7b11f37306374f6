"""The ready-made library, through the commands that users run."""

import csv
import io

import polars as pl
import pytest
from PIL import Image

import media_assets as ma
from media_assets_tests.support import SHARED_MEDIA, command, files_under

MATERIALIZE = ("dagster", "asset", "materialize", "--select", "*", "-m", "media_assets.definitions")


def picture(number, size=(40, 30)):
    buffer = io.BytesIO()
    Image.new("RGB", (size[0] + number, size[1]), (number % 256, 90, 160)).save(buffer, "PNG")
    return buffer.getvalue()


@pytest.mark.skipif(not SHARED_MEDIA.is_dir(), reason="the public sample files are not here")
def test_real_files_are_catalogued_and_get_upright_thumbnails(store):
    command(*MATERIALIZE, MEDIA_ASSETS_SOURCE=SHARED_MEDIA)

    catalog = {row["path"]: row for row in store.table("catalog").dataframe().to_dicts()}
    thumbnails = store.media_set("thumbnails")
    made = dict(thumbnails.dataframe()["derived_from_path", "path"].rows())
    with SHARED_MEDIA.with_name("media-expected.csv").open() as file:
        expected = {row["path"]: row for row in csv.DictReader(file)}
    assert {path: row["mime"] for path, row in catalog.items()} == {path: row["mime"] for path, row in expected.items()}
    images = {path: row for path, row in expected.items() if row["mime"].startswith("image/")}
    assert made.keys() == images.keys()
    for path, row in images.items():
        width, height = int(row["width"]), int(row["height"])
        assert [catalog[path][column] for column in ("width", "height", "pages")] == [width, height, int(row["pages"])]
        scale = min(1, 256 / max(width, height))
        size = Image.open(thumbnails.get_media_item_by_path(made[path]).open()).size
        assert size == pytest.approx((width * scale, height * scale), abs=1)


def test_a_change_costs_one_call_for_each_new_content_and_equals_a_build_from_scratch(store, folder, tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}")
    settings = {"MEDIA_ASSETS_SOURCE": folder.root, "DAGSTER_HOME": home}
    folder.write({f"old/{number}.png": picture(number) for number in range(50)} | {"cut.png": picture(300)[:60]})
    command(*MATERIALIZE, **settings)
    assert store.media_set("thumbnails").failures()["path"].to_list() == ["cut.png"]

    before = files_under(store.url)
    command(*MATERIALIZE, **settings)
    assert files_under(store.url) == before

    folder.write({f"new/{number}.png": picture(number) for number in range(50, 150)})
    folder.write({f"old/{number}.png": picture(150 + number) for number in range(10)})
    folder.delete(*(f"old/{number}.png" for number in range(10, 20)))
    for number in range(20, 30):
        folder.move(f"old/{number}.png", f"moved/{number}.png")
    command(*MATERIALIZE, **settings)

    import dagster as dg

    with dg.DagsterInstance.from_config(str(home)) as instance:
        for name in ("catalog", "thumbnails"):
            shown = instance.get_latest_materialization_event(dg.AssetKey(name)).asset_materialization
            counts = [shown.metadata[key].value for key in ("processed", "reused", "added", "changed", "removed")]
            assert counts == [110, 10, 110, 10, 20]
            assert shown.tags["dagster/data_version_is_user_provided"] == "true"

    command("media-assets", "build", "--store", tmp_path / "scratch", MEDIA_ASSETS_SOURCE=folder.root)
    scratch = ma.Store(tmp_path / "scratch")
    assert store.table("catalog").dataframe().equals(scratch.table("catalog").dataframe())
    assert store.media_set("thumbnails").diff(scratch.media_set("thumbnails")).is_empty()


def test_ones_own_folder_takes_over_from_the_samples_but_not_the_other_way_round(store, folder):
    assert "thumbnails" in command("media-assets", "build").stdout
    assert store.table("catalog").dataframe().filter(pl.col("mime").str.starts_with("image/")).height >= 20

    folder.write({f"{number}.png": picture(number) for number in range(20)})
    command("media-assets", "build", MEDIA_ASSETS_SOURCE=folder.root)
    assert len(store.media_set("thumbnails")) == 20

    refused = command("media-assets", "build", check=False)
    assert refused.returncode == 1 and "would delete 20 of its 20 items" in refused.stderr
    assert len(store.media_set("thumbnails")) == 20
