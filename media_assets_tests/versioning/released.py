"""The pipeline behind `released.zip`. Run as a script under release 0.1.0, it writes that store.

That release gave `phones` the results of `emails`.
"""

import shutil
import sys
import tempfile

import polars as pl
import regex

import media_assets as ma
from media_assets_tests.support import Calls, upload

CALLS = Calls("calls")
EMAIL, PHONE = regex.compile(r"\S+@\S+"), regex.compile(r"\d{3,}")
TEXTS = {f"{number:02}": f"user{number}@example.org 555{number}" for number in range(12)}


@ma.map_rows("texts")
def emails(item):
    CALLS.note("find")
    return [{"found": each} for each in EMAIL.findall(item.read().decode())]


@ma.map_rows("texts")
def phones(item):
    CALLS.note("find")
    return [{"found": each} for each in PHONE.findall(item.read().decode())]


@ma.map_rows(emails)
def lengths(row):
    CALLS.note("lengths")
    return {"n": len(row["found"])}


@ma.map_media("texts", version=3)
def pinned(item):
    CALLS.note("pinned")
    return item.read().upper()


@ma.transform(rows=ma.TableInput(lengths), out=ma.TableOutput("total"))
def total(rows, out):
    CALLS.note("total")
    out.write_dataframe(rows.dataframe().select(pl.col("n").sum()))


@ma.incremental(require_incremental=True)
@ma.transform(rows=ma.TableInput(total), out=ma.TableOutput("history"))
def history(rows, out):
    CALLS.note("history")
    out.write_dataframe(rows.dataframe())


NODES = [emails, phones, lengths, pinned, total, history]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        upload(store := ma.Store(folder), "texts", TEXTS)
        ma.build(emails, store=store)
        ma.build(NODES, store=store)
        shutil.make_archive(sys.argv[1], "zip", folder)
