"""Memory does not follow the size of an item, real or declared."""

import hashlib
import os
import struct
import subprocess
import sys
import time
import zlib
from contextlib import suppress

import fsspec
import psutil
import pytest

from media_assets_tests.store.helpers import MIB, noise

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
import resource, time
import media_assets as ma

ma.images.thumbnail
resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20))
begun = time.process_time()
try:
    ma.images.thumbnail(ma.Item.from_file("bomb.png"), 256)
except ma.DecodeError as error:
    print(time.process_time() - begun, error)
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


@pytest.mark.long
def test_a_huge_file_is_ingested_copied_and_exported(any_store, folder):
    pass_through(any_store, folder, int(os.environ.get("HUGE_FILE_MIB", 5120)) * MIB)


def test_a_small_image_that_declares_a_gigantic_size_is_refused_at_once(tmp_path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 100_000, 100_000, 8, 2, 0, 0, 0))
    body = chunk(b"IDAT", zlib.compress(bytes(MIB))) + chunk(b"IEND", b"")
    (tmp_path / "bomb.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + body)
    done = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True, check=True)
    cpu_seconds, message = done.stdout.split(maxsplit=1)
    assert float(cpu_seconds) < 1 and "pixels" in message
