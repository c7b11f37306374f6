"""A watched folder's outputs follow it, whatever becomes of the events."""

import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import media_assets as ma
from media_assets.live import scans
from media_assets.sources.folder.local import LocalFolder
from media_assets_tests.sources.running import run
from media_assets_tests.support import contents, upload, wait_until


@pytest.fixture
def watched(folder, calls, watch):
    source = ma.folder_source("files", folder, exclude="public", settle=0, scan_every=1000)

    @ma.map_media(source, workers=1, setup=os.getpid)
    def upper(item, worker):
        calls.note([item.read().decode(), worker])
        return item.read().upper()

    return watch([upper, ma.folder_export("site", upper, folder.root / "public")])


def test_only_the_named_paths_are_looked_at_by_workers_that_stay(store, folder, calls, watched):
    folder.write({"a": "a"})
    watched()
    folder.write({"b": "b", "new/deep/c": "c", "unnoticed": "d", ".hidden": "e"})
    assert watched("b", "new", ".hidden", "public/a") == []
    assert contents(store, "upper") == {"a": "A", "b": "B", "new/deep/c": "C"}
    assert (folder.root / "public/new/deep/c").read_text() == "C"
    assert len({worker for _, worker in calls.take()}) == 1
    folder.delete("b")
    watched("b")
    assert contents(store, "upper") == {"a": "A", "new/deep/c": "C", "unnoticed": "D"}


def test_deletions_wait_for_a_pause(store, folder, watched, monkeypatch):
    folder.write({"a": "a", "b": "b"})
    watched()
    monkeypatch.setattr(scans, "QUIET_S", 1000)
    folder.move("a", "c")
    watched("a", "c")
    assert set(contents(store, "upper")) == {"a", "b", "c"}


def test_a_folder_that_is_emptied_bit_by_bit_meets_the_guard(store, folder, watched):
    folder.write({str(n): str(n) for n in range(30)})
    watched()
    for start, left in (0, 22), (8, 22), (16, 22):
        folder.delete(*(paths := [str(n) for n in range(start, start + 8)]))
        troubles = watched(*paths)
        assert (len(store.media_set("upper")), bool(troubles)) == (left, start > 0)
    assert "--confirm-delete" in troubles[0]


def test_a_confirmed_loss_does_not_count_against_the_next_deletion(store, folder, watched):
    folder.write({str(n): str(n) for n in range(30)})
    watched()
    folder.delete(*map(str, range(20)))
    run(ma.folder_source("files", folder, settle=0), store, confirm_delete=True)
    folder.delete("20")
    assert (watched("20"), len(store.media_set("upper"))) == ([], 9)


def test_files_that_are_moved_out_of_a_folder_are_not_taken_for_a_dropped_mount(store, folder, watched):
    folder.write({f"{place}/{n}": f"{place} {n}" for place in ("old", "mount") for n in range(20)})
    watched()
    for n in range(20):
        folder.move(f"old/{n}", f"new/{n}")
        folder.delete(f"mount/{n}")
    watched("new", "old/0")
    assert {path.partition("/")[0] for path in contents(store, "upper")} == {"new", "mount"}


def test_an_event_costs_no_scan_unless_a_known_file_has_gone(store, folder, watched):
    folder.write({"a": "a", "old/b": "b"})
    watched()
    folder.write({"a": "saved", "new/c": "c", "unnoticed": "d"})
    watched("a", "a.tmp", "new")
    assert contents(store, "upper") == {"a": "SAVED", "old/b": "B", "new/c": "C"}
    shutil.rmtree(folder.root / "old")
    watched("old")
    assert set(contents(store, "upper")) == {"a", "new/c", "unnoticed"}


def test_events_do_not_wait_for_a_scan_which_then_undoes_none_of_them(store, folder, calls, watched, monkeypatch):
    def slow_scan(*arguments, scan=LocalFolder.scan, **options):
        found = scan(*arguments, **options)
        listed.set()
        assert go_on.wait(60)
        return found

    folder.write({"back": "back", "gone": "gone", "twice": "one"})
    watched()
    folder.delete("back", "gone")
    folder.write({"twice": "two", "unnoticed": "unnoticed"})
    listed, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr(LocalFolder, "scan", slow_scan)
    watched(has_gap=True, waits=False)
    assert listed.wait(60)
    folder.write({"back": "again", "twice": "three", "new": "new"})
    watched("back", "twice", "new", waits=False)
    assert contents(store, "upper")["new"] == "NEW"
    go_on.set()
    watched()
    assert contents(store, "upper") == {"back": "AGAIN", "twice": "THREE", "new": "NEW", "unnoticed": "UNNOTICED"}
    assert store.media_set("files").failures().is_empty()


def test_an_upload_is_followed_without_a_scan(store, folder, watch):
    folder.write({"a": "a"})
    watched = watch([ma.folder_source("files", folder, settle=0), ma.folder_export("site", "inbox", "public")])
    watched()
    upload(store, "inbox", {"b": "b"})
    watched()
    assert Path("public/b").exists()


def test_another_files_failure_stays_listed(store, folder, watched):
    folder.write({"a": "a"})
    os.close(os.open(os.fsencode(folder.root) + b"/\xff", os.O_CREAT))
    watched()
    folder.write({"b": "b"})
    watched("b")
    assert (len(store.media_set("files")), len(store.media_set("files").failures())) == (2, 1)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in range(1, 20))])
def test_at_rest_it_equals_the_folder_though_events_are_lost(store, folder, calls, watched, seed):
    draw, root = random.Random(seed), folder.root
    folder.write({f"kept/{n}": f"kept {n}" for n in range(5)})
    watched()
    for _ in range(10):
        one, other = draw.sample("abc", 2)
        paths = [f"{one}/{name}" for name in draw.sample("xyz", 2)]
        match draw.randrange(4):
            case 0 if (root / one).exists() and not (root / other).exists():
                (root / one).rename(root / other)
                paths = [one, other]
            case 1 if (root / one).exists():
                shutil.rmtree(root / one)
                paths = [one]
            case _:
                folder.write({path: f"text {draw.randrange(6)}" for path in paths})
        assert watched(*(path for path in paths if draw.random() < 0.7)) == []
    watched(has_gap=True)
    files = {str(each.relative_to(root)): each.read_text() for each in root.rglob("[!.]*") if each.is_file()}
    wanted = {path: text.upper() for path, text in files.items() if not path.startswith("public/")}
    exported = {path[7:]: text for path, text in files.items() if path.startswith("public/")}
    assert contents(store, "upper") == wanted == exported
    assert len(made := [text for text, _ in calls.take()]) == len(set(made))


PIPELINE = """
import media_assets as ma

@ma.map_media(ma.folder_source("files", "media", settle=0, scan_every=1000), workers=1)
def changed(item):
    return item.read().METHOD()

site = ma.folder_export("site", changed, "public")
"""


def test_the_command_follows_real_events_and_an_edit_and_stops_cleanly(store, folder):
    def shows(path, text):
        return wait_until(lambda: Path("public", path).exists() and Path("public", path).read_text() == text)

    Path("pipeline.py").write_text(PIPELINE.replace("METHOD", "upper"))
    folder.write({"a": "one"})
    command = [Path(sys.executable).with_name("media-assets"), "watch"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            shows("a", "ONE")
            folder.write({"new/b": "two"})
            shows("new/b", "TWO")
            folder.delete("a")
            wait_until(lambda: not Path("public/a").exists())
            Path("edited.py").write_text(PIPELINE.replace("METHOD", "title"))
            Path("edited.py").replace("pipeline.py")
            shows("new/b", "Two")
        finally:
            process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in err, "changed: 1 added" in out) == (130, False, True)
