"""Ingest and thumbnails on inputs unlike the usual ones, beside the floor and the fastest peers."""

import hashlib
import io
import itertools
import random
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import compare
from PIL import Image
from timing import print_table

import media_assets as ma

Files = Iterator[tuple[str, bytes]]
_GIANTS, _GIANT_BYTES, _PICTURES = 3, 512 << 20, 500
# The peers' scripts take only files named .jpg, and every tool tells the format from the bytes.


def small_files(usual: Path, count: int, folder_of: Callable[[int], str]) -> Files:
    originals = [file.read_bytes() for file in itertools.islice(usual.glob("small/*/*"), 1000)]
    for number, data in zip(range(count), itertools.cycle(originals)):
        yield f"{folder_of(number)}/{number:07}.jpg", data[:-4] + number.to_bytes(4)


def one_folder(usual: Path, options: Any) -> Files:
    return small_files(usual, options.files, lambda number: "all")


def deep_tree(usual: Path, options: Any) -> Files:
    """Eight levels, with five files in each of the last."""
    return small_files(usual, options.files, lambda number: "/".join(str(number // 5 >> 2 * n & 3) for n in range(8)))


def uncached(usual: Path, options: Any) -> Files:
    """They are dropped from the page cache before each run."""
    return small_files(usual, options.files, lambda number: f"{number // 2000:04}")


def giants(usual: Path, options: Any) -> Files:
    yield from small_files(usual, options.files // 10, lambda number: f"{number % 100:02}")
    for number in range(_GIANTS):
        yield f"{number:02}/giant.jpg", random.randbytes(1 << 20) * (_GIANT_BYTES >> 20)


def ten_times(usual: Path, options: Any) -> Files:
    return small_files(usual, 10 * options.files, lambda number: f"{number // 2000:04}")


def png(usual: Path, options: Any) -> Files:
    for number, file in enumerate(sorted(usual.glob("photos/*/*"))[:_PICTURES]):
        Image.open(file).save(encoded := io.BytesIO(), "PNG", compress_level=1)
        yield f"all/{number}.jpg", encoded.getvalue()


def heic(usual: Path, options: Any) -> Files:
    """Copies of real files, told apart by an empty box at their end."""
    originals = [file.read_bytes() for file in sorted(options.heic.rglob("*.heic"))]
    for number, data in zip(range(_PICTURES), itertools.cycle(originals)):
        yield f"all/{number}.jpg", data + b"\0\0\0\x0cfree" + number.to_bytes(4)


INGEST = [("floor", "processes"), ("daft", "full")]
SHAPES = {
    **{shape.__name__: (shape, "ingest", INGEST) for shape in (one_folder, deep_tree, uncached, giants, ten_times)},
    "png": (png, "thumbs_builtin", compare.PEERS["thumbs_builtin"]),
    "heic": (heic, "thumbs_builtin", []),  # no peer reads it
}


def make(corpus: Path, files: Files) -> None:
    if not corpus.exists():
        partial = corpus.with_name("partial")
        for path, data in files:
            (partial / path).parent.mkdir(parents=True, exist_ok=True)
            (partial / path).write_bytes(data)
        partial.rename(corpus)


def is_right(case: Any) -> bool:
    store = ma.Store(case.state / ".media_assets", "main")
    hashes = store.media_set("files").dataframe()["path", "sha256"]
    found = {str(file.relative_to(case.corpus)): file for file in case.corpus.rglob("*.jpg")}
    if dict(hashes.rows()) != {path: hashlib.sha256(file.read_bytes()).hexdigest() for path, file in found.items()}:
        return False
    if case.workload == "ingest":
        return not store.verify().problems
    sizes = [Image.open(io.BytesIO(data)).size for _, data in compare.our_results(case.workload, store)]
    return [max(size) for size in sizes] == [256] * len(found)


def main() -> None:
    parser = compare.parser_for(__doc__, list(SHAPES))
    parser.add_argument("--heic", type=Path, default=compare.SHARED / "media", help="a folder with HEIC files")
    options, rows = parser.parse_args(), []
    peers, usual = compare.prepare(options)
    for name in options.cases:
        files, workload, others = SHAPES[name]
        data = f"{name}-{options.files}"
        make(
            options.work / data / ("small" if workload == "ingest" else "photos"), files(options.work / usual, options)
        )
        row: dict[str, object] = {"seconds": name}
        for tool, variant in [(compare.US, "dagster"), *([] if options.peers == "none" else others)]:
            case = peers.Case(options.work, tool, workload, variant, data)
            with case.fresh():
                compare.settle(case.corpus, cached=files is not uncached)
                if tool != compare.US:
                    row[tool] = next(compare.time_peer(case, checked=False))[1].get("wall_s")
                    continue
                record = compare.run_us(case, options.scripts, "*")
                row |= {tool: record["wall_s"], "our work": record["work_s"], "our MB": round(record["rss_mb"])}
                row["our MB from disk"] = round(record["disk_mb"])  # what the page cache did not keep
                if not is_right(case):
                    raise SystemExit(f"Our result for {name} is wrong.")
        print(row, file=sys.stderr, flush=True)
        rows.append(row)
    print_table(rows)


if __name__ == "__main__":
    main()
