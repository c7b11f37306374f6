import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import media_assets as ma
from media_assets.store.maintenance import collection
from media_assets_tests.store.helpers import MIB, holds, noise, objects, put, run, stored_bytes
from media_assets_tests.support import command, contents, upload

NOW = {"keep_days": 0, "grace_hours": 0}


def test_deleted_bytes_leave_the_store_and_an_open_reader_goes_on(any_store):
    put(any_store, "s", {"a": b"kept", "b": b"deleted", "big": noise(MIB), "empty": b""})
    upload(any_store, "s", delete=["b", "big"])
    reader, before = ma.Store().media_set("s"), objects(any_store)
    assert any_store.gc().versions_removed == 0
    assert reader.at(1).get_media_item_by_path("b").read() == b"deleted"
    reader, foreseen = ma.Store().media_set("s"), any_store.gc(keep_days=0, dry_run=True)
    assert objects(any_store) == before
    assert any_store.gc(keep_days=0) == foreseen
    assert (foreseen.versions_removed, foreseen.blobs_removed, stored_bytes(any_store)) == (1, 2, 4)
    assert reader.get_media_item_by_path("a").read() == b"kept"
    assert any_store.media_set("s").history()["version"].to_list() == [2]
    with pytest.raises(ma.NotFoundError, match="no version 1"):
        reader.at(1)
    assert any_store.verify()
    after = objects(any_store)
    assert any_store.gc(**NOW).objects_removed == 0
    assert objects(any_store) == after


def test_history_is_kept_back_to_the_version_that_was_current_then(store):
    for version in "1234":
        upload(store, "s", {"a": version}, mode="replace")
    times = store.media_set("s").history()["committed_at"]
    with pytest.MonkeyPatch.context() as patch:
        ago = collection._ago
        patch.setattr(collection, "_ago", lambda name, *rest: times[2] if name == "keep_days" else ago(name, *rest))
        store.gc()
    store.gc()
    kept = ma.Store().media_set("s")
    assert [kept.at(version).get_media_item_by_path("a").read() for version in kept.history()["version"]] == [
        b"2",
        b"3",
        b"4",
    ]


def test_branches_keep_their_bytes_until_they_are_deleted(store):
    upload(store, "s", {"a": "first"})
    fork = store.fork("fork")
    upload(store, "s", {"a": "second"}, mode="replace")
    store.gc(**NOW)
    assert contents(ma.Store(branch="fork"), "s") == {"a": "first"}
    store.delete_branch(fork.branch)
    store.gc(**NOW)
    assert not holds(store, b"first", "packs")


def test_what_a_crashed_writer_left_goes_after_the_grace_period_and_other_files_stay(store):
    upload(store, "s", {"a": "1"})
    with pytest.raises(KeyError), store.media_set("s").write() as out:
        out.put_media_item(noise(MIB), "big")
        raise KeyError
    mine = Path(store.url, "blobs", "notes.txt")
    mine.write_text("mine")
    assert store.gc(keep_days=0).objects_removed == 0
    for location in objects(store):
        os.utime(Path(store.url, location), (0, 0))
    assert store.gc().objects_removed == 1
    assert objects(store, "blobs") == {"blobs/notes.txt": 4}


def test_a_running_writer_is_not_failed_and_may_bring_back_collected_bytes(any_store):
    upload(any_store, "s", {"a": "again", "b": "kept"})
    with any_store.media_set("s").write() as out:
        out.put_media_item(noise(MIB), "big")
        out.put_media_item(b"again", "c")
        upload(ma.Store(), "s", delete=["a"])
        assert ma.Store().gc(keep_days=0).blobs_removed == 1
    assert ma.Store().media_set("s").get_media_item_by_path("c").read() == b"again"
    assert any_store.verify()


def test_a_writer_whose_bytes_were_collected_commits_nothing(any_store):
    upload(any_store, "s", {"a": "1"})
    with pytest.raises(ma.ConflictError, match="longer grace"), any_store.media_set("s").write() as out:
        out.put_media_item(noise(MIB), "big")
        ma.Store().gc(**NOW)
    assert contents(any_store, "s") == {"a": "1"}


def test_a_copy_from_a_collected_version_is_refused(store):
    upload(store, "s", {"a": "1"})
    old = store.media_set("s")
    rid = old.dataframe()["media_item_rid"][0]
    upload(store, "s", delete=["a"])
    store.gc(**NOW)
    with pytest.raises(ma.ConflictError), ma.Store().media_set("t").write() as out:
        out.fast_copy_media_item(old, rid)
    assert store.verify()


@pytest.mark.parametrize("step", ["_propose", "_confirm", "_repack", "_summary"])
@pytest.mark.parametrize("write", ["upload", "restore", "open write"])
def test_a_commit_in_the_middle_of_a_collection_keeps_what_it_needs(store, monkeypatch, step, write):
    upload(store, "s", {"a": "dead", "b": "kept"})
    upload(store, "s", {"b": "kept"}, mode="replace")
    writing = ma.Store().media_set("t").write()
    writing.__enter__().put_media_item(noise(MIB), "big")
    interruptions = [
        {
            "upload": lambda: upload(ma.Store(), "s", {"a": "dead"}),
            "restore": lambda: ma.Store().media_set("s").restore(1),
            "open write": lambda: writing.__exit__(None, None, None),
        }[write]
    ]
    original, too_late = getattr(collection, step), step == "_summary" and write != "upload"

    def interrupted(*arguments):
        while interruptions:
            interruptions.pop()()
        return original(*arguments)

    monkeypatch.setattr(collection, step, interrupted)
    if too_late:
        with pytest.raises(ma.NotFoundError):
            store.gc(**NOW)
    else:
        store.gc(**NOW)
    assert not interruptions
    assert store.verify()
    revived = {} if too_late or write == "open write" else {"a": "dead"}
    assert contents(ma.Store(), "s") == {"b": "kept", **revived}
    assert store.media_set("t").exists() == (write == "open write" and not too_late)


def test_of_two_copies_the_intact_one_is_kept(store):
    for damaged in (0, 1):
        data = b"twice %d" % damaged
        before = set(objects(store, "packs"))

        def after_a_rival(write, data=data):
            put(ma.Store(), "t", {"a": data})
            write.apply()

        with ma.MediaSet(store.head(), "s", after_a_rival).write() as out:
            out.put_media_item(data, "a")
        Path(store.url, sorted(set(objects(store, "packs")) - before)[damaged]).write_bytes(b"rotten!")
        assert not store.verify()
        store.gc()
        assert store.verify()
        assert ma.Store().media_set("s").get_media_item_by_path("a").read() == data


def test_a_log_with_a_gap_is_not_collected(store):
    for number in range(4):
        upload(store, "s", {f"{number}": f"{number}"})
    Path(store.url, "log/000000000003.json").unlink()
    before = objects(store)
    with pytest.raises(ma.StoreError, match=r"gap|missing"):
        ma.Store().gc(**NOW)
    assert objects(store) == before


def test_a_pipeline_stays_up_to_date_and_keeps_its_results_and_positions(store, calls):
    @ma.map_media("s")
    def upper(item):
        calls.note("upper")
        return item.read().upper()

    @ma.map_rows(upper)
    def text(item):
        calls.note("text")
        return {"text": item.read().decode()}

    @ma.incremental()
    @ma.transform(src=ma.MediaSetInput("s"), out=ma.TableOutput("gone"))
    def gone(src, out):
        rids = src.dataframe("removed")["media_item_rid"]
        out.write_dataframe(pl.DataFrame({"size": [len(src.get_media_item(rid).read()) for rid in rids]}))

    upload(store, "s", {"a": "private", "b": "public"})
    run(upper, text, gone)
    calls.take()
    upload(store, "s", delete=["a"])
    run(upper, text)
    versions = {name: found.version for name, found in store.sets().items()}
    store.gc(**NOW)
    assert {name: found.version for name, found in store.sets().items()} == versions
    assert not upper.pending(store.head()).reason
    run(gone)
    assert store.table("gone").dataframe()["size"].to_list() == [7]
    store.gc(**NOW)
    assert not holds(store, b"private", "packs") and not holds(store, b"PRIVATE", "packs")
    upload(store, "s", {"moved": "public"}, delete=["b"])
    run(upper, text)
    assert (calls.take(), store.table("text").dataframe().rows()) == ([], [("moved", "PUBLIC")])
    upload(store, "s", {"a": "private"})
    run(upper, text)
    assert calls.take() == ["text", "upper"]
    assert store.verify()


@pytest.mark.parametrize("value", [-1, float("nan"), "30", None])
def test_a_bad_period_is_refused(store, value):
    with pytest.raises(ma.InvalidInputError, match="keep_days"):
        store.gc(keep_days=value)


def test_the_command_collects_and_refuses_a_store_that_is_not_there(store):
    assert "no store" in command("media-assets", "gc", check=False).stderr
    upload(store, "s", {"a": "1"})
    upload(store, "s", delete=["a"])
    assert json.loads(command("media-assets", "gc", "--keep-days=0", "--json").stdout)["blobs_removed"] == 1
    assert stored_bytes(store) == 0


KILLED_UPLOAD = """
import io, os, sys
import media_assets as ma

class Endless(io.RawIOBase):
    given = 0

    def read(self, size):
        if self.given > 16 << 20:
            os.kill(os.getpid(), 9)
        self.given += size
        return bytes(size)

with ma.Store(sys.argv[1]).media_set("s").write() as out:
    out.put_media_item(Endless(), "film")
"""


def test_the_parts_that_a_killed_writer_sent_to_s3_are_dropped_after_the_grace_period(s3, bucket):
    def unfinished():
        return s3.call_s3("list_multipart_uploads", Bucket=bucket.removeprefix("s3://")).get("Uploads", [])

    store = ma.Store(f"{bucket}/store")
    upload(store, "s", {"a": "a"})
    assert subprocess.run([sys.executable, "-c", KILLED_UPLOAD, store.url]).returncode == -9
    s3.call_s3("create_multipart_upload", Bucket=bucket.removeprefix("s3://"), Key="store-of-others/blobs/film")
    store.gc(grace_hours=0, dry_run=True)
    store.gc(grace_hours=1e6)  # the mock dates every upload to 2010
    assert len(unfinished()) == 2
    store.gc(grace_hours=0)
    assert [each["Key"] for each in unfinished()] == ["store-of-others/blobs/film"]


def test_bytes_that_were_moved_and_then_collected_can_be_put_again(store):
    upload(store, "s", {"first": "1", "read": "2", "neighbour": "3"})
    for deleted in ("first", "neighbour"):
        upload(store, "s", delete=[deleted])
        store.gc(keep_days=0, grace_hours=0)
        if deleted == "first":
            assert store.media_set("s").get_media_item_by_path("read").read() == b"2"
    upload(store, "s", {"neighbour": "3", "copy": "2"})
    assert contents(store, "s") == {"read": "2", "neighbour": "3", "copy": "2"}
