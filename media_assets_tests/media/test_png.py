"""PNG files of every kind, sound and damaged."""

import struct
import zlib

import pytest
from PIL import ExifTags, Image

import media_assets as ma
from media_assets_tests.media.files import image_item, opened, texture

PICTURE = texture((301, 263))
HEADER = struct.pack(">IIBBBBB", *PICTURE.size, 8, 2, 0, 0, 0)
ROWS = b"".join(bytes([y % 5]) + PICTURE.crop((0, y, 301, y + 1)).tobytes() for y in range(263))  # every filter
SOUND = zlib.compress(ROWS)


def chunk(name, contents=b""):
    return len(contents).to_bytes(4) + name + contents + zlib.crc32(name + contents).to_bytes(4)


def file(compressed=SOUND, *, header=HEADER, before=b"", after=b""):
    pixels = chunk(b"IDAT", compressed[:1000]) + chunk(b"IDAT") + chunk(b"IDAT", compressed[1000:])
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + before + pixels + after + chunk(b"IEND")


def flipped(data, position):
    changed = bytearray(data)
    changed[position] ^= 1
    return bytes(changed)


def outcome(data):
    item = ma.Item.from_bytes(data, "a.png")
    try:
        return ma.images.load(item, keep_alpha=True), ma.images.probe(item)
    except ma.DecodeError as error:
        return str(error)


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *((mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")),
        ("L", {"transparency": 128}),
        ("P", {"transparency": bytes(range(200))}),
        ("P", {"bits": 4}),
        ("RGB", {"transparency": PICTURE.getpixel((0, 0))}),
        ("RGB", {"save_all": True, "append_images": [PICTURE.rotate(180)]}),
        ("RGB", {"save_all": True, "append_images": [PICTURE.rotate(180)], "default_image": True}),
    ],
)
def test_every_kind_gives_pillows_pixels(mode, options):
    picture = PICTURE.convert("L").convert(mode) if mode == "I;16" else PICTURE.convert(mode)
    if mode.endswith("A"):
        picture.putalpha(PICTURE.getchannel("G"))
    data = image_item(picture, **options).read()
    expected = opened(data).point(lambda value: value / 257 + 0.5) if mode == "I;16" else opened(data)
    assert outcome(data)[0].convert("RGBA").tobytes() == expected.convert("RGBA").tobytes()


@pytest.mark.parametrize("place", ["before", "after"])
def test_exif_counts_on_either_side_of_the_pixels(place):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert outcome(file(**{place: chunk(b"eXIf", exif.tobytes()[6:])}))[0].size == (263, 301)


REFUSED = {
    "cut in the pixels": file()[:-5000],
    "cut in a later chunk": file(after=chunk(b"tEXt", bytes(100)))[:-50],
    "a flipped bit": flipped(file(), -5000),
    "damaged before its chunks were summed": file(flipped(zlib.compress(ROWS, 0), -5000)),
    "an unknown filter": file(zlib.compress(b"\x09" + ROWS[1:])),
    "no pixels": file(b""),
    "falsely interlaced": file(header=HEADER[:-1] + b"\x01"),
}
ODD = {
    "no end": file()[:-12],
    "a wrong chunk sum": flipped(file(), -13),
    "a row too few": file(zlib.compress(ROWS[: -len(ROWS) // 263])),
    "rows to spare": file(zlib.compress(ROWS * 2)),
    "bytes to spare": file(SOUND + b"spare") + b"spare",
}


@pytest.mark.parametrize("damage", REFUSED)
def test_a_damaged_file_is_refused(damage):
    assert "truncated or corrupt" in outcome(REFUSED[damage])


@pytest.mark.parametrize("oddity", ODD)
def test_an_odd_file_gets_pillows_verdict(oddity):
    try:
        expected = opened(ODD[oddity]).tobytes()
    except OSError:
        assert "truncated or corrupt" in outcome(ODD[oddity])
    else:
        assert outcome(ODD[oddity])[0].tobytes() == expected
