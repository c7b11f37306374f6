"""Memory does not follow the size of an item, real or declared, nor the number of lookups and builds."""

import hashlib
import json
import os
import re
import struct
import subprocess
import sys
import time
import zlib
from contextlib import suppress

import fsspec
import psutil
import pytest
from PIL import Image

from media_assets_tests.media.files import image_item
from media_assets_tests.store.helpers import MIB, noise
from media_assets_tests.support import upload

PIPELINE = """
import media_assets as ma

originals = ma.folder_source("originals", "{root}/media")

@ma.map_media(originals)
def copies(item):
    return item.open()

site = ma.folder_export("site", copies, "{root}/exported")
defs = ma.to_definitions(originals, copies, site)
"""
CAPPED = """
import json, pathlib, resource, time
import media_assets as ma

ma.images.thumbnail
resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20))
for file in pathlib.Path("media").iterdir():
    for decode in (ma.images.thumbnail, ma.images.load, ma.images.perceptual_hash):
        begun = time.process_time()
        try:
            decode(ma.Item.from_file(file))
        except ma.DecodeError as error:
            print(json.dumps([time.process_time() - begun, str(error)]))
"""

# In a process of its own, since freed memory that others have left would hide the growth.
REPEATED = """
import gc, sys, psutil
import media_assets as ma
from media_assets.store.rows import segments

paths, stores = [f"{number:06}" for number in range(150_000)], []

@ma.map_rows("items")
def sizes(item):
    return {"size": item.size}

def put(store, some, text):
    with store.media_set("items").write() as out:
        for path in some:
            out.put_media_item(text.encode(), path)

def look_up(number):
    segments._READ_WHOLE_BYTES = segments._SEARCH_WHOLE_BYTES = 0  # as in a large set
    stores.append(ma.Store())
    put(stores[-1], paths[number::500], f"new {number}")

def build(number):
    put(ma.Store(), [paths[number]], f"new {number}")
    assert ma.build(sizes)

gc.disable()
for number in range(25):
    globals()[sys.argv[1]](number)
    print(psutil.Process().memory_info().rss)
"""


def peak_memory(command):
    """Of the process and its workers together."""
    peak = 0
    with psutil.Popen(command) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            time.sleep(0.05)
    assert process.returncode == 0
    return peak


def sha256(file):
    with fsspec.open(str(file), "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def pass_through(store, folder, size):
    """The source and the export are beside the store: on disk, or in its bucket."""
    root = store.url.removesuffix("/store")
    with open(folder.root / "film.bin", "wb") as file:
        file.write(noise(MIB))
        file.seek(size - MIB)
        file.write(noise(MIB, 1))
    if "://" in root:
        fsspec.filesystem("s3").put_file(folder.root / "film.bin", f"{root}/media/film.bin")
    (folder.root.parent / "film.py").write_text(PIPELINE.format(root=root))
    peak = peak_memory([sys.executable, "-m", "media_assets.cli.main", "build", "-f", "film.py"])
    print(f"{size:,} bytes in {peak:,} of memory")
    assert sha256(f"{root}/exported/film.bin") == sha256(folder.root / "film.bin")
    assert peak < 500e6


def test_a_file_larger_than_the_memory_allowed_is_ingested_copied_and_exported(store, folder):
    pass_through(store, folder, 512 * MIB)


@pytest.mark.parametrize("action", ["look_up", "build"])
def test_the_listings_that_were_read_do_not_pile_up(store, tmp_path, action):
    upload(store, "items", {f"{number:06}": str(number) for number in range(150_000)})
    (script := tmp_path / "repeated.py").write_text(REPEATED)
    memory = list(map(int, subprocess.check_output([sys.executable, script, action]).split()))
    assert memory[-1] - memory[4] < 40 * MIB


@pytest.mark.long
def test_a_huge_file_is_ingested_copied_and_exported(any_store, folder):
    is_mocked = "://" in any_store.url and "REAL_S3" not in os.environ  # moto takes over 23 GB for a file of 5 GiB
    pass_through(any_store, folder, int(os.environ.get("HUGE_FILE_MIB", 1024 if is_mocked else 5120)) * MIB)


def declaring(format, side):
    """An image of 17 by 19 pixels, whose header says otherwise."""
    data, width, height = image_item(Image.new("RGB", (17, 19)), format, lossless=True).read(), 17, 19
    if format == "webp":  # 14 bits a side
        return data[:21] + ((min(side, 1 << 14) - 1) * (1 + (1 << 14))).to_bytes(4, "little") + data[25:]
    if format == "tiff":
        for tag, length in ((256, width), (257, height)):
            data = data.replace(struct.pack("<HHII", tag, 4, 1, length), struct.pack("<HHII", tag, 4, 1, side))
        return data
    layout = {"png": ">II", "avif": ">II", "jpeg": ">HH", "gif": "<HH", "bmp": "<II"}[format]
    real = (height, width) if format == "jpeg" else (width, height)
    data = data.replace(struct.pack(layout, *real), struct.pack(layout, side, side))
    return data[:29] + zlib.crc32(data[12:29]).to_bytes(4) + data[33:] if format == "png" else data


def test_a_small_image_that_declares_a_gigantic_size_is_refused_at_once(folder):
    """Pillow itself would refuse the larger size, and go on with the smaller."""
    formats = ("png", "jpeg", "gif", "bmp", "tiff", "webp", "avif")
    bombs = {f"{side}.{format}": declaring(format, side) for format in formats for side in (15_000, 60_000)}
    folder.write(bombs)
    done = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    refusals = list(map(json.loads, done.stdout.splitlines()))
    assert len(refusals) == 3 * len(bombs)
    for cpu_seconds, message in refusals:
        # The libraries for these two give up by themselves, as they open the file.
        assert cpu_seconds < 1 and re.search(r"MEDIA_ASSETS_MAX_PIXELS|\.webp|\.avif", message)
