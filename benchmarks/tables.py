"""Tables of awkward forms: many vectors for each item, many nullable columns, and dicts whose keys are data."""

import argparse
import os
import random
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from timing import measure, print_table

import media_assets as ma

VECTORS, DIMENSIONS, COLUMNS = 50, 1536, 30


def embedded(item):
    return np.random.default_rng(int(item.read())).random((VECTORS, DIMENSIONS), np.float32)


@ma.map_rows("documents")
def vectors(item):
    return [{"vector": vector} for vector in embedded(item)]


batched = ma.map_batches(
    "batched",
    "documents",
    preprocess=lambda item: {"vectors": embedded(item)},
    batchprocess=lambda batch: {"vectors": batch["vectors"] * 2},
    postprocess=lambda tensors: [{"vector": vector} for vector in tensors["vectors"]],
)


@ma.map_rows(vectors)
def norms(row):
    return {"norm": float(np.linalg.norm(row["vector"]))}


@ma.map_rows("documents")
def narrow(item):
    return {"column 0": int(item.read())}


def half_filled(item):
    chance = random.Random(item.read())
    return {f"column {number}": number if chance.random() < 0.5 else None for number in range(COLUMNS)}


@ma.map_rows("documents")
def nullable(item):
    return half_filled(item)


@ma.map_rows("documents")
def sparse(item):
    return {name: value for name, value in half_filled(item).items() if value is not None}


@ma.map_rows("documents")
def counts(item):
    return {"counts": {f"word {int(item.read())}.{number}": number for number in range(3)}}


def upload(store: ma.Store, numbers: range, folder: str = "a", mode: str = "modify") -> None:
    with store.media_set("documents").write(mode) as out:
        for number in numbers:
            out.put_media_item(b"%d" % number, f"{folder}/{number}")


def megabytes(store: ma.Store) -> float:
    return sum(file.stat().st_size for file in Path(store.url).rglob("*") if file.is_file()) / 2**20


def cpu_seconds(action: Callable[..., object], *arguments: object, **options: object) -> float:
    """With those of the workers."""
    before = sum(os.times()[:4])
    action(*arguments, **options)
    return sum(os.times()[:4]) - before


def built_apart(store: ma.Store, name: str, work: str, documents: int) -> dict[str, object]:
    """In a process of its own, whose memory is measured with that of its workers."""
    before, raw = megabytes(store), documents * VECTORS * DIMENSIONS * 4 / 2**20
    found = measure([sys.executable, __file__, "--build", name], Path.cwd(), {"MEDIA_ASSETS_STORE": store.url})
    growth = (megabytes(store) - before) / raw
    return {"work": work, "seconds": found["wall_s"], "peak MB": found["rss_mb"], "stored / raw vectors": growth}


def heavy_rows(folder: str, documents: int) -> None:
    upload(store := ma.Store(f"{folder}/heavy"), range(documents))
    steps = {"vectors": "map_rows", "batched": "map_batches", "norms": "reading them row by row"}
    rows = [built_apart(store, name, work, documents) for name, work in steps.items()]
    upload(store, range(documents), "b", "replace")
    rows.append(built_apart(store, "vectors", "map_rows, with every document renamed", documents))
    print(f"{documents:,} documents, each {VECTORS} vectors of {DIMENSIONS:,} floats")
    print_table(rows)


def wide_rows(folder: str, size: int) -> None:
    rows = []
    for node in (narrow, nullable, sparse):
        upload(store := ma.Store(f"{folder}/{node.name}"), range(size))
        first, times, sizes = cpu_seconds(ma.build, node, store=store.url), [], []
        for number in range(size, size + 5):
            upload(store, range(number, number + 1))
            before = megabytes(store)
            times.append(cpu_seconds(ma.build, node, store=store.url))
            sizes.append(1024 * (megabytes(store) - before))
        more = {"one more item, CPU s": statistics.median(times), "and its kB": statistics.median(sizes)}
        rows.append({"table": node.name, "first build, CPU s": first, **more})
    print(f"{size:,} rows of 1 column, of {COLUMNS} that may be None, and of {COLUMNS} that may be left out")
    print_table(rows)


def keys_from_data(folder: str, sizes: list[int]) -> None:
    def build(store: ma.Store, row: dict[str, object]) -> None:
        try:
            ma.build(counts, store=store)
        except ma.InvalidInputError:
            row["outcome"] = "refused"

    rows = [{"items": size, "outcome": "built"} for size in sizes]
    for size, row in zip(sizes, rows, strict=True):
        upload(store := ma.Store(f"{folder}/keys {size}"), range(size))
        row["CPU s"] = cpu_seconds(build, store, row)
    print("Rows with a dict of three keys that no other row has")
    print_table(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=10_000, help="each takes 1 MB of disk; 0 to skip")
    parser.add_argument("--rows", type=int, default=20_000, help="0 to skip")
    parser.add_argument("--items", type=int, nargs="*", default=[100, 300, 500, 1500])
    parser.add_argument("--build", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.build:
        ma.build(globals()[options.build])
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        for part, scale in (heavy_rows, options.documents), (wide_rows, options.rows), (keys_from_data, options.items):
            if scale:
                part(scratch, scale)
