"""How much is read of a large `copy=False` file, when a function opens it many times for a few bytes each."""

import os
import tempfile
from pathlib import Path

import psutil

import media_assets as ma

MIB, OPENS = 64, 20


@ma.map_rows("files")
def samples(item: ma.Item) -> list[dict[str, object]]:
    rows = []
    for number in range(OPENS):
        before = psutil.Process().io_counters().read_chars
        with item.open() as stream:
            stream.seek(at := number * item.size // OPENS)
            data = stream.read(16)
        rows.append({"at": at, "data": data, "mib": (psutil.Process().io_counters().read_chars - before) / 2**20})
    return rows


if __name__ == "__main__":
    from timing import print_table

    with tempfile.TemporaryDirectory() as work:
        (folder := Path(work, "files")).mkdir()
        (folder / "large.bin").write_bytes(content := os.urandom(MIB << 20))
        ma.build([ma.folder_source("files", folder, copy=False), samples], store=(store := ma.Store(f"{work}/store")))
        found = store.table("samples").dataframe()
    if any(data != content[at : at + 16] for at, data in found["at", "data"].rows()):
        raise SystemExit("Our result is wrong.")
    print(f"MiB read for 16 bytes of a {MIB} MiB file")
    print_table([{"the first time": found["mib"][0], "at most, each later time": found["mib"][1:].max()}])
