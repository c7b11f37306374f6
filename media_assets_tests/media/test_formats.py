"""HEIC, camera raw, JPEG XL, PSD, icons and SVG, and HDR in any format."""

import base64
import socket
import struct
import sys
import zlib
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import media_assets as ma
from media_assets_tests.media.files import BLUE, GREEN, RED, WHITE, corners, image_item, opened, quadrants
from media_assets_tests.media.stills import box, heic, heic_sequence, jxl, psd, raw, svg

UPRIGHT = [RED, GREEN, BLUE, WHITE]
KINDS = {
    "heic": ("image/heic", heic),
    "heic sequence": ("image/heic", heic_sequence),
    "dng": ("image/x-adobe-dng", raw),
    "jxl": ("image/jxl", jxl),
    "boxed jxl": ("image/jxl", lambda image: jxl(image, usecontainer=True, distance=1)),
    "deep jxl": ("image/jxl", lambda image: jxl(np.asarray(image) * np.uint16(4), bitspersample=10)),
    "float jxl": ("image/jxl", lambda image: jxl(np.asarray(image, np.float32) / 255)),
    "jp2": ("image/jp2", lambda image: image_item(image, "jpeg2000").read()),
    "j2c": ("image/j2c", lambda image: image_item(image, "jpeg2000", no_jp2=True).read()),
    "psd": ("image/vnd.adobe.photoshop", psd),
    "deep psd": ("image/vnd.adobe.photoshop", lambda image: psd(image, 16)),
    "ico": ("image/x-icon", lambda image: image_item(image, "ico", sizes=[(16, 16), image.size]).read()),
    "svg": ("image/svg+xml", svg),
}


def item_of(data):
    return ma.Item.from_bytes(data, "a.svg")


@pytest.fixture(scope="module", params=KINDS)
def made(request):
    mime, make = KINDS[request.param]
    return mime, make(quadrants((240, 120)))


def test_it_has_a_type_a_size_and_a_thumbnail(made):
    mime, data = made
    item = item_of(data)
    result = opened(ma.images.thumbnail(item, 60))
    assert item.mime == mime and mime in ma.images.MIME_TYPES
    assert ma.images.probe(item)[:2] == ma.images.load(item).size == (240, 120)
    assert (result.size, corners(result)) == ((60, 30), UPRIGHT)


def test_the_limit_on_pixels_holds(made, monkeypatch):
    monkeypatch.setenv("MEDIA_ASSETS_MAX_PIXELS", str(240 * 120 - 1))
    with pytest.raises(ma.DecodeError, match="MEDIA_ASSETS_MAX_PIXELS"):
        ma.images.load(item_of(made[1]))


@pytest.mark.parametrize("kept", [0.02, 0.5, 0.9])
def test_cut_short_it_is_refused(made, kept):
    with pytest.raises(ma.DecodeError):
        ma.images.load(item_of(made[1][: int(len(made[1]) * kept)]))


@pytest.mark.parametrize(
    "data",
    [
        b"gimp xcf v011\0",
        psd(quadrants(), 32),
        psd(quadrants(), version=2),
        image_item(quadrants(), "jpeg").read().replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c"),
    ],
    ids=["xcf", "32-bit psd", "psb", "12-bit jpeg"],
)
def test_what_is_not_supported_is_not_called_corrupt(data):
    with pytest.raises(ma.DecodeError, match="is not supported") as caught:
        ma.images.load(item_of(data))
    assert "corrupt" not in str(caught.value)


def test_a_heic_is_cropped_turned_and_dated():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # which only repeats what the boxes say
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2020:01:02 03:04:05"
    stored = Image.new("RGB", (110, 200))
    stored.paste(quadrants((200, 100)).transpose(Image.Transpose.TRANSVERSE))
    crop = box(b"clap", struct.pack(">8i", 100, 1, 200, 1, -10, 2, 0, 1))
    item = item_of(heic(stored, crop, box(b"irot", b"\3"), box(b"imir", b"\0"), exif=exif.tobytes()))
    assert ma.images.probe(item) == (200, 100, 1, datetime(2020, 1, 2, 3, 4, 5))
    assert corners(ma.images.load(item)) == UPRIGHT and ma.images.load(item).getpixel((199, 99))[0] > 200


def test_heic_tiles_cannot_be_larger_than_they_say():
    stated, lie = (b"ispe" + struct.pack(">III", 0, side, side) for side in (512, 8))
    with pytest.raises(ma.DecodeError):
        ma.images.load(item_of(heic(quadrants((512, 512)), tile=512).replace(stated, lie)))


def test_the_frames_of_a_sequence_are_counted():
    assert ma.images.probe(item_of(heic_sequence(quadrants((64, 64))))).frames == 3


def test_the_first_frame_of_a_jpeg_xl_animation_is_shown():
    frames = [quadrants(), quadrants().rotate(180)]
    assert corners(ma.images.load(item_of(jxl(np.stack(frames))))) == UPRIGHT


def test_a_repacked_jpeg_is_that_jpeg():
    jpeg = image_item(quadrants((400, 200)), "jpeg")
    repacked = pytest.importorskip("imagecodecs").jpegxl_encode_jpeg(jpeg.read())
    assert ma.images.thumbnail(item_of(bytes(repacked)), 50) == ma.images.thumbnail(jpeg, 50)


@pytest.mark.parametrize("has_preview", [True, False])
def test_a_raw_photo_has_the_sensors_size_and_is_upright(has_preview):
    sensor = quadrants((400, 200)).transpose(Image.Transpose.ROTATE_90)
    preview = sensor.resize((100, 200)).rotate(180) if has_preview else None  # so that it can be told apart
    item = item_of(raw(sensor, preview=preview, orientation=6, taken_at="2020:01:02 03:04:05"))
    assert ma.images.probe(item) == (400, 200, 1, datetime(2020, 1, 2, 3, 4, 5))
    small, large = ma.images.load(item, 100), ma.images.load(item, 300)
    assert (small.size, corners(small)) == ((100, 50), UPRIGHT[::-1] if has_preview else UPRIGHT)
    assert (large.size, corners(large)) == ((300, 150), UPRIGHT)


@pytest.mark.parametrize(
    ("make", "mime"),
    [("NIKON CORPORATION", "image/x-nikon-nef"), ("SONY", "image/x-sony-arw"), ("PENTAX", "image/x-pentax-pef")],
)
def test_a_cameras_raw_file_is_told_from_its_tiff(make, mime):
    assert item_of(raw(quadrants(), make=make)).mime == mime
    assert image_item(quadrants(), "tiff", tiffinfo={ExifTags.Base.Make: make}).mime == "image/tiff"


@pytest.mark.parametrize(
    ("head", "mime"),
    [
        (b"II*\0\x10\0\0\0CR\2\0", "image/x-canon-cr2"),
        (b"\0\0\0\x18ftypcrx ", "image/x-canon-cr3"),
        (b"FUJIFILMCCD-RAW ", "image/x-fuji-raf"),
        (b"IIU\0\x18\0\0\0", "image/x-panasonic-rw2"),
        (b"IIRO\x08\0\0\0", "image/x-olympus-orf"),
    ],
)
def test_raw_types(head, mime):
    assert item_of(head + bytes(99)).mime == mime and mime in ma.images.MIME_TYPES


def hdr_png(image, transfer):
    chunk, data = b"cICP" + bytes([9, transfer, 0, 1]), image_item(image).read()
    return data[:33] + b"\0\0\0\4" + chunk + zlib.crc32(chunk).to_bytes(4) + data[33:]


HDR = {
    "png": hdr_png,
    "heic": lambda image, transfer: heic(image, box(b"colr", b"nclx", struct.pack(">HHHB", 9, transfer, 6, 0))),
    "avif": lambda image, transfer: (
        image_item(image, "avif").read().replace(b"nclx\0\1\0\x0d", b"nclx\0\x09\0" + bytes([transfer]))
    ),
    "jxl": lambda image, transfer: jxl(image, primaries=9, transfer=transfer),
}


@pytest.mark.parametrize("format", HDR)
@pytest.mark.parametrize(("transfer", "white", "red"), [(16, 148, (136, 83, 56)), (18, 191, (180, 68, 33))])
def test_hdr_is_tone_mapped(format, transfer, white, red):
    """The values are those of paper, and of sRGB's red, by ITU-R BT.2408."""
    if format == "jxl":
        pytest.importorskip("imagecodecs", "2026.11.11")  # older ones cannot write it
    scene = Image.new("RGB", (64, 64), (white,) * 3)
    scene.paste(red, (0, 0, 32, 64))
    shown = ma.images.load(item_of(HDR[format](scene, transfer)))
    assert shown.getpixel((56, 9)) == pytest.approx((225,) * 3, abs=6)
    assert shown.getpixel((8, 9)) == pytest.approx((225, 0, 0), abs=30)


@pytest.mark.parametrize(
    ("size", "expected"),
    [('width="1in" viewBox="0 0 4 2"', (96, 48)), ('width="100%" viewBox="5,5,40,30"', (40, 30)), ("", (300, 150))],
)
def test_the_size_of_a_drawing(size, expected):
    item = item_of(svg(size=size))
    assert ma.images.probe(item)[:2] == ma.images.load(item).size == expected


def link_to(data):
    return "data:image/png;base64," + base64.b64encode(data).decode()


def showing(link):
    return svg(
        contents=f'<image width="64" height="32" href="{link}"/><image width="64" height="32" xlink:href="{link}"/>'
        f'<filter id="f"><feImage href="{link}"/></filter><rect width="64" height="32" filter="url(#f)"/>'
    )


def test_a_drawing_shows_the_pictures_that_it_holds_within_the_limit(monkeypatch):
    item = item_of(showing(link_to(showing(link_to(image_item(quadrants((640, 320))).read())))))
    assert corners(ma.images.load(item)) == UPRIGHT
    monkeypatch.setenv("MEDIA_ASSETS_MAX_PIXELS", "10000")
    with pytest.raises(ma.DecodeError, match="640 x 320 is over the limit"):
        ma.images.load(item)


def test_a_drawing_reads_no_file_and_no_address(tmp_path):
    for name in ("private.png", "#private.png"):
        quadrants().save(name)
    Path("private.xml").write_text('<rect width="64" height="32"/>')
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url, file = f"http://127.0.0.1:{server.getsockname()[1]}/a.png", tmp_path / "private.png"
        for link in ("private.png", "#private.png", file, file.as_uri(), url, link_to(showing(file))):
            assert ma.images.load(item_of(showing(link))).getcolors() == [(64 * 32, WHITE)], link
        for place in (tmp_path / "private.xml", url):
            with pytest.raises(ma.DecodeError):
                ma.images.load(item_of(f'<!DOCTYPE svg [<!ENTITY e SYSTEM "{place}">]>'.encode() + svg(contents="&e;")))
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce a limit on address space")
def test_a_pattern_cannot_take_more_memory_than_the_limit_allows():
    tile = '<pattern id="p" width="4e4" height="4e4" patternUnits="userSpaceOnUse"><circle r="9"/></pattern>'
    with pytest.raises(ma.DecodeError, match="MEDIA_ASSETS_MAX_PIXELS"):
        ma.images.load(item_of(svg(contents=tile + '<rect width="64" height="32" fill="url(#p)"/>')))


def test_without_its_extra_a_format_says_which_to_install(made, monkeypatch):
    mime, data = made
    extra = {"image/heic": "av", "image/jxl": "images", "image/svg+xml": "images", "image/x-adobe-dng": "images"}.get(
        mime
    )
    for library in ("av", "imagecodecs", "rawpy", "resvg_py", "tifffile"):
        monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ma.DecodeError, match=f"needs the '{extra}' extra") if extra else nullcontext():
        ma.images.load(item_of(data))
