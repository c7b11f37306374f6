"""Seconds from dropping a photo into a watched folder until its thumbnail is exported, and the watcher's idle load."""

import argparse
import io
import os
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
from PIL import Image
from timing import program

PIPELINE = """
import media_assets as ma

@ma.map_media(ma.folder_source("photos", "photos"), accepts="image/*")
def thumbnails(item):
    return ma.images.thumbnail(item, 256)

site = ma.folder_export("site", thumbnails, "public")
"""


def photo(size: tuple[int, int]) -> bytes:
    small, data = Image.frombytes("RGB", (16, 12), os.urandom(16 * 12 * 3)), io.BytesIO()
    small.resize(size, Image.Resampling.BICUBIC).save(data, "JPEG")
    return data.getvalue()


def drop(work: Path, names: list[str]) -> float:
    photos = [photo((1600, 1200)) for _ in names]
    began = time.monotonic()
    for name, data in zip(names, photos, strict=True):
        (work / "photos" / name).write_bytes(data)
    for name in names:
        while not (work / "public" / name).exists():
            time.sleep(0.002)
    return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5_000)
    parser.add_argument("--burst", type=int, default=2_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ((work := Path(folder)) / "photos").mkdir()
        (work / "pipeline.py").write_text(PIPELINE)
        for number in range(options.files):
            (work / "photos" / f"{number}.jpg").write_bytes(photo((64, 48)))
        subprocess.run([program("media-assets"), "build"], cwd=work, check=True, capture_output=True)
        with subprocess.Popen([program("media-assets"), "watch"], cwd=work, stdout=subprocess.DEVNULL) as watcher:
            try:
                drop(work, ["first.jpg"])
                times = []
                for number in range(9):
                    time.sleep(1)
                    times.append(drop(work, [f"one-{number}.jpg"]))
                print(f"One photo among {options.files:,}: {statistics.median(times):.2f} s, the median of 9")
                time.sleep(1)
                print(f"Idle: {psutil.Process(watcher.pid).cpu_percent(35):.1f}% of a core")
                seconds = drop(work, [f"many-{number}.jpg" for number in range(options.burst)])
                print(f"{options.burst:,} photos at once: {seconds:.1f} s")
            finally:
                watcher.send_signal(signal.SIGINT)


if __name__ == "__main__":
    main()
