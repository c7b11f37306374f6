import io
import itertools
import sys

import numpy as np
import pytest

import media_assets as ma
from media_assets_tests.media.files import BLUE, GREEN, RED, WHITE, corners, quadrants, texture

tifffile = pytest.importorskip("tifffile")

PICTURE = np.array(texture((48, 32)))
PICTURE[0, 0], PICTURE[0, 1] = 0, 255  # so that stretching changes nothing


def tiff(*pages, file=None, **options):
    with tifffile.TiffWriter(buffer := io.BytesIO(), **(file or {})) as writer:
        for page in pages:
            samples, own = page if isinstance(page, tuple) else (page, {})
            writer.write(samples, metadata=None, **options, **own)
    return ma.Item.from_bytes(buffer.getvalue())


def deepened(samples, kind):
    if np.dtype(kind).kind == "f":
        return (samples / 255).astype(kind)
    limits = np.iinfo(kind)
    return (samples * ((limits.max - limits.min) / 255) + limits.min).round().astype(kind)


def error(item, expected):
    return np.abs(np.asarray(ma.images.load(item, keep_alpha=True), int) - expected).max()


@pytest.mark.parametrize("kind", ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize("layout", ["grey", "grey and alpha", "rgb", "rgb and alpha"])
def test_every_depth_layout_and_byte_order(kind, layout):
    colour = PICTURE if "rgb" in layout else PICTURE[..., :1]
    alpha = [PICTURE[..., 1:2] | 128] if "alpha" in layout else []
    samples, expected = deepened(np.dstack([colour, *alpha]), kind), np.dstack([colour + 0 * PICTURE, *alpha])
    if alpha and kind[0] == "i":  # signed alpha starts at zero, too
        samples[..., -1] = alpha[0][..., 0] * (np.iinfo(kind).max / 255)
    for order, is_big, is_planar, compression in itertools.product("<>", [False, True], [False, True], [None, "lzw"]):
        item = tiff(
            (np.moveaxis(samples, -1, 0) if is_planar else samples).squeeze(),
            file={"byteorder": order, "bigtiff": is_big},
            photometric="rgb" if "rgb" in layout else "minisblack",
            planarconfig=None if layout == "grey" else "separate" if is_planar else "contig",
            extrasamples=["unassalpha"] * len(alpha),
            compression=compression,
        )
        assert error(item, expected) <= 2, (order, is_big, is_planar, compression)


@pytest.mark.parametrize("samples", [PICTURE, PICTURE[..., 0]], ids=["rgb", "grey"])
def test_twelve_bits(samples):
    # tifffile packs no such samples, so the packed bytes are written as 8-bit ones and the tags are then changed.
    values = (samples * (4095 / 255)).round().astype(">u2")
    packed = np.packbits(np.unpackbits(values.reshape(-1, 1).view(np.uint8), axis=1)[:, 4:])
    buffer = io.BytesIO(tiff(packed.reshape(32, -1, *samples.shape[2:])).read())
    with tifffile.TiffFile(buffer) as file:
        file.pages.first.tags["ImageWidth"].overwrite(48)
        file.pages.first.tags["BitsPerSample"].overwrite((12,) * values[0, 0].size)
    assert error(ma.Item.from_bytes(buffer.getvalue()), np.atleast_3d(samples)) == 0


@pytest.mark.parametrize("compression", ["zstd", "webp", "lerc", "jpeg2000", "jpegxl", "packbits", "png"])
def test_compressions(compression):
    assert corners(ma.images.load(tiff(np.asarray(quadrants()), compression=compression))) == [RED, GREEN, BLUE, WHITE]


@pytest.mark.parametrize("kind", ["u1", "u2"])
@pytest.mark.parametrize("white", [255, 65535])
def test_a_palette_may_have_entries_of_8_or_16_bits(kind, white):
    colours = np.zeros((3, np.iinfo(kind).max + 1), np.uint16)
    colours[:, :4] = np.transpose([RED, GREEN, BLUE, WHITE]) * (white // 255)
    item = tiff(np.array([[0, 1], [2, 3]], kind), colormap=colours, photometric="palette")
    assert corners(ma.images.load(item)) == [RED, GREEN, BLUE, WHITE]


@pytest.mark.parametrize(
    ("kind", "gap", "stated"),
    [("f4", -9999, 1), ("f4", np.nan, 0), ("f4", -3.4e38, 0), ("i2", -32768, 1), ("u2", 65535, 1)],
)
def test_gaps_in_a_raster_are_blank_and_flatten_nothing(kind, gap, stated):
    item = tiff(np.array([[gap, 100, 200, 355]], kind), extratags=[(42113, "s", 0, str(gap))] * stated)
    assert np.asarray(ma.images.load(item))[0, :, 0].tolist() == [255, 0, 100, 255]


def test_masks_and_overviews_are_no_pages():
    mask = np.ones((32, 48), bool), {"subfiletype": 4, "photometric": "mask"}
    item = tiff(PICTURE, mask, (PICTURE[::2, ::2], {"subfiletype": 1}), PICTURE)
    assert ma.images.probe(item)[:3] == (48, 32, 2)


def test_a_deep_picture_is_turned_upright():
    item = tiff(deepened(np.rot90(quadrants()), "f4"), photometric="rgb", extratags=[(274, "H", 1, 6)])
    assert (ma.images.probe(item)[:2], corners(ma.images.load(item))) == ((64, 32), [RED, GREEN, BLUE, WHITE])


def test_limits(monkeypatch):
    monkeypatch.setenv("MEDIA_ASSETS_MAX_PAGES", "2")
    monkeypatch.setenv("MEDIA_ASSETS_MAX_PIXELS", "2000")
    with pytest.raises(ma.DecodeError, match="limit of 2 pages"):
        ma.images.probe(tiff(PICTURE, PICTURE, PICTURE))
    bands = tiff(np.zeros((32, 48, 40), "f4"), photometric="minisblack", planarconfig="contig")
    for item in (bands, tiff(PICTURE, tile=(64, 64))):
        with pytest.raises(ma.DecodeError, match="limit of 2,000 pixels"):
            ma.images.load(item)


def test_without_the_extra_only_the_unusual_kinds_ask_for_it(monkeypatch):
    usual, unusual = (tiff(deepened(PICTURE, kind), photometric="rgb") for kind in ("u2", "f4"))
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    assert error(usual, PICTURE) == 0
    assert ma.images.probe(unusual)[:2] == (48, 32)
    with pytest.raises(ma.DecodeError, match=r"needs the 'images' extra"):
        ma.images.load(unusual)
