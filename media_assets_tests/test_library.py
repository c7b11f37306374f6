"""The ready-made library, through the commands that users run."""

import importlib
import io
import math
import os
import shutil
import sys
from pathlib import Path

import numpy as np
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
def test_real_files_are_catalogued_and_get_upright_thumbnails_and_text(store):
    command(*MATERIALIZE, MEDIA_ASSETS_SOURCE=SHARED_MEDIA)

    locked = "pdf-samples/libreoffice-writer-password.pdf"
    expected = pl.read_csv(SHARED_MEDIA.with_name("media-expected.csv"), infer_schema_length=None)
    expected = expected.filter(pl.col("path") != locked).sort("path")
    catalog, thumbnails, text = store.table("catalog"), store.media_set("thumbnails"), store.table("page_text")
    assert catalog.dataframe().columns == ["path", "mime", "size", "width", "height", "pages", "duration_s", "taken_at"]
    exact = ["path", "mime", "width", "height", "pages"]
    assert catalog.dataframe()[exact].rows() == expected[exact].rows()
    assert catalog.dataframe()["duration_s"].to_list() == pytest.approx(expected["duration_s"].to_list(), abs=0.15)
    for each in (catalog, thumbnails, text):
        ((path, error),) = each.failures()["path", "error"].rows()
        assert path == locked and "password-protected" in error

    made = dict(thumbnails.dataframe()["derived_from_path", "path"].rows())
    visible = expected.drop_nulls("width")
    assert sorted(made) == visible["path"].to_list()
    for path, mime, width, height in visible["path", "mime", "width", "height"].rows():
        scale = min(math.inf if mime == "application/pdf" else 1, 256 / max(width, height))
        size = Image.open(thumbnails.get_media_item_by_path(made[path]).open()).size
        assert size == pytest.approx((width * scale, height * scale), abs=1)

    documents = expected.filter(mime="application/pdf")["path", "pages"].rows()
    assert text.dataframe()["path", "page"].rows() == [(path, n + 1) for path, pages in documents for n in range(pages)]
    assert "Lorem ipsum" in text.dataframe().filter(path="pdf-samples/minimal-document.pdf")["text"].item()


def library(monkeypatch, folder):
    monkeypatch.setenv("MEDIA_ASSETS_SOURCE", os.fspath(folder))
    monkeypatch.delitem(sys.modules, "media_assets.definitions", raising=False)
    return importlib.import_module("media_assets.definitions").defs


def test_duplicates_are_equal_files_and_pictures_that_look_alike(store, monkeypatch, tmp_path):
    samples = ma.sample_folder(tmp_path / "samples")
    shutil.copy(samples / "documents/notes.txt", samples / "notes.txt")
    for number in (1, 200):  # plain, and so alike in nothing but their hash
        (samples / f"plain-{number}.png").write_bytes(picture(number))
    ma.build(library(monkeypatch, samples))

    (small,) = (f"shared/{file.name}" for file in (samples / "shared").iterdir())
    large = small.removeprefix("shared/").replace("-small", "").replace("-", "/")
    assert store.table("duplicates").dataframe()["group", "path", "match"].rows() == [
        ("documents/notes.txt", "documents/notes.txt", "exact"),
        ("documents/notes.txt", "notes.txt", "exact"),
        (large, large, "near"),
        (large, small, "near"),
    ]


def test_audio_and_video_are_listed_without_the_extra_and_picked_up_with_it(store, monkeypatch, folder):
    av = pytest.importorskip("av")
    for name, codec in (("film.webm", "libvpx"), ("sound.webm", "libopus"), ("sound.flac", "flac")):
        with av.open(folder.root / name, "w") as file:
            if codec == "libvpx":
                stream, frame = file.add_stream(codec, 1, width=64, height=48), av.VideoFrame(64, 48)
            else:
                frame = av.AudioFrame.from_ndarray(np.zeros((1, 48_000), np.int16), layout="mono")
                stream, frame.rate = file.add_stream(codec, 48_000), 48_000
            file.mux([*stream.encode(frame), *stream.encode()])

    with monkeypatch.context() as without:
        without.setitem(sys.modules, "av", None)
        Path("sitecustomize.py").write_text("import sys; sys.modules['av'] = None")
        without.setenv("PYTHONPATH", os.getcwd())  # for the workers
        ma.build(library(monkeypatch, folder))
    assert store.table("catalog").dataframe()["duration_s"].to_list() == [None] * 3
    assert len(store.media_set("thumbnails")) == len(store.table("duplicates")) == 0

    ma.build(library(monkeypatch, folder))
    assert store.table("catalog").dataframe()["duration_s"].to_list() == pytest.approx([1] * 3, abs=0.15)
    assert store.media_set("thumbnails").dataframe()["path"].to_list() == ["film.webm.jpg"]
    assert store.media_set("thumbnails").failures().is_empty()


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
