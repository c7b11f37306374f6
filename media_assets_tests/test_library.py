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


def build_without(libraries, folder):
    (site := Path("site")).mkdir()
    (site / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({libraries}))")
    command("media-assets", "build", MEDIA_ASSETS_SOURCE=folder.root, PYTHONPATH=site.absolute())


def test_what_cannot_be_decoded_is_listed_truly_and_taken_up_with_the_extra(store, monkeypatch, folder):
    drawing = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="30"/>'
    folder.write({"a.png": picture(1), "b.svg": drawing, "c.xcf": b"gimp xcf v011\0", "d.mp3": b"", "e.txt": ""})
    build_without(["resvg_py"], folder)
    errors = dict(store.media_set("thumbnails").failures()["path", "error"].rows())
    assert errors.keys() == {"b.svg", "c.xcf"} and "corrupt" not in str(errors)
    assert 'pip install ".[images]"' in errors["b.svg"] and "image/x-xcf is not supported" in errors["c.xcf"]
    assert sorted(store.table("catalog").failures()["path"]) == ["c.xcf", "d.mp3"]

    assert ma.build(library(monkeypatch, folder))["thumbnails"].processed == 2
    assert store.media_set("thumbnails").dataframe()["path"].sort().to_list() == ["a.png.jpg", "b.svg.jpg"]


@pytest.mark.skipif(not SHARED_MEDIA.is_dir(), reason="the public sample files are not here")
def test_awkward_files_are_read_rightly(store, monkeypatch):
    root = SHARED_MEDIA.with_name("awkward-media")
    ma.build(library(monkeypatch, root))
    catalog = store.table("catalog").dataframe().rows_by_key("path", named=True, unique=True)
    thumbnails, text = store.media_set("thumbnails"), store.table("page_text")
    assert sorted(thumbnails.failures()["path"]) == ["imagemeta/sample.arw", "imagemeta/sample.nef"]  # cut short

    def thumbnail(path):
        return np.asarray(Image.open(thumbnails.get_media_item_by_path(f"{path}.jpg").open()), float)

    for path, check, expected, *_ in pl.read_csv(root.with_name("awkward-expected.csv"), infer_schema=False).rows():
        row, item = catalog[path], ma.Item.from_file(root / path)
        if check in ("size", "raw_size"):
            size = tuple(map(int, expected.split("x")))
            assert (row["width"], row["height"]) == pytest.approx(size, rel=0.1 * (check == "raw_size")), path
            assert check == "raw_size" or thumbnail(path).std() > 10, path
        elif check in ("pages", "duration_s"):
            assert row[check] == pytest.approx(float(expected), abs=0.3), path
        elif check == "taken_at":
            assert str(row[check]) == expected, path
        elif check == "text_has":
            assert expected in "".join(text.dataframe().filter(path=path)["text"]), path
        elif check == "text_lacks":
            assert "XFA form" in text.failures().filter(path=path)["error"].item()
        elif check == "seconds_loaded":
            assert len(ma.audio.load(item)) / 16_000 == pytest.approx(float(expected), abs=0.1), path
        elif check == "clips":
            assert all([*ma.video.frames(ma.Item.from_bytes(clip.data))] for clip in ma.video.clips(item, 2)), path
        elif check == "picture":  # not noise
            assert np.abs(np.diff(thumbnail(path), axis=1)).mean() < 20, path
        else:
            assert check == "greys" and {0, 64} <= set(np.asarray(ma.images.load(item)).flat), path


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

    build_without(["av"], folder)
    assert store.table("catalog").dataframe()["duration_s"].to_list() == [None] * 3
    assert len(store.media_set("thumbnails")) == len(store.table("duplicates")) == 0
    assert store.media_set("thumbnails").failures()["error"].str.contains("the 'av' extra").to_list() == [True] * 2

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
