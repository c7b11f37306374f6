"""Each call to the storage fails in turn. Running again must give what a clean run gives."""

import errno
import itertools
import os
import random
import threading
from contextlib import contextmanager, suppress

import pytest

import media_assets as ma
from media_assets_tests.store.helpers import MIB, holds, objects, run, stored_bytes
from media_assets_tests.store.pipeline import assert_doubled, double
from media_assets_tests.support import upload

CALLS = (
    "_touch",
    "_list",
    "_read",
    "_write",
    "_create",
    "_delete",
    "_empty",
    "_open_new",
    "_finish",
    "_drop_unfinished",
)
FAULTS = ("before", "after", "full disk", "outage")
FILES = {"kept": "kept", "new": "new", "large": "x" * (MIB // 2)}


@contextmanager
def failing(store, fault=None, at=None):
    """Yields the calls made. A full disk cuts one write short and refuses the later ones; an outage refuses all."""
    kind, made, lock = type(store.head().repository.storage), [], threading.Lock()

    def wrapped(name, call):
        def attempt(storage, *arguments):
            with lock:
                made.append(name)
                number = len(made) - 1
            if at is None or number < at or (number > at and fault in ("before", "after")):
                return call(storage, *arguments)
            if fault == "full disk":
                if name not in ("_write", "_create", "_finish"):
                    return call(storage, *arguments)
                if name == "_write" and "://" not in store.url:
                    with originals["_open_new"](storage, arguments[0]) as file:
                        file.write(arguments[1][: len(arguments[1]) // 2])
                raise OSError(errno.ENOSPC, "No space left on device")
            if number == at and fault != "before":
                with suppress(FileNotFoundError):
                    call(storage, *arguments)
            raise OSError(errno.EIO, "Input/output error")

        return attempt

    originals = {name: getattr(kind, name) for name in CALLS}
    with pytest.MonkeyPatch.context() as patch:
        for name, call in originals.items():
            patch.setattr(kind, name, wrapped(name, call))
        patch.setattr("time.sleep", lambda seconds: None)
        yield made


def commit(url):
    """Two outputs and a read position, whose listings and index merge with the ones before."""
    run(double, url=url)


def collect(url):
    """Drops versions, repacks and compacts the index."""
    ma.Store(url).gc(keep_days=0, grace_hours=0)


def purge(url):
    with suppress(ma.NotFoundError):  # the failed attempt had got far enough
        ma.Store(url).purge("originals", "private")
    collect(url)


def copier(store):
    """Makes copies of the store as it is now."""
    held = {location: store.head().repository.storage.read(location) for location in objects(store)}

    def copy(name):
        made = ma.Store(f"{store.url}-{name}")
        write = made.head().repository.storage.write
        for location, data in held.items():
            write(location, data)
        return made

    return copy


def compacted(before, after):
    """Which of the listings and indexes had a segment merged into a new one."""

    def segments(store):
        head = ma.Store(store.url).head()
        return {name: head.manifest(name).ledger.segments for name in head.readable()} | head.state.indexes

    now = segments(after)
    return {name for name, old in segments(before).items() if set(old) - set(now[name])}


@pytest.mark.parametrize(
    ("any_store", "action", "every"),
    [
        *(("local", action, False) for action in (commit, collect, purge)),
        ("s3", collect, False),
        *(
            pytest.param(place, action, True, marks=pytest.mark.long)
            for place in ("local", "s3")
            for action in (commit, collect, purge)
        ),
    ],
    indirect=["any_store"],
)
def test_a_failure_at_any_call_is_mended_by_running_again(any_store, action, every):
    upload(any_store, "originals", {"kept": "kept", "private": "private"})
    run(double)
    upload(any_store, "originals", {"new": "new", "large": FILES["large"]}, delete=["private"])
    if action is not commit:
        run(double)

    def finish(store):
        action(store.url)
        run(double, url=store.url)
        assert_doubled(ma.Store(store.url), FILES)
        collect(store.url)
        assert not holds(store, b"private", *(() if action is purge else ("packs",)))
        return stored_bytes(store)

    copy = copier(any_store)
    counted = copy("clean")
    with failing(counted) as calls:
        action(counted.url)
    assert compacted(any_store, counted) >= ({"doubled", "delivered", "blobs"} if action is commit else {"blobs"})
    clean, cases = finish(counted), list(itertools.product(FAULTS, range(len(calls))))
    if not every:
        writes = [(fault, at) for fault, at in cases if calls[at] in ("_write", "_create", "_delete")]
        cases = random.Random(0).sample(writes, 1 if "://" in any_store.url else 5)
    elif most := os.environ.get("FAILURE_CASES"):
        cases = random.Random(0).sample(cases, min(int(most), len(cases)))
    stopped = 0
    for number, (fault, at) in enumerate(cases):
        print(f"case {number + 1} of {len(cases)}: {fault} at call {at}, {calls[at]}")
        store = copy(number)
        with failing(store, fault, at):
            try:
                action(store.url)
            except ma.MediaAssetsError:
                stopped += 1
        assert ma.Store(store.url).verify().problems == []
        copies, log = store.media_set("doubled"), store.table("delivered")
        assert copies.version == log.version or action is purge
        assert finish(store) == clean
    assert stopped or len(cases) == 1
