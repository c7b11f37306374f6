"""A shuffled epoch of bytes in one process: a dataset beside plain files, WebDataset and LitData, and then from S3.

Run it in the environment of `make test-models`, with litdata installed too. Files are in the page cache.
"""

import argparse
import os
import random
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

from timing import print_table, s3_server, seconds

import media_assets as ma

CASES = {"4kb": (20_000, 4 << 10), "400kb": (2_000, 400 << 10)}
Epoch = Callable[[int], Iterable[bytes]]


def plain_files(files: list[Path], work: Path) -> Epoch:
    names = list(map(str, files))

    def epoch(number: int) -> Iterable[bytes]:
        for name in random.Random(number).sample(names, len(names)):
            with open(name, "rb") as file:
                yield file.read()

    return epoch


def ours(files: list[Path], work: Path | str) -> Epoch:
    dataset = ma.Store(f"{work}/store").dataset("items")
    return lambda number: (sample["data"] for sample in dataset.stream(epoch=number))


def web_dataset(files: list[Path], work: Path) -> Epoch:
    import webdataset

    with webdataset.ShardWriter(f"{work}/%06d.tar", maxsize=64 << 20, verbose=0) as shards:
        for file in files:
            shards.write({"__key__": file.stem, "bin": file.read_bytes()})
    dataset = webdataset.WebDataset(sorted(map(str, work.glob("*.tar"))), shardshuffle=100).shuffle(1000)
    return lambda number: (sample["bin"] for sample in dataset)


def read(file: str) -> bytes:
    return Path(file).read_bytes()


def lit_data(files: list[Path], work: Path) -> Epoch:
    import litdata

    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        # Forking spares its workers the seconds that importing PyTorch takes.
        litdata.optimize(
            read, list(map(str, files)), f"{work}/lit", chunk_bytes="64MB", start_method="fork", verbose=False
        )
    dataset = litdata.StreamingDataset(f"{work}/lit", shuffle=True)
    return lambda number: dataset.set_epoch(number + 1) or dataset


def side_by_side(files: list[Path], work: Path) -> Iterable[dict[str, object]]:
    """The first epoch includes a peer's conversion, or our opening of the set. Of five more, the best counts."""
    epochs: dict[str, Epoch] = {}
    first = {}
    for loader in ours, plain_files, web_dataset, lit_data:
        name, began = loader.__name__, time.perf_counter()
        epochs[name] = loader(files, work)
        drain(epochs[name], 0)
        first[name] = time.perf_counter() - began
    later = [{name: seconds(partial(drain, epochs[name], number)) for name in epochs} for number in range(1, 6)]
    for name, epoch in epochs.items():
        assert sorted(map(zlib.crc32, epoch(6))) == sorted(zlib.crc32(file.read_bytes()) for file in files)
        rate = round(len(files) / min(times[name] for times in later))
        yield {"loader": name, "samples_a_second": rate, "to_end_of_first_epoch_s": first[name]}


def drain(epoch: Epoch, number: int) -> None:
    sum(map(len, epoch(number)))


def from_s3(files: list[Path], work: Path) -> dict[str, object]:
    import s3fs

    os.environ["XDG_CACHE_HOME"] = str(cache := work / "cache")
    with s3_server() as requests:
        (bucket := s3fs.S3FileSystem()).mkdir("bench")
        bucket.put(f"{work}/store", "bench/store", recursive=True)
        epoch = ours(files, "s3://bench")
        requests()
        taken = seconds(partial(drain, epoch, 0))
        first, again = requests()["GET"], seconds(partial(drain, epoch, 1))
        fetched = sum(file.stat().st_size for file in cache.rglob("*") if file.is_file())
        return {
            "first_epoch_s": taken,
            "second_s": again,
            "GETs_a_pack": first / len(bucket.find("bench/store/packs")),
            "bytes_fetched_to_needed": fetched / sum(file.stat().st_size for file in files),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=CASES, action="append")
    os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"
    import litdata  # noqa: F401  # imports are not timed
    import webdataset  # noqa: F401

    for case in parser.parse_args().case or CASES:
        count, size = CASES[case]
        with tempfile.TemporaryDirectory() as folder:
            (work := Path(folder)).joinpath("files").mkdir()
            os.environ |= {
                name: f"{work}/{name}" for name in ("DATA_OPTIMIZER_CACHE_FOLDER", "DATA_OPTIMIZER_DATA_CACHE_FOLDER")
            }
            files = [work / "files" / f"{number:06}.bin" for number in range(count)]
            for file in files:
                file.write_bytes(os.urandom(size))
            ma.build(ma.folder_source("items", work / "files"), store=work / "store")
            os.sync()
            print(f"\n{count:,} items of {size >> 10} KB")
            print_table(list(side_by_side(files, work)))
            print_table([from_s3(files, work)])


if __name__ == "__main__":
    main()
