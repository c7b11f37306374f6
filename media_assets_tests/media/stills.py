"""Pictures in the formats that Pillow cannot write."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from media_assets_tests.media.files import image_item, movie


def box(name, *parts):
    contents = b"".join(parts)
    return (len(contents) + 8).to_bytes(4) + name + contents


def heic(image, *properties, tile=64, exif=b""):
    """A grid of tiles, as a phone makes it. `properties` are boxes."""
    av = pytest.importorskip("av")
    rows, columns = -(-image.height // tile), -(-image.width // tile)
    tiles = [image.crop((x * tile, y * tile, (x + 1) * tile, (y + 1) * tile)) for y, x in np.ndindex(rows, columns)]
    with av.open(io.BytesIO(hevc(tiles))) as film:
        setup, coded = film.streams[0].codec_context.extradata, [bytes(each) for each in film.demux() if each.size]
    grid = struct.pack(">2xBBHH", rows - 1, columns - 1, *image.size)
    items = dict(enumerate([(b"grid", grid), (b"Exif", b"\0\0\0\6" + exif), *((b"hvc1", each) for each in coded)], 1))
    numbers, full = list(items)[2:], bytes(4)
    sizes = [box(b"ispe", full, struct.pack(">II", *size)) for size in ((tile, tile), image.size)]
    uses = [struct.pack(">HB", 1, 1 + len(properties)) + bytes(range(3, 4 + len(properties)))]
    uses += [struct.pack(">HBBB", number, 2, 1, 2) for number in numbers]
    start, places = 24 + 8, []
    for number, (_, data) in items.items():
        places.append(struct.pack(">H2xHII", number, 1, start, len(data)))
        start += len(data)
    kinds = [box(b"infe", struct.pack(">B3xH2x4sx", 2, number, kind)) for number, (kind, _) in items.items()]
    meta = [
        box(b"pitm", full, b"\0\1"),
        box(b"iinf", full, len(items).to_bytes(2), *kinds),
        box(b"iloc", full, b"\x44\0", len(items).to_bytes(2), *places),
        box(b"iref", full, box(b"dimg", np.array([1, len(numbers), *numbers], ">u2")), box(b"cdsc", b"\0\2\0\1\0\1")),
        box(
            b"iprp",
            box(b"ipco", box(b"hvcC", setup), *sizes, *properties),
            box(b"ipma", full, len(uses).to_bytes(4), *uses),
        ),
    ]
    contents = box(b"mdat", *(data for _, data in items.values()))
    return box(b"ftyp", b"heic", full, b"mif1heic") + contents + box(b"meta", full, *meta)


def hevc(images):
    def intra(stream):
        stream.codec_context.options = {"x265-params": "log-level=none:keyint=1"}

    return movie(images, codec="libx265", prepare=intra)


def heic_sequence(image):
    pytest.importorskip("av")
    return hevc([image] * 3).replace(b"ftypisom", b"ftyphevc", 1)


def raw(image, *, make=None, preview=None, orientation=1, taken_at=None):
    """A DNG, or with `make` a camera's own kind of TIFF. A preview comes first, and then the mosaic."""
    tifffile = pytest.importorskip("tifffile")
    pytest.importorskip("rawpy")
    colours = np.indices(image.size[::-1])
    mosaic = np.take_along_axis(np.asarray(image), (colours % 2).sum(axis=0)[..., None], 2)[..., 0] * np.uint16(16)
    tags = [(274, "H", 1, orientation), (271, "s", 0, make or "Maker"), (272, "s", 0, "Model")]
    tags += [] if make else [(50706, "B", 4, b"\1\4\0\0")]
    tags += [(36867, "s", 0, taken_at)] if taken_at else []
    pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, b"\0\1\1\2"), (50717, "H", 1, 4095)]
    first = preview or Image.new("RGB", (8, 8))
    with tifffile.TiffWriter(buffer := io.BytesIO()) as file:
        jpeg = {"data": iter([image_item(first, "jpeg").read()]), "shape": (*first.size[::-1], 3), "dtype": "u1"}
        file.write(**jpeg, compression="jpeg", rowsperstrip=first.height, subfiletype=1, subifds=1, extratags=tags)
        file.write(mosaic, photometric="cfa", extratags=pattern, metadata=None)
    return buffer.getvalue()


def psd(image, bits=8, version=1):
    samples = np.moveaxis(np.asarray(image), -1, 0).repeat(bits // 8, axis=-1)
    return struct.pack(">4sH6xHIIHH14x", b"8BPS", version, 3, *image.size[::-1], bits, 3) + samples.tobytes()


def jxl(image, **options):
    return bytes(pytest.importorskip("imagecodecs").jpegxl_encode(np.asarray(image), **options))


def svg(image=None, contents="", size='width="64" height="32"'):
    """Without `image`, it holds only `contents`."""
    pytest.importorskip("resvg_py")
    if image:
        size = f'width="{image.width}" height="{image.height}" viewBox="0 0 2 2" preserveAspectRatio="none"'
        for x, y in np.ndindex(2, 2):
            fill = image.getpixel((x * (image.width - 1), y * (image.height - 1)))
            contents += f'<rect x="{x}" y="{y}" width="1" height="1" fill="rgb{fill}"/>'
    names = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
    return f"<svg {names} {size}>{contents}</svg>".encode()
