"""Time media_assets, the floor and the peers side by side, check every result, and print the ratios."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from timing import measure, print_table, program, read_from_disk

import media_assets as ma

HERE = Path(__file__).resolve().parent
SHARED = HERE.parent.parent / "shared"
WORK = Path("/var/tmp/media-assets-benchmarks")
US = "media_assets"
# The quickest way that each peer has. Those in SLOW take minutes, or more memory than there is, at full size.
PEERS = {
    "ingest": [("floor", "processes"), ("daft", "antijoin"), ("daft", "full")],
    "trivial": [("daft", "full")],
    "thumbs_builtin": [("floor", "processes"), ("datachain", "parallel"), ("daft", "full")],
    "thumbs_udf": [("floor", "processes"), ("daft", "full")],
}
SLOW = {
    "ingest": [("pixeltable", "default"), ("datachain", "serial"), ("cocoindex", "per_file")],
    "trivial": [("pixeltable", "default"), ("datachain", "serial")],
    "thumbs_builtin": [],
    "thumbs_udf": [("pixeltable", "default"), ("datachain", "parallel"), ("cocoindex", "per_file")],
}
Record = dict[str, Any]


def parser_for(description: str | None, cases: list[str]) -> argparse.ArgumentParser:
    def folder(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", nargs="*", default=cases, help=", ".join(cases))
    parser.add_argument("--scripts", type=folder, default=HERE / "peers")
    parser.add_argument("--work", type=folder, default=WORK, help="about 35 GB")
    parser.add_argument("--files", type=int, default=200_000)
    parser.add_argument("--photos", type=int, default=5_000)
    parser.add_argument("--peers", default="fastest", help="none, fastest, all, or names such as daft,cocoindex")
    return parser


def prepare(options: argparse.Namespace) -> tuple[Any, str]:
    """Install the peers and make the corpora, once. Returns the peers' harness, and the corpora's folder in `work`."""
    scripts, work, sizes = options.scripts, options.work, {"small": options.files, "photos": options.photos}
    if not (work / "timings.md").exists():
        path = f"{program('uv').parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PROBES": "0", "PATH": path}
        subprocess.run(
            [scripts / "run_all.sh", work, "--only", "floor"], env=environment, check=True, stdout=subprocess.DEVNULL
        )
    data = "corpora-{small}-{photos}".format(**sizes)
    for kind, count in sizes.items():
        if not (work / data / kind).exists():
            subprocess.run(
                [sys.executable, scripts / "corpus.py", kind, work / data / "partial", str(count)], check=True
            )
            (work / data / "partial").rename(work / data / kind)
    sys.path.insert(0, str(scripts))
    import measure as peers

    peers.TIMEOUT_S = 1200
    return peers, data


def settle(corpus: Path, *, cached: bool = True) -> None:
    """Every tool starts with nothing waiting to be written, and with the files in the page cache or out of it."""
    os.sync()
    for attempt in range(5 if cached else 1):  # a system that trims its cache may lose files during a slow pass
        before = read_from_disk()
        for folder, _, names in os.walk(corpus):
            for first in range(0, len(names), 256):  # together, or the first are evicted before the last arrive
                files = [os.open(f"{folder}/{name}", os.O_RDONLY) for name in names[first : first + 256]]
                for file in files:
                    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_WILLNEED if cached else os.POSIX_FADV_DONTNEED)
                for file in files:
                    while cached and os.read(file, 1 << 16):
                        pass
                    os.close(file)
        if attempt and read_from_disk() - before < 100:
            return


def our_results(workload: str, store: ma.Store) -> Iterator[tuple[str, Any]]:
    if workload == "trivial":
        yield from store.table(workload).dataframe()["path", "result"].rows()
        return
    items = store.media_set("files" if workload == "ingest" else workload)
    for path, sha256 in items.dataframe()["path", "sha256"].rows():
        data = items.get_media_item_by_path(path).read()  # which checks the stored bytes against the hash
        yield path, (sha256, len(data)) if workload == "ingest" else data


def run_us(case: Any, scripts: Path, target: str) -> Record:
    log, pipeline = case.state / "calls.log", HERE / "workloads.py"
    settings = {"WORKLOAD": case.workload, "CORPUS": case.corpus, "BASELINE_CALL_LOG": log}
    settings["PYTHONPATH"] = os.pathsep.join(map(str, (HERE.parent, scripts)))
    (case.state / "dagster.yaml").write_text("telemetry: {enabled: false}")
    log.write_bytes(b"")
    if case.variant == "dagster":
        command = [program("dagster"), "asset", "materialize", "-f", pipeline, "--select", target]
    else:
        command = [program("media-assets"), "build", "-f", pipeline, *([] if target == "*" else [target])]
    return measure(command, case.state, settings)


def time_us(case: Any, scripts: Path) -> Iterator[tuple[str, Record]]:
    import common

    run = partial(run_us, case, scripts)

    def checked(record: Record) -> Record:
        results = our_results(case.workload, ma.Store(case.state / ".media_assets", "main"))
        return record | {"check": common.check(common.Job(case.workload, case.corpus, case.state, ""), results)}

    if case.workload == "trivial":
        run("files")
        os.sync()
    yield "cold", checked(run("trivial" if case.workload == "trivial" else "*"))
    if case.workload == "ingest":
        yield "no-op", run("*")
        case.change()
        yield "change", checked(run("*"))


def time_peer(case: Any, *, checked: bool = True) -> Iterator[tuple[str, Record]]:
    case.timed("setup")
    floor = {"thumbs_builtin": "thumbs_draft"}.get(case.workload) if case.peer == "floor" else None
    yield "cold", case.timed(floor) | ({"check": case.check()} if checked and case.peer != "floor" else {})
    if case.workload == "ingest" and case.peer != "floor" and case.variant != "full":
        yield "no-op", case.timed()
        case.change()
        yield "change", case.timed() | {"check": case.check()}


def verdict(record: Record) -> str:
    faults = [f"{count} {fault}" for fault, count in record.get("check", {}).items() if count and fault != "rows"]
    return record.get("error") or ", ".join(faults) or ("right" if record.get("check") else "")


def with_ratios(rows: list[Record]) -> pl.DataFrame:
    """Each case's median time, and that as a multiple of ours through `dagster asset materialize`."""
    cases = pl.DataFrame(rows).group_by("workload", "step", "tool", "variant", maintain_order=True)
    medians = cases.agg(pl.col("wall_s", "work_s", "rss_mb").median(), pl.col("result").unique().str.join(", "))
    ours = (pl.col("tool") == US) & (pl.col("variant") == "dagster")
    return medians.with_columns(
        (pl.col(f"{measured}_s") / pl.col(f"{measured}_s").filter(ours).first().over("workload", "step")).alias(
            f"{measured} x ours"
        )
        for measured in ("wall", "work")
    )


def main() -> None:
    parser = parser_for(__doc__, list(PEERS))
    parser.add_argument("--rounds", type=int, default=1, help="the tools take turns, and the medians are shown")
    options, rows = parser.parse_args(), []
    peers, data = prepare(options)
    for workload in options.cases:
        every = PEERS[workload] + SLOW[workload]
        named = [peer for peer in every if peer[0] in options.peers.split(",")]
        others = {"fastest": PEERS[workload], "all": every}.get(options.peers, named)
        for tool, variant in [(US, "dagster"), (US, "media-assets"), *others] * options.rounds:
            case = peers.Case(options.work, tool, workload, variant, data)
            with case.fresh():
                settle(case.corpus)
                for step, record in time_us(case, options.scripts) if tool == US else time_peer(case):
                    if tool != US:  # the peers' harness would report the peak of this process, which forks them
                        record.pop("rss_mb")
                    numbers = {name: float(record.get(name, "nan")) for name in ("wall_s", "work_s", "rss_mb")}
                    rows.append(
                        {
                            "workload": workload,
                            "step": step,
                            "tool": tool,
                            "variant": variant,
                            **numbers,
                            "result": verdict(record),
                        }
                    )
                    print(rows[-1], file=sys.stderr, flush=True)
    print_table(with_ratios(rows).sort("workload", "step", maintain_order=True))
    if any(row["tool"] == US and row["result"] not in ("", "right") for row in rows):
        raise SystemExit("Our result is wrong.")


if __name__ == "__main__":
    main()
