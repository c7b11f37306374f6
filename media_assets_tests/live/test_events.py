"""Real file events say when some may have been lost."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import closing
from itertools import islice
from types import SimpleNamespace

import psutil
import pytest

from media_assets.live import events
from media_assets_tests.support import wait_until


@pytest.fixture
def until(folder, monkeypatch):
    """Reads events up to the first that is as wanted."""
    monkeypatch.setattr(events, "_SOON_S", 0)
    with closing(events.changes([str(folder.root)], pytest.fail)) as changes:
        yield lambda is_wanted: next(filter(is_wanted, islice(changes, 300)))


def follows(folder, until):
    folder.write({"new": "new"})
    return until(lambda each: os.path.realpath(folder.root / "new") in each.paths)


@pytest.mark.parametrize("is_seen_missing", [True, False])
def test_a_folder_that_goes_and_comes_back_is_followed_again(folder, until, is_seen_missing):
    assert until(lambda each: each.roots).has_gap
    shutil.rmtree(folder.root)
    if is_seen_missing:
        until(lambda each: not each.roots)
    folder.root.mkdir()
    until(lambda each: each.has_gap)
    assert follows(folder, until)


def test_a_name_that_is_not_unicode_ends_them_only_for_a_moment(folder, until):
    until(lambda each: each.roots)
    os.close(os.open(os.fsencode(folder.root) + b"/\xff", os.O_CREAT))
    until(lambda each: each.has_gap)
    assert follows(folder, until)


def test_a_flood_may_have_overflowed(folder, until):
    until(lambda each: each.roots)
    folder.write(dict.fromkeys(map(str, range(1200)), ""))
    assert until(lambda each: each.has_gap)


STOPPED = """
import itertools, os, signal, sys
from media_assets.live import events

events._STALL_S = 0.4
changes = events.changes([sys.argv[1]], print)
next(changes)
os.kill(os.getpid(), signal.SIGSTOP)
print(any(each.has_gap for each in itertools.islice(changes, 50)))
open(file := os.path.realpath(f"{sys.argv[1]}/unnoticed/file"), "w").close()
print(any(file in each.paths for each in itertools.islice(changes, 50)))
"""


def test_a_folder_that_was_made_while_the_process_stood_still_is_followed(folder):
    with psutil.Popen([sys.executable, "-c", STOPPED, folder.root], stdout=subprocess.PIPE, text=True) as process:
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
        with open(folder.root / "one", "wb", 0) as one, open(folder.root / "two", "wb", 0) as two:
            for _ in range(10_000):  # which fills the kernel's queue
                one.write(b"."), two.write(b".")
        (folder.root / "unnoticed").mkdir()
        time.sleep(0.5)
        process.resume()
        assert process.stdout.read().split() == ["True", "True"]


@pytest.mark.parametrize(("where", "is_followed"), [("..", False), ("inner", False), ("../other", True)])
def test_a_network_mount_is_not_relied_on(folder, until, monkeypatch, where, is_followed):
    mount = SimpleNamespace(mountpoint=os.path.realpath(folder.root / where), fstype="nfs4")
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [mount])
    assert bool(until(lambda each: each.has_gap).roots) == is_followed
