"""Stores and servers that are refused."""

import errno
import json
import shutil

import pytest

import media_assets as ma
from media_assets_tests.store.helpers import objects
from media_assets_tests.support import upload


def test_a_newer_format_is_refused(any_store):
    upload(any_store, "s", {"a": "1"})
    any_store.head().repository.storage.write(
        "log/000000000002.json", json.dumps({"format": 99, "branches": 1}).encode()
    )
    with pytest.raises(ma.StoreError, match=r"format 99.*Upgrade"):
        ma.Store().media_set("s")


def test_a_server_that_ignores_conditional_writes_is_refused(bucket, monkeypatch):
    import s3fs

    call = s3fs.S3FileSystem._call_s3

    async def ignoring(self, *arguments, IfNoneMatch=None, **options):
        return await call(self, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", ignoring)
    store = ma.Store(f"{bucket}/store")
    with pytest.raises(ma.StoreError, match="ignores conditional writes"):
        upload(store, "s", {"a": "1"})
    assert objects(store, "log") == {}


@pytest.mark.parametrize("url", ["ftp://host/store", "s3://", "s3:///prefix", "a\0b"])
def test_a_place_that_cannot_hold_a_store_is_refused(url):
    with pytest.raises(ma.InvalidInputError, match="A store cannot be at"):
        ma.Store(url)


def test_a_file_in_the_way_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ma.StoreError, match="file"):
        upload(ma.Store(tmp_path / "file"), "s", {"a": "1"})


def test_a_file_system_without_hard_links_is_refused(store, monkeypatch):
    def link(source, target):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr("os.link", link)
    with pytest.raises(ma.StoreError, match="no hard links"):
        upload(store, "s", {"a": "1"})


def test_a_store_that_was_removed_while_open_is_not_written_to(store):
    upload(store, "s", {"a": "1"})
    shutil.rmtree(store.url)
    with pytest.raises(ma.StoreError, match="removed while it was open"):
        upload(store, "t", {"b": "2"})
    assert objects(store, "log") == {}
