"""Versions and branches."""

import pytest

import media_assets as ma
from media_assets_tests.store.helpers import objects
from media_assets_tests.support import contents, upload


def test_any_version_can_be_listed_read_compared_and_restored(any_store):
    upload(any_store, "s", {"a": "1", "b": "1", "same": "1"})
    upload(any_store, "s", {"a": "2", "c": "1"}, delete=["b"])
    upload(any_store, "s")
    photos = any_store.media_set("s")
    counts = ("version", "mode", "added", "changed", "removed", "total")
    assert photos.history().select(counts).rows() == [(1, "modify", 3, 0, 0, 3), (2, "modify", 1, 1, 1, 3)]
    assert photos.at(1).get_media_item_by_path("b").read() == b"1"
    assert photos.diff(1).rows() == [("a", "changed"), ("b", "removed"), ("c", "added")]
    with pytest.raises(ma.NotFoundError, match="no version 9"):
        photos.at(9)
    photos.restore(1)
    assert (photos.version, contents(any_store, "s")) == (3, {"a": "1", "b": "1", "same": "1"})
    assert photos.diff(1).is_empty()


def test_a_branch_reads_main_until_it_writes_and_never_moves_main(any_store):
    upload(any_store, "s", {"a": "1"})
    trial = any_store.on_branch("trial")
    upload(any_store, "s", {"b": "1"})
    assert contents(trial, "s") == {"a": "1", "b": "1"}
    upload(trial, "s", {"c": "1"}, delete=["a"])
    upload(any_store, "s", {"d": "1"})
    assert contents(trial, "s") == {"b": "1", "c": "1"}
    assert contents(any_store, "s") == {"a": "1", "b": "1", "d": "1"}
    assert any_store.branches() == ["main", "trial"]
    any_store.delete_branch("trial")
    assert contents(trial, "s") == contents(any_store, "s")


def test_a_fork_copies_no_bytes_and_never_falls_back(any_store):
    upload(any_store, "s", {"a": "1"})
    before = objects(any_store, "packs", "segments")
    fork = any_store.fork("fork")
    assert objects(any_store, "packs", "segments") == before
    upload(any_store, "s", {"b": "1"})
    upload(any_store, "later", {"b": "1"})
    assert (contents(fork, "s"), list(fork.sets())) == ({"a": "1"}, ["s"])
    with pytest.raises(ma.InvalidInputError, match="already exists"):
        any_store.fork("fork")
    with pytest.raises(ma.InvalidInputError, match="cannot be deleted"):
        any_store.delete_branch("main")
