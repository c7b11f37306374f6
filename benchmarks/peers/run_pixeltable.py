"""Pixeltable: a table with a computed column.

It has no folder source, so the comparison of folder and table in `run` is ours, not Pixeltable's.
One bad file aborts an insert, unless it is given on_error="ignore".
It leaves a PostgreSQL server running on a Unix socket; the pid is in STATE_DIR/home/pgdata/postmaster.pid.
Do not run it as root: it would add a system user and widen the permissions of the folders above STATE_DIR.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import common
from common import EDGE, Job, Result

# isort: split
import pixeltable as pxt
import pixeltable_udfs as udfs


def start(job: Job) -> None:
    if os.geteuid() == 0:
        raise SystemExit("run this as an ordinary user")
    os.environ.update(PIXELTABLE_HOME=str(job.state / "home"), PIXELTABLE_VERBOSITY="0")
    pxt.init()


def open_table(workload: str) -> pxt.Table:
    if (table := pxt.get_table(workload, if_not_exists="ignore")) is not None:
        return table
    schema = {"path": pxt.String, "size": pxt.Int, "mtime": pxt.Int}
    if workload == "thumbs_builtin":
        table = pxt.create_table(
            workload, {**schema, "image": pxt.Image}, primary_key="path", media_validation="on_read"
        )
        table.add_computed_column(result=table.image.thumbnail((EDGE, EDGE)))
    else:
        table = pxt.create_table(workload, schema, primary_key="path")
        udf = {"ingest": udfs.sha256, "thumbs_udf": udfs.thumbnail, "trivial": udfs.trivial}[workload]
        table.add_computed_column(result=udf(table.path))
    return table


def run(job: Job) -> None:
    table = open_table(job.workload)
    found = set(common.scan(job.corpus))
    known = {(r["path"], r["size"], r["mtime"]) for r in table.select(table.path, table.size, table.mtime).collect()}
    if outdated := known - found:
        table.delete(table.path.isin([path for path, _, _ in outdated]))
    if fresh := sorted(found - known):
        media = job.workload == "thumbs_builtin"
        table.insert([{"path": p, "size": s, "mtime": m} | ({"image": p} if media else {}) for p, s, m in fresh])


def results(job: Job) -> Iterator[Result]:
    table = pxt.get_table(job.workload)
    media = job.workload == "thumbs_builtin"
    for row in table.select(table.path, table.size, value=table.result.localpath if media else table.result).collect():
        value = Path(row["value"]).read_bytes() if media else row["value"]
        yield row["path"], (value, row["size"]) if job.workload == "ingest" else value


if __name__ == "__main__":
    common.main(run, results, start)
