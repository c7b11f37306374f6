"""Exports of so many small files that worker processes write them."""

import os
import signal
import sys

import pytest

import media_assets as ma
from media_assets.exports.folder import destinations, drafts, file_systems
from media_assets.store.blobs.reader import BlobReader
from media_assets_tests.sources.places import LocalPlace
from media_assets_tests.sources.running import counts, failures, run
from media_assets_tests.support import upload

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux syncs a whole file system")
MANY = {f"{number % 7}/deep/{number} é": f"text {number}" for number in range(200)} | {"top": "", "large": "l" * 70_000}


@pytest.fixture
def disk(tmp_path, monkeypatch):
    monkeypatch.setattr(destinations, "_WORTH_WORKERS_FILES", 100)
    monkeypatch.setattr(destinations, "available_cores", lambda: 2)
    monkeypatch.setattr(file_systems, "can_sync_whole", lambda folder: True)
    return LocalPlace(tmp_path / "site")


@pytest.fixture
def site(disk):
    return ma.folder_export("site", "pages", disk.url)


@pytest.fixture
def read_here(monkeypatch):
    paths, read = [], BlobReader.read
    monkeypatch.setattr(BlobReader, "read", lambda self, blob, path: paths.append(path) or read(self, blob, path))
    return paths


def encoded(files):
    return {path: text.encode() for path, text in files.items()}


def test_they_write_and_replace_the_small_files(store, disk, site, read_here):
    upload(store, "pages", MANY)
    assert (counts(run(site, store)), disk.read()) == ((202, 0, 0), encoded(MANY))
    upload(store, "pages", changed := {path: f"{text}!" for path, text in MANY.items()})
    assert (counts(run(site, store)), disk.read()) == ((0, 202, 0), encoded(changed))
    assert read_here == ["large", "large"]


def test_a_first_export_does_not_look_for_each_file(store, disk, site, monkeypatch):
    looked, sha256 = [], destinations.LocalDestination.sha256
    monkeypatch.setattr(destinations.LocalDestination, "sha256", lambda *at: looked.append(at[1]) or sha256(*at))
    upload(store, "pages", MANY)
    assert (run(site, store).added, looked) == (202, [])


@pytest.mark.parametrize("works", [True, False])
def test_no_file_has_its_name_before_the_disk_has_its_bytes(store, disk, site, monkeypatch, read_here, works):
    seen = []

    def sync_whole(descriptor):
        seen.append((len(list(disk.root.rglob("*.part"))), len(list(disk.root.rglob("*é")))))
        return works or len(seen) > 1

    monkeypatch.setattr(file_systems, "sync_whole", sync_whole)
    upload(store, "pages", MANY)
    assert (run(site, store).failed, disk.read()) == (0, encoded(MANY))
    assert seen == [(201, 0)] * (1 if works else 2)
    assert len(read_here) == (1 if works else 202)  # what a failed sync may have lost is written again


def test_they_overwrite_nothing_and_follow_no_link_that_has_come_meanwhile(store, disk, site, tmp_path):
    outside = LocalPlace(tmp_path / "outside")
    outside.write({"file": "theirs"})
    upload(store, "pages", MANY | {"linked/a": "a", "clash": "a", "clash/b": "b"})

    def commit(transaction):
        transaction.commit()
        if store.head().progress("site") and not (disk.root / "top").exists():  # it has found the paths free
            disk.write({"top": "theirs"})
            (disk.root / "linked").symlink_to(outside.root)

    run(site, store, commit=commit)
    assert set(failures(store, "site")) == {"top", "linked/a", "clash"}
    assert (disk.read(), outside.read()) == (encoded(MANY | {"top": "theirs", "clash/b": "b"}), {"file": b"theirs"})


class KilledOnce(drafts.SmallFiles):
    def run(self, task):
        worked = super().run(task)
        if task == ("3/deep/101 é", True) and worked:
            os.kill(os.getpid(), signal.SIGKILL)
        return worked


def test_a_worker_that_is_killed_while_it_names_files_fails_none(store, disk, site, monkeypatch):
    monkeypatch.setattr(destinations, "SmallFiles", KilledOnce)
    upload(store, "pages", MANY)
    assert (counts(built := run(site, store)), built.failed, disk.read()) == ((202, 0, 0), 0, encoded(MANY))


def test_damaged_bytes_are_not_exported(store, disk, site, tmp_path):
    upload(store, "pages", MANY)
    (pack,) = (file for file in tmp_path.rglob("packs/**/*") if file.is_file())
    pack.write_bytes(pack.read_bytes().replace(b"text 199", b"TEXT 199"))
    run(site, store)
    assert list(failures(store, "site")) == ["3/deep/199 é"]
    assert disk.read() == encoded({path: text for path, text in MANY.items() if text != "text 199"})
