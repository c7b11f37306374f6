"""Public sample files, against what other programs say of them. Skipped where the files are absent."""

import csv
from pathlib import Path

import numpy as np
import pytest

import media_assets as ma
from media_assets_tests.media.files import opened

MEDIA = Path(__file__).resolve().parents[3] / "shared" / "media"
if not MEDIA.is_dir():
    pytest.skip("the real media files are not here", allow_module_level=True)

ROWS = list(csv.DictReader(MEDIA.with_name("media-expected.csv").read_text().splitlines()))
LOCKED = "pdf-samples/libreoffice-writer-password.pdf"


def each(kind):
    rows = [row for row in ROWS if row["mime"].startswith(kind) and row["path"] != LOCKED]
    return pytest.mark.parametrize("row", rows, ids=lambda row: row["path"])


def real(path):
    return ma.Item.from_bytes((MEDIA / path).read_bytes(), "unnamed")


def numbers(row, *columns):
    return tuple(float(row[column]) if row[column] else None for column in columns)


def test_mime_types():
    assert {row["path"]: real(row["path"]).mime for row in ROWS} == {row["path"]: row["mime"] for row in ROWS}


@each("image")
def test_images(row):
    item = real(row["path"])
    info = ma.images.probe(item)
    assert info[:3] == numbers(row, "width", "height", "pages")
    scale = min(1, 256 / max(info[:2]))
    assert opened(ma.images.thumbnail(item)).size == (round(info.width * scale), round(info.height * scale))


def test_all_orientations_show_the_same_scene():
    first, *others = (ma.images.load(real(f"exif-orientation/Landscape_{n}.jpg"), 64) for n in range(1, 9))
    assert max(np.abs(np.asarray(other, float) - np.asarray(first)).mean() for other in others) < 2


def test_a_truncated_heic_is_refused():
    with pytest.raises(ma.DecodeError, match="truncated or corrupt"):
        ma.images.thumbnail(ma.Item.from_bytes(real("pillow-heif/arrow.heic").read()[:50_000]))


def test_a_heic_that_lacks_a_tile_is_refused():
    data = real("pillow-heif/arrow.heic").read()
    first_tile = data.index(b"dimg") + 10
    with pytest.raises(ma.DecodeError, match="Missing grid images"):
        ma.images.thumbnail(ma.Item.from_bytes(data[:first_tile] + b"\x7f\x7f" + data[first_tile + 2 :]))


@each("application/pdf")
def test_documents(row):
    item = real(row["path"])
    assert ma.pdf.probe(item) == numbers(row, "width", "height", "pages")
    assert len(list(ma.pdf.text(item))) == int(row["pages"])
    assert max(opened(ma.pdf.thumbnail(item)).size) == 256


def test_a_locked_document_says_so():
    with pytest.raises(ma.DecodeError, match="password-protected"):
        ma.pdf.probe(real(LOCKED))


@each("audio")
def test_audio(row):
    pytest.importorskip("av")
    item, expected = real(row["path"]), float(row["duration_s"])
    assert ma.audio.probe(item).duration_s == pytest.approx(expected, abs=0.15)
    # The AAC file's stated duration includes the encoder's lead-in and padding, around three seconds of sound.
    heard = 3 if row["path"].endswith("8kHz_aac_lc.m4a") else expected
    assert len(ma.audio.load(item)) / 16_000 == pytest.approx(heard, abs=0.1)


@each("video")
def test_video(row):
    pytest.importorskip("av")
    item = real(row["path"])
    assert ma.video.probe(item)[:3] == pytest.approx(numbers(row, "width", "height", "duration_s"), abs=0.15)
    assert opened(ma.video.thumbnail(item)).size == (256, 144)
    assert {frame.image.size for frame in ma.video.frames(item, max_size=64)} == {(64, 36)}
    assert {ma.video.probe(ma.Item.from_bytes(clip.data)).width for clip in ma.video.clips(item, 2)} == {
        int(row["width"])
    }
