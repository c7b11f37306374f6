import re
import struct
import subprocess
import sys
import zlib
from datetime import datetime

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

import media_assets as ma
from media_assets_tests.media.files import BLUE, GREEN, RED, WHITE, corners, image_item, opened, quadrants, texture

FORMATS = ["jpeg", "png", "webp", "gif", "tiff", "bmp", "avif", "jpeg2000"]
# How a camera stores an upright scene, for each EXIF orientation.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def exif(tags):
    result = Image.Exif()
    result.update(tags)
    return result.tobytes()


def pixels(item, **options):
    return [tuple(pixel) for pixel in np.asarray(ma.images.load(item, **options))[0].tolist()]


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_a_jpeg_thumbnail(format):
    item = image_item(quadrants((400, 200)), format)
    result = opened(ma.images.thumbnail(item, 100))
    assert item.mime in ma.images.MIME_TYPES
    assert (result.format, result.size, corners(result)) == ("JPEG", (100, 50), [RED, GREEN, BLUE, WHITE])


@pytest.mark.parametrize(("size", "expected"), [((64, 32), (64, 32)), ((3000, 2), (256, 1)), ((301, 999), (77, 256))])
def test_thumbnails_keep_the_shape_and_never_enlarge(size, expected):
    assert opened(ma.images.thumbnail(image_item(quadrants(size), "jpeg"))).size == expected


@pytest.mark.parametrize("format", ["jpeg", "png", "webp", "tiff", "avif"])
def test_every_orientation_comes_out_upright(format):
    for orientation, turn in STORED.items():
        item = image_item(quadrants().transpose(turn), format, exif=exif({ExifTags.Base.Orientation: orientation}))
        result = ma.images.load(item, 32)
        assert ma.images.probe(item)[:2] == (64, 32)
        assert (result.size, corners(result)) == ((32, 16), [RED, GREEN, BLUE, WHITE])


def test_a_reduced_jpeg_decode_is_close_to_a_full_one():
    item = image_item(texture((1600, 1200)), "jpeg", quality=85)
    reference = opened(item.read()).resize((256, 192), Image.Resampling.LANCZOS)
    error = np.asarray(ma.images.load(item, 256), float) - np.asarray(reference)
    assert 10 * np.log10(255**2 / np.mean(error**2)) >= 38


@pytest.mark.parametrize(
    ("samples", "format"),
    [
        (np.array([[0, 100 * 257, 65535]], "<u2"), "png"),
        (np.array([[0, 100 * 257, 65535]], ">u2"), "tiff"),
        (np.array([[0, 100 / 255, 1]], np.float32), "tiff"),
        (np.array([[-1000, 0, 1550]], np.int32), "tiff"),
    ],
)
def test_deep_grey_is_scaled_and_not_clipped(samples, format):
    assert pixels(image_item(Image.fromarray(samples), format)) == [(0, 0, 0), (100, 100, 100), WHITE]


def test_deep_grey_can_have_a_transparent_value():
    item = image_item(Image.fromarray(np.array([[0, 257]], np.uint16)), transparency=0)
    assert pixels(item) == [WHITE, (1, 1, 1)]


@pytest.mark.parametrize("format", ["jpeg", "tiff"])
def test_cmyk(format):
    assert corners(ma.images.load(image_item(quadrants().convert("CMYK"), format))) == [RED, GREEN, BLUE, WHITE]


def test_transparency_becomes_white_unless_the_format_keeps_it():
    image = Image.fromarray(np.array([[[0, 0, 0, 0], [255, 0, 0, 128], [0, 0, 255, 255]]], np.uint8))
    assert pixels(image_item(image)) == [WHITE, (255, 127, 127), BLUE]
    assert opened(ma.images.thumbnail(image_item(image), format="png")).tobytes() == image.tobytes()


@pytest.mark.parametrize("format", ["gif", "png"])
def test_a_transparent_palette_entry_becomes_white(format):
    image = Image.frombytes("P", (2, 1), bytes([0, 1]))
    image.putpalette([*GREEN, *RED])
    assert pixels(image_item(image, format, transparency=0)) == [WHITE, RED]


def test_one_bit_pictures_shrink_to_grey():
    checks = Image.fromarray(np.indices((64, 64)).sum(axis=0) % 2 == 0)
    assert ma.images.load(image_item(checks), 8).getpixel((4, 4)) == pytest.approx((128, 128, 128), abs=1)


def test_a_colour_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_and_blue_swapped = srgb.replace(b"rXYZ", b"swap").replace(b"bXYZ", b"rXYZ").replace(b"swap", b"bXYZ")
    for mode in ("RGB", "RGBA"):
        item = image_item(quadrants().convert(mode), icc_profile=red_and_blue_swapped)
        assert corners(ma.images.load(item)) == [BLUE, GREEN, RED, WHITE]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("damage", [{"icc_profile": b"nonsense"}, {"exif": b"Exif\0\0nonsense"}])
def test_damaged_metadata_does_not_spoil_the_picture(damage):
    item = image_item(quadrants(), "jpeg", **damage)
    assert corners(ma.images.load(item)) == [RED, GREEN, BLUE, WHITE]
    assert ma.images.probe(item) == (64, 32, 1, None)


@pytest.mark.parametrize("format", ["jpeg", "png", "webp"])
def test_no_metadata_reaches_the_thumbnail(format):
    tags = exif({ExifTags.Base.Artist: "private", ExifTags.IFD.GPSInfo: {ExifTags.GPS.GPSMapDatum: "private"}})
    item = image_item(quadrants(), "jpeg", exif=tags, comment="private", xmp=b"private")
    result = ma.images.thumbnail(item, format=format)
    assert item.read().count(b"private") == 4
    assert b"private" not in result
    assert not opened(result).getexif()


@pytest.mark.parametrize(
    ("stated", "expected"), [("2024:02:29 13:14:15", datetime(2024, 2, 29, 13, 14, 15)), ("0000:00:00 00:00:00", None)]
)
@pytest.mark.parametrize("format", ["jpeg", "png", "tiff"])
def test_taken_at(stated, expected, format):
    tags = exif({ExifTags.IFD.Exif: {ExifTags.Base.DateTimeOriginal: stated}})
    assert ma.images.probe(image_item(quadrants(), format, exif=tags)).taken_at == expected


@pytest.mark.parametrize(("format", "frames"), [("gif", 3), ("webp", 3), ("png", 3), ("tiff", 3), ("mpo", 1)])
def test_frames_are_counted_and_the_first_is_shown(format, frames):
    others = [Image.new("RGB", (64, 32), colour) for colour in (RED, BLUE)]
    item = image_item(quadrants(), format, save_all=True, append_images=others)
    assert ma.images.probe(item).frames == frames
    assert corners(ma.images.load(item)) == [RED, GREEN, BLUE, WHITE]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("kept", [0.001, 0.9])
def test_a_truncated_image_is_refused_by_name(format, kept):
    data = image_item(texture((200, 200)), format).read()
    with pytest.raises(ma.DecodeError, match=r"'trip/cut'.*truncated or corrupt.*Replace"):
        ma.images.thumbnail(ma.Item.from_bytes(data[: 16 + int(len(data) * kept)], "trip/cut"), 16)


@pytest.mark.parametrize("data", [b"", b"<html>", *(image_item(quadrants(), f).read() for f in ("eps", "ppm", "pcx"))])
def test_other_formats_are_refused(data):
    with pytest.raises(ma.DecodeError, match=r"'a\.jpg'.*MIME_TYPES"):
        ma.images.load(ma.Item.from_bytes(data, "a.jpg"))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [15_000, 100_000])
def test_an_oversized_image_is_refused_from_its_header(side):
    data = image_item(quadrants()).read()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    item = ma.Item.from_bytes(data[:12] + header + zlib.crc32(header).to_bytes(4) + data[33:])
    with pytest.raises(ma.DecodeError, match=r"limit of 200,000,000 pixels.*MEDIA_ASSETS_MAX_PIXELS"):
        ma.images.thumbnail(item)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", ["jpeg", "png", "tiff", "bmp", "avif", "jpeg2000", "gif", "webp"])
def test_pillows_own_limit_is_neither_applied_nor_changed(format, monkeypatch):
    item = image_item(quadrants(), format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert ma.images.probe(item)[:2] == ma.images.load(item).size == (64, 32)
    assert Image.MAX_IMAGE_PIXELS == 100
    assert type(ma.images.load(item)) is Image.Image


@pytest.mark.parametrize("format", ["jpeg", "png"])
def test_pillows_setting_for_truncated_files_hides_no_damage(format, monkeypatch):
    data = image_item(texture((200, 120)), format).read()
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    with pytest.raises(ma.DecodeError, match="truncated or corrupt"):
        ma.images.load(ma.Item.from_bytes(data[: len(data) // 2]))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"subsampling": 0}])
def test_a_jpeg_may_lack_its_end_marker_and_nothing_else(options):
    data = image_item(texture((200, 120)), "jpeg", **options).read()
    for missing in (1, 2):
        assert ma.images.thumbnail(ma.Item.from_bytes(data[:-missing]), 50) == ma.images.thumbnail(
            ma.Item.from_bytes(data), 50
        )
    markers = [found.start() for found in re.finditer(rb"\xff[\xc4\xd0-\xd7\xda]", data)]
    for length in (len(data) - 20, *markers[-3:]):
        with pytest.raises(ma.DecodeError, match="truncated or corrupt"):
            ma.images.thumbnail(ma.Item.from_bytes(data[:length]), 50)


@pytest.mark.parametrize("format", ["jpeg", "webp", "tiff", "avif"])
@pytest.mark.parametrize(
    "stated",
    [
        b'<d photoshop:DateCreated="2019-10-16T19:01+02:00" xmp:CreateDate="2021-01-01T00:00:00"/>',
        b"<d><photoshop:DateCreated>2019-10-16</photoshop:DateCreated><xmp:CreateDate>2019-10-16T19:01:00Z</",
    ],
)
def test_a_date_may_be_only_in_xmp(format, stated):
    item = image_item(quadrants(), format, **({"tiffinfo": {700: stated}} if format == "tiff" else {"xmp": stated}))
    assert ma.images.probe(item).taken_at == datetime(2019, 10, 16, 19, 1)


def test_a_date_may_be_only_in_iptc():
    records = b"\x1c\2\x37\0\x0820090909\x1c\2\x3c\0\x0b170000+0100 "
    block = b"Photoshop 3.0\x008BIM\4\4\0\0" + len(records).to_bytes(4) + records
    jpeg = image_item(quadrants(), "jpeg", extra=b"\xff\xed" + (len(block) + 2).to_bytes(2) + block)
    for item in (jpeg, image_item(quadrants(), "tiff", tiffinfo={33723: records})):
        assert ma.images.probe(item).taken_at == datetime(2009, 9, 9, 17)


def test_the_pixel_limit_is_a_setting(monkeypatch):
    monkeypatch.setenv("MEDIA_ASSETS_MAX_PIXELS", "2048")
    assert ma.images.load(image_item(quadrants((64, 32)))).size == (64, 32)
    with pytest.raises(ma.DecodeError, match="64 x 33 is over the limit of 2,048"):
        ma.images.load(image_item(quadrants((64, 33))))


@pytest.mark.parametrize("arguments", [{"size": 0}, {"format": "bmp"}, {"quality": 101}])
def test_a_bad_argument_is_not_blamed_on_the_file(arguments):
    with pytest.raises(ma.MediaAssetsError, match=f"{next(iter(arguments))}=") as caught:
        ma.images.thumbnail(image_item(quadrants()), **arguments)
    assert not isinstance(caught.value, ma.DecodeError)


def test_a_thumbnail_needs_no_heavy_imports():
    script = (
        "import sys, media_assets as ma\n"
        "ma.images.thumbnail(ma.Item.from_bytes(sys.stdin.buffer.read()))\n"
        "print(*{'av', 'dagster', 'numpy', 'polars', 'pypdfium2', 'rawpy', 'tifffile'} & set(sys.modules))"
    )
    jpeg = image_item(quadrants(), "jpeg").read()
    assert subprocess.check_output([sys.executable, "-c", script], input=jpeg).strip() == b""
