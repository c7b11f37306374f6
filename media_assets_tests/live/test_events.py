"""Real file events say when some may have been lost."""

import os
import shutil
from contextlib import closing
from itertools import islice
from types import SimpleNamespace

import psutil
import pytest

from media_assets.live import events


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


@pytest.mark.parametrize(("where", "is_followed"), [("..", False), ("inner", False), ("../other", True)])
def test_a_network_mount_is_not_relied_on(folder, until, monkeypatch, where, is_followed):
    mount = SimpleNamespace(mountpoint=os.path.realpath(folder.root / where), fstype="nfs4")
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [mount])
    assert bool(until(lambda each: each.has_gap).roots) == is_followed
