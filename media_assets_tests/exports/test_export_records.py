"""An export knows its files from the record at its destination, whatever the store remembers."""

import pytest
from msgspec.structs import replace

import media_assets as ma
from media_assets.store.transaction import Transaction
from media_assets_tests.sources.places import RECORD, LocalPlace
from media_assets_tests.sources.running import commits, counts, failures, run
from media_assets_tests.support import upload

FILES = {"changed": "1", "secret/deleted": "2", "kept": "3", "edited": "4"}


@pytest.fixture
def disk(tmp_path):
    return LocalPlace(tmp_path / "site")


@pytest.mark.parametrize("event", ["store rebuilt", "export renamed", "set renamed in a new store", "away and back"])
def test_changes_and_deletions_follow_after(store, place, tmp_path, event):
    upload(store, "pages", FILES | {"equal": "5"})
    place.write({"theirs": "theirs", "equal": "5"})
    run(ma.folder_export("site", "pages", place.url), store)
    place.write({"edited": "theirs"})
    name, source = "web" if event == "export renamed" else "site", "docs" if "set" in event else "pages"
    if "store" in event:
        store = ma.Store(tmp_path / "rebuilt")
    elif event == "away and back":
        run(ma.folder_export("site", "pages", tmp_path / "elsewhere"), store)
    upload(store, source, {"changed": "new", "kept": "3"}, mode="replace")

    site = ma.folder_export(name, source, place.url)
    assert counts(ma.build(site, store=store)[name]) == (0, 1, 1)
    assert place.read() == {"changed": b"new", "kept": b"3", "edited": b"theirs", "theirs": b"theirs", "equal": b"5"}
    assert (len(place.records()), ma.plan(site, store=store).will_run) == (1, [])


def test_the_record_shows_no_name_and_goes_with_the_last_file(store, disk):
    site = ma.folder_export("site", "pages", disk.url)
    upload(store, "pages", FILES)
    run(site, store)
    ((name, data),) = disk.records().items()
    assert not any(word.encode() in name.encode() + data for word in ("secret", "changed", "site", "pages"))
    upload(store, "pages", mode="replace")
    run(site, store)
    assert disk.everything() == {}


def test_a_name_that_comes_back_deletes_what_was_exported_meanwhile(store, disk):
    old, new = (ma.folder_export(name, "pages", disk.url) for name in ("old", "new"))
    upload(store, "pages", {"a": "a"})
    run(old, store)
    upload(store, "pages", {"b": "b"})
    run(new, store)
    upload(store, "pages", delete=["b"])
    ma.build(old)
    assert disk.read() == {"a": b"a"}


def test_another_export_keeps_its_files(store, disk):
    upload(store, "pages", {"a": "a"})
    upload(store, "pictures", {"b": "b"})
    first = ma.folder_export("first", "pages", disk.url)
    run(first, store)
    run(ma.folder_export("unrelated", "pictures", disk.url), store)
    assert disk.read() == {"a": b"a", "b": b"b"}

    upload(store, "pages", {"a": "new"})
    ma.build([first], ma.folder_export("second", "pages", disk.url))
    assert (disk.read()["a"], list(failures(store, "second"))) == (b"a", ["a"])


def test_a_small_store_cannot_empty_what_a_large_one_published(store, disk, tmp_path):
    site, trial = ma.folder_export("site", "pages", disk.url), ma.Store(tmp_path / "trial")
    upload(store, "pages", {str(number): str(number) for number in range(20)})
    run(site, store)
    published = disk.everything()
    upload(trial, "pages", {"0": "trial"})
    for _ in range(2):
        with pytest.raises(ma.MediaAssetsError, match=r"delete 19 of its 20 .*--confirm-delete"):
            ma.build(site, store=trial)
    assert disk.everything() == published

    ma.build(site, store=trial, confirm_delete=["site"])
    assert disk.read() == {"0": b"trial"}
    upload(store, "pages", delete=["19"])
    run(site, store)
    assert disk.read() == {str(number): b"%d" % number for number in range(19)}


@pytest.mark.parametrize("survived", range(3))
def test_a_crash_leaves_no_file_out_of_the_record(store, disk, tmp_path, survived):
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
    upload(rebuilt := ma.Store(tmp_path / "rebuilt"), "pages", {"a": "3"})
    assert (run(site, rebuilt).failed, disk.read()) == (0, {"a": b"3"})


def test_an_export_from_before_there_were_records_writes_one(store, disk):
    site = ma.folder_export("site", "pages", disk.url)
    upload(store, "pages", FILES)
    run(site, store)
    record = disk.records()
    disk.delete(*record)
    progress, transaction = store.head().progress("site"), Transaction(store.head())
    transaction.remember("site", replace(progress, export=replace(progress.export, record=None)))
    transaction.commit()
    assert (counts(ma.build(site)["site"]), disk.records()) == ((0, 0, 0), record)
    before = commits(store)
    assert (ma.build(site), commits(store)) == ({}, before)


def test_a_damaged_record_is_named_and_no_item_can_pose_as_one(store, disk):
    site = ma.folder_export("site", "pages", disk.url)
    upload(store, "pages", {"a": "a", f"{RECORD}x": "x"})
    run(site, store)
    assert "export's record" in failures(store, "site")[f"{RECORD}x"]
    (name,) = disk.records()
    disk.write({name: "damaged"})
    with pytest.raises(ma.BuildError, match=f"{name} .*Delete that file"):
        run(site, store)
    disk.delete(name)
    run(site, store)
    assert list(disk.records()) == [name]


def test_a_folder_that_holds_only_the_record_is_filled_again(store, disk):
    site = ma.folder_export("site", "pages", disk.url)
    upload(store, "pages", {"a": "a"})
    run(site, store)
    disk.delete("a")
    assert (ma.build(site)["site"].added, disk.read()) == (1, {"a": b"a"})
