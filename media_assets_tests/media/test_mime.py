import gzip

import pytest
from PIL import Image

import media_assets as ma
from media_assets_tests.media.files import image_item, quadrants, tone_wav


def ftyp(*brands):
    body = b"ftyp" + brands[0] + bytes(4) + b"".join(brands[1:])
    return (len(body) + 4).to_bytes(4) + body + bytes(32)


@pytest.mark.parametrize("format", ["jpeg", "png", "webp", "gif", "tiff", "bmp", "avif"])
def test_the_bytes_outrank_the_name(format):
    assert ma.Item.from_bytes(image_item(quadrants(), format).read(), "table.csv").mime == f"image/{format}"


@pytest.mark.parametrize(
    ("data", "path", "mime"),
    [
        (b"a,b\n1,2\n", "x/TABLE.Csv", "text/csv"),
        (b'{"a": 1}', "a.json", "application/json"),
        ("# Größe".encode("latin-1"), "a.md", "text/markdown"),
        ("a,b".encode("utf-16"), "a.csv", "text/csv"),
        (b"<svg/>", "a.svg", "image/svg+xml"),
        (b"404 Not Found", "a.jpg", "text/plain"),
        (b"words", "a.json/README", "text/plain"),
        (b"BMI,age\n22,31\n", "a.csv", "text/csv"),
        (b"MZ is a postcode", "a", "text/plain"),
        (b"GIF89a is a format", "a.gif", "text/plain"),
        (b"ID3,name\n", "a.csv", "text/csv"),
        (b"A PDF starts with %PDF-1.4", "a.md", "text/markdown"),
        (b"", "a.csv", "text/csv"),
        (b"%PDF-1.4\n1 0 obj", "a.txt", "application/pdf"),
        (b"\r\n%PDF-1.7\n", "a", "application/pdf"),
        (b"\x01\x02\x03\x04", "a.jpg", "application/octet-stream"),
        (gzip.compress(b"a,b", mtime=0), "a.csv", "application/gzip"),
        (tone_wav(0.001), "a", "audio/wav"),
        (ftyp(b"heix", b"mif1"), "a", "image/heic"),
        (ftyp(b"mif1", b"mif1", b"avif"), "a", "image/avif"),
        (ftyp(b"mif1", b"miaf"), "a", "image/heif"),
        (ftyp(b"M4A ", b"isom"), "a", "audio/mp4"),
        (ftyp(b"qt  "), "a", "video/quicktime"),
        (ftyp(b"XAVC"), "a", "video/mp4"),
        (b"From: a printer\n\n%PDF-1.4\n%\xe2\xe3\n1 0 obj", "a", "application/pdf"),
        (b"A PDF starts with %PDF-1.4 and goes on", "a", "text/plain"),
        (b"For example:\n%PDF-1.4\n1 0 obj", "a.md", "text/markdown"),
        (b"ID3\4\0\0\0\0\0\2..\x0b\x77\0\0", "a.mp3", "audio/ac3"),
        (b"ID3\4\0\0\0\1\0\0", "a", "audio/mpeg"),
        (b"\0\0\0\x08free\0\0\0\x08mdat", "a", "video/quicktime"),
        (b"II*\0\0\0\1\0", "a.DNG", "image/x-adobe-dng"),
        (b"II*\0\0\0\1\0", "a.jpg", "image/tiff"),
    ],
)
def test_mime(data, path, mime):
    assert ma.Item.from_bytes(data, path).mime == mime


def test_an_animated_png_is_a_png():
    assert image_item(quadrants(), save_all=True, append_images=[Image.new("RGB", (64, 32))]).mime == "image/png"


@pytest.mark.parametrize(
    ("data", "suffix"), [(image_item(quadrants(), "jpeg").read(), ".jpg"), (b"a,b", ".csv"), (b"\0\1", "")]
)
def test_a_local_file_has_the_extension_of_its_type(data, suffix):
    with ma.Item.from_bytes(data, "a.CSV").local_file() as file:
        assert (file.suffix, file.read_bytes()) == (suffix, data)
