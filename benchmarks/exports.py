"""A first `folder_export` of small files, beside `cp -r` and one `sync -f` of the same files. Start-up is left out."""

import argparse
import hashlib
import os
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from timing import print_table, seconds

import media_assets as ma

FOLDERS = 100


def make_files(root: Path, count: int, size: int) -> None:
    for number in range(count):
        (folder := root / f"{number % FOLDERS:02d}").mkdir(parents=True, exist_ok=True)
        (folder / f"{number:07d}.bin").write_bytes(os.urandom(size))


def copy(source: Path, destination: Path) -> None:
    subprocess.run(["cp", "-r", source, destination], check=True)
    subprocess.run(["sync", "-f", destination], check=True)


def bare_loop(contents: dict[str, bytes], destination: Path) -> None:
    """The least that an export's guarantees need: checked bytes, nothing overwritten, and no name before its bytes."""
    for number in range(FOLDERS):
        os.makedirs(f"{destination}/{number:02d}")
    files = {f"{destination}/{path}": data for path, data in contents.items()}
    for file, data in files.items():
        hashlib.sha256(data).digest()
        assert not os.path.lexists(file)
        descriptor = os.open(f"{file}.part", os.O_WRONLY | os.O_CREAT | os.O_EXCL)
        os.write(descriptor, data)
        os.close(descriptor)
    subprocess.run(["sync", "-f", destination], check=True)
    for file in files:
        assert not os.path.lexists(file)
        os.replace(f"{file}.part", file)
    subprocess.run(["sync", "-f", destination], check=True)


def export(store: ma.Store, destination: Path) -> None:
    # A name of its own, so that no earlier round's progress is there to be cleared.
    ma.build(ma.folder_export(f"to_{destination.name}", "files", destination), store=store)


def main(root: Path, count: int, size: int, rounds: int) -> None:
    make_files(files := root / "files", count, size)
    ma.build(ma.folder_source("files", files, settle=0), store=(store := ma.Store(root / "store")))
    contents = {str(file.relative_to(files)): file.read_bytes() for file in sorted(files.glob("*/*"))}
    tools = {
        "cp -r, sync -f": partial(copy, files),
        "a bare loop": partial(bare_loop, contents),
        "folder_export": partial(export, store),
    }
    times: dict[str, list[float]] = {name: [] for name in tools}
    for turn, name in enumerate([*tools] * rounds):
        os.sync()
        times[name].append(seconds(partial(tools[name], root / f"copy{turn}")))
    subprocess.run(["diff", "-rq", "-x", ".media-assets-export-*", files, root / f"copy{turn}"], check=True)
    floor = statistics.median(times["cp -r, sync -f"])
    print_table(
        [
            {"tool": name, "best_s": min(all_), "median_s": (median := statistics.median(all_)), "x cp": median / floor}
            for name, all_ in times.items()
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--bytes", type=int, default=4_000)
    parser.add_argument("--rounds", type=int, default=5, help="the tools take turns")
    parser.add_argument("--work", default="/var/tmp", help="a folder on the disk to be measured")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        main(Path(folder), options.files, options.bytes, options.rounds)
