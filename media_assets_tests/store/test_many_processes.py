"""Writers, readers and a collector that gives no grace, all at once."""

import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import pytest

import media_assets as ma
from media_assets_tests.support import contents, upload, wait_until


def write(url, writer, commits):
    """What each acknowledged commit left. A refused one is tried again."""
    store, acknowledged, refused = ma.Store(url), {}, 0
    wait_until(Path("collecting").exists)
    for number in range(commits):
        if number == commits - 1:  # or quick writers would be done before anything was collected
            wait_until(Path("collected").exists)
        path = f"{writer}/{number}"
        # The second item's bytes keep dying and coming back, in all writers.
        files = {path: path, f"{writer}/latest": f"shared {number % 3}"}
        while True:
            try:
                upload(store, f"set{writer % 2}", files, delete=[f"{writer}/latest"])
                break
            except ma.ConflictError:
                refused += 1
        acknowledged |= files
    return acknowledged, refused


def read(url):
    reads = 0
    while not os.path.exists("done"):
        for name in ("set0", "set1"):
            opened = None
            try:
                opened = ma.Store(url).media_set(name)
                for path in opened.dataframe()["path"].tail(5):
                    assert opened.get_media_item_by_path(path).read().startswith((path.encode(), b"shared"))
                reads += 1
            except (ma.ConflictError, ma.TransientError):  # allowed only if that version is no longer kept
                assert opened is None or opened.version not in kept_versions(url, name)
    return reads


def kept_versions(url, name):
    while True:
        with suppress(ma.ConflictError):
            return ma.Store(url).media_set(name).history()["version"]


def collect(url):
    Path("collecting").touch()
    collections = 0
    while not os.path.exists("done"):
        with suppress(ma.ConflictError):
            if ma.Store(url).gc(keep_days=0, grace_hours=0).objects_removed:
                collections += 1
                Path("collected").touch()
    return collections


def spellings(url):
    if "://" in url:
        return [url, f"{url}/", url.replace("/store", "//store")]
    os.symlink(url, "link")
    return [url, f"file://{url}/", "store", "./store/../store", "link"]


@pytest.mark.parametrize(
    ("any_store", "writers", "commits", "others"),
    [
        ("local", 3, 4, 1),
        ("s3", 2, 2, 1),
        *(pytest.param(place, 16, 10, 2, marks=pytest.mark.long) for place in ("local", "s3")),
    ],
    indirect=["any_store"],
)
def test_every_acknowledged_commit_stays_and_every_kept_version_reads(any_store, writers, commits, others):
    for name in ("set0", "set1"):
        upload(any_store, name, {"first": "first"})
    urls = spellings(any_store.url)
    with ProcessPoolExecutor(writers + 2 * others, get_context("spawn")) as pool:
        collectors = [pool.submit(collect, urls[-1 - number]) for number in range(others)]
        readers = [pool.submit(read, urls[1 + number]) for number in range(others)]
        try:
            writing = [pool.submit(write, urls[writer % len(urls)], writer, commits) for writer in range(writers)]
            written, refused = zip(*(future.result() for future in writing), strict=True)
        finally:
            Path("done").touch()
        reads, collections = (sum(future.result() for future in futures) for futures in (readers, collectors))
    print(f"{collections} collections, {reads} reads, {sum(refused)} commits refused")
    assert collections
    for half in (0, 1):
        expected = {path: text for files in written[half::2] for path, text in files.items()}
        assert contents(ma.Store(), f"set{half}") == expected | {"first": "first"}
        assert ma.Store().media_set(f"set{half}").version == 1 + commits * len(written[half::2])
    assert any_store.verify().problems == []
