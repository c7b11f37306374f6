"""What only a disk can do to a source."""

import errno
import itertools
import os
import shutil
import sys
import time

import pytest

import media_assets as ma
from media_assets.sources.fetch import local_files, reading
from media_assets.sources.fetch.local_files import ReadFiles
from media_assets.sources.folder.local import LocalFolder
from media_assets_tests.sources.running import counts, failures, run
from media_assets_tests.support import contents


@pytest.fixture
def source(folder):
    return ma.folder_source("files", folder, settle=0)


@pytest.fixture
def after_each_scan(monkeypatch):
    actions, scan = [], LocalFolder.scan

    def scan_and_act(*arguments, **options):
        found = scan(*arguments, **options)
        for action in actions:
            action()
        return found

    monkeypatch.setattr(LocalFolder, "scan", scan_and_act)
    return actions


def test_a_rewrite_is_noticed_although_size_and_mtime_are_kept(store, folder, source):
    for text in "abcdefgh":
        folder.write({"a": text})
        os.utime(folder.root / "a", (1000, 1000))
        run(source, store)
        assert contents(store, "files") == {"a": text}


def test_a_file_from_the_future_is_taken_at_once(store, folder):
    folder.write({"a": "a"})
    os.utime(folder.root / "a", (time.time() + 86_400,) * 2)
    assert ma.build(ma.folder_source("files", folder))["files"].added == 1


@pytest.mark.parametrize("size", [1, 2 << 20])
def test_a_file_that_is_still_changing_is_reported_and_left(store, folder, source, after_each_scan, size):
    folder.write({"growing": "x" * size, "done": "done"})
    after_each_scan.append(lambda: folder.write({"growing": "x" * (size + 1)}))
    run(source, store)
    assert contents(store, "files") == {"done": "done"}
    assert "still changing" in failures(store, "files")["growing"]

    after_each_scan.clear()
    assert ma.build(source)["files"].added == 1
    assert not failures(store, "files")


def test_the_report_on_a_file_goes_when_the_file_does(store, folder, source, after_each_scan):
    folder.write({"fleeting": "x", "done": "done"})
    after_each_scan.append(lambda: folder.delete("fleeting"))
    run(source, store)
    after_each_scan.clear()
    assert list(failures(store, "files")) == ["fleeting"]
    ma.build(source)
    assert not failures(store, "files")


def test_a_build_scans_once_and_never_from_an_earlier_plan(store, folder, source, after_each_scan):
    scans = []
    after_each_scan.append(lambda: scans.append(1))
    ma.plan(source)
    folder.write({"a": "a"})
    assert ma.build(source)["files"].added == 1
    assert len(scans) == 2


def test_what_cannot_be_read_is_reported_and_not_deleted(store, folder, source, permissions_apply):
    files = {"locked/a": "a", "locked/deep/b": "b", "listed/c": "c", "locked.txt": "d", "secret": "e"}
    folder.write(files)
    run(source, store)
    folder.delete("locked.txt")
    for path, mode in (("locked", 0), ("listed", 0o400), ("secret", 0)):
        (folder.root / path).chmod(mode)

    assert counts(ma.build(source)["files"]) == (0, 0, 1)
    assert set(failures(store, "files")) == {"locked/", "listed/c", "secret"}
    assert all("Permission denied" in error for error in failures(store, "files").values())
    assert not ma.plan(source).will_run

    for path in ("locked", "listed", "secret"):
        (folder.root / path).chmod(0o700)
    assert counts(ma.build(source)["files"]) == (0, 0, 0)
    assert not failures(store, "files")


def test_an_unreadable_or_vanished_folder_is_an_error_and_no_deletion(store, folder, source, permissions_apply):
    folder.write({"a": "a"})
    run(source, store)
    folder.root.chmod(0)
    with pytest.raises(ma.SourceError, match="Permission denied"):
        run(source, store, confirm_delete=True)
    folder.root.chmod(0o700)
    shutil.rmtree(folder.root)
    with pytest.raises(ma.MediaAssetsError, match="No such file"):
        ma.build(source, confirm_delete=["files"])
    assert contents(store, "files") == {"a": "a"}


def test_a_linked_file_goes_with_its_target_but_not_with_its_disk(store, folder, source, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    for name in "abc":
        (disk / name).write_text(name)
        (folder.root / name).symlink_to(disk / name)
    folder.write({"own": "own"})
    run(source, store)
    (disk / "c").unlink()
    assert run(source, store).removed == 1
    disk.rename(tmp_path / "unmounted")
    assert (ma.build(source)["files"].removed, sorted(failures(store, "files"))) == (0, ["a", "b"])
    assert not ma.plan(source).will_run


def test_a_link_to_a_disk_that_went_away_is_no_deletion(store, folder, source, tmp_path):
    (tmp_path / "disk").mkdir()
    (folder.root / "linked").symlink_to(tmp_path / "disk")
    folder.write({"linked/a": "a", "b": "b"})
    run(source, store)
    (tmp_path / "disk").rename(tmp_path / "unmounted")
    assert ma.build(source)["files"].removed == 0
    assert list(failures(store, "files")) == ["linked"]
    folder.delete("linked")
    assert ma.build(source)["files"].removed == 1


def test_only_regular_files_count_and_loops_end(store, folder, source):
    folder.write({"sub/a": "a"})
    os.mkfifo(folder.root / "pipe")
    for link, target in {"sub/up": "..", "self": "self", "dangling": "nowhere", "alias": "sub/a"}.items():
        (folder.root / link).symlink_to(target)
    run(source, store)
    assert (contents(store, "files"), failures(store, "files")) == ({"sub/a": "a", "alias": "a"}, {})


def test_a_name_that_is_not_unicode_is_reported(store, folder, source):
    folder.write({os.fsdecode(b"caf\xe9"): "a", "b": "b"})
    assert run(source, store).added == 1
    assert "Rename it" in failures(store, "files")["caf\\xe9"]


def test_a_variable_confirms_a_deletion_for_the_set_that_it_names(store, folder, source, monkeypatch):
    folder.write({"a": "a"})
    run(source, store)
    folder.delete("a")
    monkeypatch.setenv("MEDIA_ASSETS_CONFIRM_DELETE", "other")
    with pytest.raises(ma.SourceError):
        run(source, store)
    monkeypatch.setenv("MEDIA_ASSETS_CONFIRM_DELETE", "other,files")
    assert run(source, store).removed == 1


def test_workers_give_the_same_set_over_several_increments(store, folder, source, monkeypatch):
    monkeypatch.setattr(reading, "_WORTH_WORKERS_FILES", 1)
    monkeypatch.setattr(reading.LocalReader, "increment_files", 30)
    files = {f"{number:03}": str(number % 70) for number in range(100)}
    folder.write(files)
    assert run(source, store).increments == 4
    assert contents(store, "files") == files


def test_a_file_that_could_not_be_read_for_a_moment_is_taken_by_the_next_build(store, folder, source, monkeypatch):
    def failing(*arguments):
        raise OSError(errno.EIO, "Input/output error")

    folder.write({"a": "a"})
    with monkeypatch.context() as patch:
        patch.setattr(ReadFiles, "_small", failing)
        assert run(source, store).failed == 1
    ma.build(source)
    assert (contents(store, "files"), failures(store, "files")) == ({"a": "a"}, {})


def test_include_may_name_a_folder_through_a_link(store, folder):
    folder.write({"2024/trip/a.txt": "a", "2024/trip/more/b.txt": "b", "2024/other.txt": "c"})
    (folder.root / "best").symlink_to("2024/trip")
    (folder.root / "2024/trip/top").symlink_to("../..")
    ma.build(ma.folder_source("files", folder, include="best", settle=0))
    assert store.media_set("files").dataframe()["path"].to_list() == ["best/a.txt", "best/more/b.txt"]


def test_files_that_are_asked_for_ahead_are_read_like_any_other(store, folder, monkeypatch):
    files = {f"{number:03}.txt": str(number) for number in range(150)}
    folder.write(files)
    blocks = itertools.count()

    def from_the_disk():
        (folder.root / "010.txt").unlink(missing_ok=True)  # after the scan
        return next(blocks)

    monkeypatch.setattr(local_files, "_blocks_read", from_the_disk)
    source = ma.folder_source("files", folder, settle=0)
    run(source, store)
    assert contents(store, "files") == {path: text for path, text in files.items() if path != "010.txt"}


@pytest.mark.skipif(sys.platform != "linux", reason="the hint is Linux's")
@pytest.mark.parametrize(("limit", "dropped"), [(1 << 20, {"packs", "blobs"}), (4 << 20, set())])
def test_only_a_large_copy_is_dropped_from_the_page_cache(store, folder, monkeypatch, limit, dropped):
    files = {"small": "text", "large": "x" * (2 << 20)}
    folder.write(files)
    folders = set()

    def advise(descriptor, start, length, advice):
        if advice == os.POSIX_FADV_DONTNEED:
            folders.add(os.readlink(f"/proc/self/fd/{descriptor}").split("/")[-3])

    monkeypatch.setattr(local_files, "_CACHED_COPY_BYTES", limit)
    monkeypatch.setattr(os, "posix_fadvise", advise)
    run(ma.folder_source("files", folder, settle=0), store)
    assert (folders, contents(store, "files")) == (dropped, files)


def on_a_mount(count):
    return {f"nas/trip/{number}": f"mounted {number}" for number in range(count)}


@pytest.mark.parametrize("others", [2, 20])
def test_the_items_of_a_dropped_mount_stay_and_the_rest_goes_on(store, folder, source, tmp_path, others):
    site = ma.folder_export("site", source, tmp_path / "site")
    folder.write(on_a_mount(20) | {f"nas{number}": f"mounted {number}" for number in range(others)})
    ma.build(site)
    (folder.root / "nas").rename(tmp_path / "away")
    folder.write({"nas/.DS_Store": "", "new": "new"})
    folder.delete("nas0")
    assert counts(ma.build(site)["files"]) == (1, 0, 1)
    assert "--confirm-delete" in failures(store, "files")["nas/"]
    assert len(os.listdir(tmp_path / "site/nas/trip")) == 20
    assert next(iter(ma.plan(source))).pending.held

    (tmp_path / "away/trip").rename(folder.root / "nas/trip")
    assert (counts(run(source, store)), failures(store, "files")) == ((0, 0, 0), {})
    shutil.rmtree(folder.root / "nas/trip")
    assert run(source, store, force=True).removed == 0
    assert ma.build(site, confirm_delete=["files"])["site"].removed == 20
    assert (failures(store, "files"), ma.plan(site).will_run) == ({}, [])


@pytest.mark.parametrize("event", ["a small folder", "the folder went too", "moved"])
def test_what_is_no_dropped_mount_needs_no_confirmation(store, folder, source, event):
    files = on_a_mount(19 if event == "a small folder" else 20)
    folder.write(files | {str(number): str(number) for number in range(20)})
    run(source, store)
    for path in files:
        folder.move(path, f"moved/{path}") if event == "moved" else folder.delete(path)
    if event == "the folder went too":
        shutil.rmtree(folder.root / "nas")
    assert (run(source, store).removed, failures(store, "files")) == (len(files), {})


@pytest.mark.parametrize("target", ["out", "out/main", "out/main/sub", "out/main/sub/a", "store/packs"])
def test_no_link_leads_a_source_to_what_was_made_of_it(store, folder, source, tmp_path, target):
    site = ma.folder_export("site", source, tmp_path / "out/{branch}")
    folder.write({"sub/a": "a"})
    (folder.root / "link").symlink_to(tmp_path / target)
    for each in (store, store, ma.Store(tmp_path / "rebuilt") if "out" in target else store):
        run(source, each)
        run(site, each)
        assert contents(each, "files") == {"sub/a": "a"}


def test_a_gallery_and_a_separate_export_inside_the_folder_are_left_out(store, folder, source):
    folder.write({"a": "a"})
    run(source, store)
    ma.gallery(store.media_set("files"), folder.root / "look")
    run(ma.folder_export("site", "files", folder.root / "out"), store)
    assert (run(source, store).processed, contents(store, "files")) == (0, {"a": "a"})
