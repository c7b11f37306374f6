import errno
import io
import os
import shutil
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import polars as pl
import psutil
import pytest

import media_assets as ma
from media_assets.exports.folder import destinations, file_systems
from media_assets.exports.folder import node as export
from media_assets.nodes import runner
from media_assets.nodes.node import Request
from media_assets.store.objects import uploads
from media_assets_tests.sources.places import RECORD, BucketPlace, LocalPlace
from media_assets_tests.sources.running import commits, counts, failures, run
from media_assets_tests.support import upload


@pytest.fixture
def site(place):
    return ma.folder_export("site", "pages", place.url)


@pytest.fixture
def disk(tmp_path):
    return LocalPlace(tmp_path / "site")


@pytest.fixture
def ignoring_case(monkeypatch):
    at = destinations.LocalDestination._at
    monkeypatch.setattr(destinations.LocalDestination, "_at", lambda folder, path: at(folder, path.lower()))


def test_a_set_is_mirrored_incrementally_with_its_deletions(store, place, site):
    upload(store, "pages", {"a": "a", "deep/er/b #é": "b", "c": "c", "empty": ""})
    assert ma.build(site)["site"].added == 4
    upload(store, "pages", {"a": "A", "c": "c", "d": "d"}, delete=["deep/er/b #é"])
    assert counts(ma.build(site)["site"]) == (1, 1, 1)
    assert place.read() == {"a": b"A", "c": b"c", "d": b"d", "empty": b""}

    before = commits(store)
    assert (ma.build(site), run(site, store).increments, commits(store)) == ({}, 0, before)
    upload(store, "pages", {"a": "A", "e": "e"}, mode="replace")
    assert (counts(run(site, store)), place.read()) == ((1, 0, 3), {"a": b"A", "e": b"e"})


def test_only_what_it_wrote_is_overwritten_or_deleted(store, place, site):
    place.write({"theirs": "theirs", "taken": "theirs", "equal": "same"})
    upload(store, "pages", {"taken": "ours", "equal": "same", "edited": "ours", "edited too": "ours"})
    run(site, store)
    assert "did not write" in failures(store, "site")["taken"]

    place.write({"edited": "theirs", "edited too": "theirs"})
    upload(store, "pages", {"edited": "newer"}, delete=["equal", "edited too"])
    run(site, store)
    assert place.read() == dict.fromkeys(("theirs", "taken", "edited", "edited too"), b"theirs") | {"equal": b"same"}
    assert set(failures(store, "site")) == {"taken", "edited"}

    place.delete("taken", "edited")
    assert ma.build(site)["site"].failed == 0
    assert (place.read()["taken"], place.read()["edited"]) == (b"ours", b"newer")


@pytest.mark.parametrize("survived", range(5))
@pytest.mark.parametrize("then", [{"a": "1", "b": "1"}, {"a": "3", "d": "3"}])
def test_after_a_crash_it_still_knows_its_own_files(store, disk, monkeypatch, survived, then):
    monkeypatch.setattr(export, "_INCREMENT_FILES", 2)
    site, allowed = ma.folder_export("site", "pages", disk.url), iter(range(survived))
    upload(store, "pages", {"a": "1", "b": "1"})
    run(site, store)
    upload(store, "pages", {"a": "2", "c": "2"}, delete=["b"])

    def crash_in_the_end(transaction):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        transaction.commit()

    with pytest.raises(KeyboardInterrupt):
        run(site, store, commit=crash_in_the_end)
    upload(store, "pages", then, delete=["c"])
    assert run(site, store).failed == 0
    assert disk.read() == {path: text.encode() for path, text in then.items()}


def test_the_draft_of_a_killed_export_goes_even_if_its_change_is_undone(store, disk, monkeypatch):
    site = ma.folder_export("site", "pages", disk.url)
    upload(store, "pages", {"a": "old"})
    run(site, store)
    upload(store, "pages", {"a": "new"})

    def killed(draft, file, replace=os.replace):
        if RECORD not in file:
            raise KeyboardInterrupt
        replace(draft, file)

    with monkeypatch.context() as patch:
        patch.setattr(destinations.os, "replace", killed)
        patch.setattr(destinations, "remove", lambda file: None)
        with pytest.raises(KeyboardInterrupt):
            run(site, store)
    assert sorted(disk.read().values()) == [b"new", b"old"]
    upload(store, "pages", {"a": "old"})
    assert (run(site, store).failed, disk.read()) == (0, {"a": b"old"})


def test_a_file_appears_whole_or_not_at_all(store, place, site, monkeypatch):
    upload(store, "pages", {"a": "old"})
    run(site, store)
    upload(store, "pages", {"a": "new"})

    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise ma.TransientError("the store went away")
            return super().read(1)

    with monkeypatch.context() as patch:
        patch.setattr(uploads, "PART_BYTES", 1)
        patch.setattr(ma.Item, "open", lambda item: Failing(b"new"))
        assert (run(site, store).failed, place.read()) == (1, {"a": b"old"})
    assert (ma.build(site)["site"].changed, place.read()) == (1, {"a": b"new"})


def test_objects_get_the_content_type_of_their_bytes(store, s3, bucket, monkeypatch):
    monkeypatch.setattr(uploads, "PART_BYTES", 5 << 20)
    place = BucketPlace(s3, f"{bucket}/site")
    files = {"a.jpg": "%PDF-1.7", "b.css": "b {}", "large": "%PDF-1.7" * (1 << 20)}
    upload(store, "pages", files)
    run(ma.folder_export("site", "pages", place.url), store)
    types = [place.call("head_object", path)["ContentType"] for path in files]
    assert (types, place.read()["large"].decode()) == (
        ["application/pdf", "text/css", "application/pdf"],
        files["large"],
    )


def test_a_table_is_one_parquet_file(store, place):
    site = ma.folder_export("site", "team/sizes", place.url)
    for number in (1, 2):
        with store.table("team/sizes").write() as out:
            out.write_dataframe(pl.DataFrame({"n": [number]}))
        assert ma.plan(site).will_run
        run(site, store)
    assert list(place.read()) == ["sizes.parquet"]
    assert pl.read_parquet(place.read()["sizes.parquet"])["n"].to_list() == [1, 2]
    assert not ma.plan(site).will_run


def test_a_branch_never_writes_to_main_s_destination(store, disk):
    shared, each = (
        ma.folder_export(name, "pages", f"{disk.url}/{to}") for name, to in (("a", "cdn"), ("b", "{branch}"))
    )
    upload(store, "pages", {"x": "main"})
    ma.build(shared, each)
    branch = store.fork("try")
    upload(branch, "pages", {"y": "try"}, delete=["x"])
    ma.build([shared, each], branch="try")
    run(shared, branch)
    assert disk.read() == {"cdn/x": b"main", "main/x": b"main", "try/y": b"try"}


def test_no_link_leads_a_file_out_of_the_folder(store, disk, tmp_path):
    outside = LocalPlace(tmp_path / "outside")
    outside.write({"file": "theirs"})
    (disk.root / "folder").symlink_to(outside.root)
    (disk.root / "file").symlink_to(outside.root / "file")
    upload(store, "pages", {"folder/a": "a", "file": "b"})
    assert run(ma.folder_export("site", "pages", disk.url), store).failed == 2
    assert outside.read() == {"file": b"theirs"}


def test_a_file_and_a_folder_can_take_each_other_s_place(store, disk):
    site = ma.folder_export("site", "pages", disk.url)
    for path in ("a", "a/b/c", "a"):
        upload(store, "pages", {path: "x"}, mode="replace")
        assert (run(site, store).failed, disk.read()) == (0, {path: b"x"})
    upload(store, "pages", {"a/b": "x"})
    assert (run(site, store).failed, disk.read()) == (1, {"a": b"x"})


def test_an_increment_is_bounded_by_bytes_too(store, disk, monkeypatch):
    monkeypatch.setattr(export, "_INCREMENT_FILES", 10)
    monkeypatch.setattr(export, "_INCREMENT_BYTES", 100)
    upload(store, "pages", {f"large {n}": "l" * 50 for n in range(4)} | {f"small {n}": "s" for n in range(12)})
    outcomes = runner.run(ma.folder_export("site", "pages", disk.url), Request(store.head()))
    assert ([each.processed for each in outcomes], len(disk.read())) == ([2, 2, 10, 2], 16)


def test_a_forced_export_puts_back_what_is_missing(store, place, site):
    upload(store, "pages", {"a": "a", "b": "b"})
    run(site, store)
    place.delete("a")
    assert (counts(run(site, store, force=True)), place.read()) == ((1, 0, 0), {"a": b"a", "b": b"b"})


def test_a_destination_that_cannot_be_used_is_one_message(store, s3, folder):
    upload(store, "pages", {"a": "a"})
    folder.write({"file": ""})
    causes = {
        "s3://no-such-bucket": "bucket's name",
        folder.root / "file": "Check the path",
        store.url: "inside the store",
    }
    for destination, cause in causes.items():
        with pytest.raises(ma.MediaAssetsError, match=f"site: .*{cause}"):
            run(ma.folder_export("site", "pages", destination), store)
    assert commits(store) == 1


def test_an_export_cannot_feed_its_own_source(store, folder):
    with pytest.raises(ma.DefinitionError, match="would take in what is exported"):
        ma.folder_export("site", ma.folder_source("files", folder), folder.root / "out")
    folder.write({"a": "a"})
    site = ma.folder_export("site", ma.folder_source("files", folder, exclude="out"), folder.root / "out")
    assert (ma.build(site)["site"].added, ma.build(site)) == (1, {})


def test_a_link_does_not_hide_that_an_export_would_feed_its_source(folder, tmp_path):
    (tmp_path / "alias").symlink_to(folder.root)
    with pytest.raises(ma.DefinitionError, match="would take in what is exported"):
        ma.folder_export("site", ma.folder_source("files", folder), tmp_path / "alias" / "out")


@pytest.mark.parametrize("increment", [1, 100])
def test_a_change_of_letter_case_loses_nothing_on_a_disk_that_ignores_it(
    store, disk, ignoring_case, monkeypatch, increment
):
    monkeypatch.setattr(export, "_INCREMENT_FILES", increment)
    site = ma.folder_export("site", "pages", disk.url)
    upload(store, "pages", {"trip/a": "a", "trip/b": "b"})
    run(site, store)
    upload(store, "pages", {"Trip/a": "a", "Trip/b": "new"}, mode="replace")
    assert (run(site, store).failed, disk.read()) == (0, {"trip/a": b"a", "trip/b": b"new"})


@pytest.mark.parametrize("size", [1, 100_000])
def test_two_spellings_of_one_folder_do_not_mix_their_files(store, disk, ignoring_case, size):
    upload(store, "pages", {"Trip/a": "1" * size, "trip/a": "2" * size})
    assert run(ma.folder_export("site", "pages", disk.url), store).failed == 1
    (refused,) = failures(store, "site")
    assert disk.read() == {"trip/a": (b"2" if refused == "Trip/a" else b"1") * size}


def test_a_file_is_on_the_disk_before_it_has_its_name(store, disk, monkeypatch):
    files = {"small": "s", "folder/small": "t", "large": "l" * 100_000}
    upload(store, "pages", files)
    synced, named, fsync, replace = set(), [], os.fsync, os.replace

    def sync(descriptor):
        fsync(descriptor)
        synced.add((os.fstat(descriptor).st_ino, os.fstat(descriptor).st_size))

    def name(draft, file):
        named.append((os.stat(draft).st_ino, os.stat(draft).st_size) in synced)
        replace(draft, file)

    monkeypatch.setattr(os, "fsync", sync)
    monkeypatch.setattr(os, "replace", name)
    run(ma.folder_export("site", "pages", disk.url), store)
    assert (named, disk.read()) == ([True] * 4, {path: text.encode() for path, text in files.items()})


@pytest.mark.parametrize("whole", ["works", "fails", "is not trusted"])
def test_many_files_are_synced_at_once_before_their_names_and_again_before_the_commit(store, disk, monkeypatch, whole):
    files = {f"{number % 100}/{number}": str(number) for number in range(200)}
    upload(store, "pages", files)
    events, sync_whole, replace, sync = [], file_systems.sync_whole, os.replace, destinations.sync_to_disk

    def sync_all(descriptor):
        events.append(("all", len(list(disk.root.rglob("*/*")))))
        return whole == "works" and (sys.platform != "linux" or sync_whole(descriptor))

    def commit(transaction):
        events.append("commit")
        transaction.commit()

    monkeypatch.setattr(file_systems, "can_sync_whole", lambda folder: whole != "is not trusted")
    monkeypatch.setattr(file_systems, "sync_whole", sync_all)
    monkeypatch.setattr(destinations, "sync_to_disk", lambda file: events.append("one") or sync(file))
    monkeypatch.setattr(os, "replace", lambda *names: events.append("name") or replace(*names))
    run(ma.folder_export("site", "pages", disk.url), store, commit=commit)
    tried = [] if whole == "is not trusted" else [("all", 200)]
    drafts, folders = ([], []) if whole == "works" else (["one"] * 200, ["one"] * 101)
    record = ["commit", "one", "name", "one", "commit"]
    assert events == [*record, *tried, *drafts, *["name"] * 200, *tried, *folders, "commit"]
    assert disk.read() == {path: text.encode() for path, text in files.items()}


@pytest.mark.parametrize("size", [1, 100_000])
def test_a_file_that_the_disk_fails_to_sync_does_not_get_its_name(store, disk, monkeypatch, size):
    upload(store, "pages", {"folder/a": "a" * size})
    errors, sync = [OSError(errno.EIO, "Input/output error")], destinations.sync_to_disk

    def fail_once(file):  # as Linux does, which then forgets the data
        if "/folder/" in file and errors:
            raise errors.pop()
        sync(file)

    monkeypatch.setattr(destinations, "sync_to_disk", fail_once)
    assert (run(ma.folder_export("site", "pages", disk.url), store).failed, disk.read()) == (1, {})


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux syncs a whole file system")
@pytest.mark.parametrize(
    ("release", "mounts", "trusted"),
    [
        ("6.8.0-31", {"/": "overlay", "/data": "xfs", "/data/site2": "nfs4"}, True),
        ("5.4.0", {"/": "ext4"}, False),
        ("6.8.0-31", {"/": "ext4", "/data": "fuseblk"}, False),
        ("6.8.0-31", {"/": "ext4", "/data/site/more": "ext4"}, False),
    ],
)
def test_a_file_system_is_synced_whole_only_where_that_is_as_sure(monkeypatch, release, mounts, trusted):
    listed = [SimpleNamespace(mountpoint=point, fstype=kind) for point, kind in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(release=release))
    assert file_systems.can_sync_whole("/data/site") is trusted


def test_slow_files_are_written_side_by_side(store, disk, monkeypatch):
    upload(store, "pages", {str(number): "text" for number in range(8)})
    together, opened = threading.Barrier(8, timeout=30), ma.Item.open

    def open_slowly(item):
        together.wait()
        return opened(item)

    monkeypatch.setattr(ma.Item, "open", open_slowly)
    assert run(ma.folder_export("site", "pages", disk.url), store).added == 8


def test_it_still_knows_its_files_after_the_project_has_moved(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    upload(ma.Store(old / "store"), "pages", {"changed": "1", "deleted": "1", "left behind": "1"})
    run(ma.folder_export("site", "pages", old / "site"), ma.Store(old / "store"))
    (old / "site" / "left behind").unlink()
    old.rename(new)
    upload(ma.Store(new / "store"), "pages", {"changed": "2"}, delete=["deleted"])
    assert run(ma.folder_export("site", "pages", new / "site"), ma.Store(new / "store")).failed == 0
    assert {file.name: file.read_text() for file in new.glob("site/[!.]*")} == {"changed": "2", "left behind": "1"}


def test_equal_files_at_another_destination_are_not_its_own(store, disk, tmp_path):
    upload(store, "pages", {"a": "a"})
    run(ma.folder_export("site", "pages", tmp_path / "first"), store)
    disk.write({"a": "a"})
    upload(store, "pages", delete=["a"])
    run(ma.folder_export("site", "pages", disk.url), store)
    assert disk.read() == {"a": b"a"}


def test_a_folder_that_was_removed_is_filled_again_even_after_a_crash(store, disk, monkeypatch):
    monkeypatch.setattr(export, "_INCREMENT_FILES", 1)
    site = ma.folder_export("site", "pages", disk.url)
    upload(store, "pages", {"a": "a", "b": "b"})
    run(site, store)
    shutil.rmtree(disk.root)
    with closing(runner.run(site, Request(store.head()))) as increments:
        next(increments)
    assert (ma.build(site)["site"].added, disk.read()) == (1, {"a": b"a", "b": b"b"})
    assert not ma.plan(site).will_run


def test_a_name_too_long_for_the_disk_fails_only_while_its_item_lives(store, disk):
    site, long = ma.folder_export("site", "pages", disk.url), ["x" * 600, "new/" + "x" * 600]
    upload(store, "pages", dict.fromkeys(["a", *long], "a"))
    run(site, store)
    assert ["too long for this disk" in error for error in failures(store, "site").values()] == [True, True]
    upload(store, "pages", delete=long)
    run(site, store)
    assert (failures(store, "site"), ma.plan(site).will_run) == ({}, [])


def test_an_export_cannot_feed_a_source_that_it_reads_by_name(folder):
    with pytest.raises(ma.DefinitionError, match="would take in"):
        ma.to_definitions(ma.folder_source("files", folder), ma.folder_export("site", "files", folder.root / "out"))
