"""Writes the sample store of today's format: `python -m media_assets_tests.store.formats.generate`.

Run it once for each new format. A sample is never written again, since later releases must open it as it is.
"""

import shutil
import sys
import tempfile
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl

import media_assets as ma
from media_assets.store.documents import FORMAT
from media_assets_tests.store.helpers import MIB, put, run
from media_assets_tests.store.pipeline import double, repeated, upper
from media_assets_tests.support import upload

LARGE = bytes(range(256)) * (MIB // 256) + b"end"
METADATA = {"on": date(2020, 1, 2), "at": datetime(2020, 1, 2, tzinfo=UTC), "tags": ["a"], "n": 1.5}


def fill(store):
    upload(store, "originals", {"collected": "collected", "é/a.txt": "one", "deleted": "deleted"})
    upload(store, "originals", delete=["collected"])
    store.gc(keep_days=0)
    run(upper, double, repeated, url=store.url)
    store.fork("fork")
    upload(store, "originals", {"é/a.txt": "two"}, delete=["deleted"])
    run(upper, double, repeated, url=store.url)
    put(store, "team/files", {"large": LARGE, "empty": b""})
    with store.media_set("team/files").write() as out:
        out.put_media_item(b"described", "described", metadata=METADATA)
    for rows in ({"n": [1]}, {"n": [2], "vector": [[0.5]]}):
        with store.table("table").write() as out:
            out.write_dataframe(pl.DataFrame(rows))


if __name__ == "__main__":
    sample = Path(__file__).with_name(f"{FORMAT}.zip")
    if sample.exists():
        sys.exit(f"{sample} exists. A changed format needs a new number.")
    with tempfile.TemporaryDirectory() as folder:
        fill(ma.Store(folder, "main"))
        shutil.make_archive(str(sample.with_suffix("")), "zip", folder)
