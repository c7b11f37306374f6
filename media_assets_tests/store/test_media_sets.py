import hashlib
import io
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest

import media_assets as ma
from media_assets.store.blobs.writer import BlobWriter
from media_assets.store.media import items
from media_assets.store.transaction import Transaction
from media_assets_tests.store.helpers import MIB, noise, objects, put, run, stored_bytes
from media_assets_tests.support import contents, upload, wait_until

PNG = b"\x89PNG\r\n\x1a\n" + bytes(32)


def test_an_item_keeps_its_bytes_type_and_metadata(any_store):
    properties = {"n": 7, "when": date(2020, 1, 2), "at": datetime(2020, 1, 2, tzinfo=UTC), "tags": ["a"]}
    with any_store.media_set("/examples/media-set_1").write() as out:
        rid = out.put_media_item(PNG, "wrong.txt", metadata=properties)
        out.put_media_item(b"a,b\n", "rows.csv")
        out.put_media_item(b"", "empty")
    photos = ma.Store().media_set("examples/media-set_1")
    item = photos.get_media_item(rid)
    assert (item.path, item.read(), item.size, item.metadata) == ("wrong.txt", PNG, 40, properties)
    assert item.sha256 == hashlib.sha256(PNG).hexdigest()
    assert photos.dataframe()["mime"].to_list() == ["text/plain", "text/csv", "image/png"]
    assert photos.get_media_item_by_path("empty").read() == b""


def test_reading_creates_nothing_and_names_what_is_missing(any_store):
    assert not any_store.media_set("photos").exists()
    assert objects(any_store) == {}
    upload(any_store, "photos", {"a": "1"})
    with pytest.raises(ma.NotFoundError, match="Did you mean 'photos'"):
        any_store.media_set("fotos").dataframe()
    with pytest.raises(ma.NotFoundError, match="no item at 'b'"):
        any_store.media_set("photos").get_media_item_by_path("b")
    with pytest.raises(ma.InvalidInputError, match="is a media set"):
        any_store.table("photos")


def test_modify_adds_replace_leaves_its_own_and_a_reader_keeps_its_view(any_store):
    upload(any_store, "s", {"a": "1"})
    before = ma.Store().media_set("s")
    upload(any_store, "s", {"b": "2"})
    assert contents(any_store, "s") == {"a": "1", "b": "2"}
    upload(any_store, "s", {"c": "3"}, mode="replace")
    assert contents(any_store, "s") == {"c": "3"}
    assert before.dataframe()["path"].to_list() == ["a"]
    assert before.refresh().dataframe()["path"].to_list() == ["c"]


def test_a_write_that_raises_commits_nothing(any_store):
    upload(any_store, "s", {"a": "1"})
    with pytest.raises(KeyError), any_store.media_set("s").write() as out:
        out.put_media_item(b"2", "b")
        assert out.get_media_item_by_path("b").read() == b"2"
        assert contents(any_store, "s") == {"a": "1"}
        raise KeyError
    assert contents(any_store, "s") == {"a": "1"}
    with pytest.raises(ma.InvalidInputError, match="has ended"):
        out.put_media_item(b"3", "c")


def test_a_new_item_shadows_the_old_and_deleting_removes_both(any_store):
    upload(any_store, "s", {"a": "1", "b": "1"})
    upload(any_store, "s", {"a": "2"})
    assert contents(any_store, "s") == {"a": "2", "b": "1"}
    assert any_store.media_set("s").dataframe(deduplicate_by_path=False)["path"].to_list() == ["a", "a", "b"]
    upload(any_store, "s", delete=["a", "never there"])
    assert any_store.media_set("s").dataframe(deduplicate_by_path=False)["path"].to_list() == ["b"]
    assert len(any_store.media_set("s")) == 1


def test_equal_bytes_are_stored_once(any_store):
    small, large = noise(1000), noise(2 * MIB)
    put(any_store, "s", {"a": small, "b": small, "c": large, "d": large})
    once = stored_bytes(any_store)
    assert once < len(small) + len(large) + 200
    put(any_store, "t", {"a": small, "c": io.BytesIO(large), "new": b"12345"})
    assert stored_bytes(any_store) == once + 5
    assert [ma.Store().media_set("t").get_media_item_by_path(path).read() for path in "ac"] == [small, large]


def test_a_fast_copy_moves_no_bytes_and_records_its_origin(any_store, tmp_path):
    with any_store.media_set("s").write() as out:
        rid = out.put_media_item(noise(MIB), "a", metadata={"k": 1})
    before = objects(any_store, "blobs", "packs")
    elsewhere = ma.Store(tmp_path / "elsewhere")
    for store in (any_store, elsewhere):
        with store.media_set("t").write() as out:
            out.fast_copy_media_item(any_store.media_set("s"), rid, "b")
        assert store.media_set("t").dataframe(metadata=True).select("derived_from", "k").rows() == [(rid, 1)]
        assert store.media_set("t").get_media_item_by_path("b").read() == noise(MIB)
    assert objects(any_store, "blobs", "packs") == before
    assert stored_bytes(elsewhere) >= MIB


def test_a_large_item_streams_and_seeks(any_store):
    data = noise(11 * MIB + 5)
    put(any_store, "s", {"big": io.BytesIO(data)})
    with any_store.media_set("s").get_media_item_by_path("big").open() as stream:
        for at, size in [(3 * MIB - 2, 4), (0, 5 * MIB), (len(data) - 1, 9), (len(data) + 9, 1)]:
            assert stream.seek(at) == at
            assert stream.read(size) == data[at : at + size]
        assert stream.seek(-7, os.SEEK_END) == stream.tell() == len(data) - 7
        stream.seek(1)
        assert stream.read() == data[1:]


def test_paths_are_kept_as_given(any_store):
    paths = ["é/e\u0301.jpg", "a b#c%20*[x]'\".png", "A", "a", "back\\slash", "line\nbreak", "..a", "x" * 1024]
    upload(any_store, "s", {path: path for path in paths})
    assert contents(any_store, "s") == {path: path for path in paths}


@pytest.mark.parametrize("path", ["", "..", "a/../b", "/a", "a//b", "a/", "a\0", "é" * 513, "\ud800", None])
def test_a_bad_path_is_refused(store, path):
    with pytest.raises(ma.InvalidInputError, match="cannot be an item's path"):
        upload(store, "s", {path: "1"})


def test_a_transactionless_set_shows_and_keeps_each_write(any_store):
    with pytest.raises(KeyError), any_store.media_set("s").write(transactionless=True) as out:
        out.put_media_item(b"1", "a")
        wait_until(ma.Store().media_set("s").exists)
        out.put_media_item(b"2", "b")
        raise KeyError
    assert contents(any_store, "s") == {"a": "1", "b": "2"}
    with pytest.raises(ma.InvalidInputError, match="transactionless"):
        upload(any_store, "s", mode="replace")


def test_concurrent_uploads_all_land(any_store):
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda n: upload(ma.Store(), "s", {f"{n}": f"{n}", "shared": "same"}), range(6)))
    assert contents(any_store, "s") == {f"{n}": f"{n}" for n in range(6)} | {"shared": "same"}
    assert any_store.media_set("s").version == 6


def test_a_write_that_read_the_set_fails_if_the_set_moved(any_store):
    upload(any_store, "s", {"count": "1"})
    with pytest.raises(ma.ConflictError), any_store.media_set("s").write() as out:
        out.put_media_item(out.get_media_item_by_path("count").read() + b"+1", "count")
        upload(ma.Store(), "s", {"count": "5"})
    assert contents(any_store, "s") == {"count": "5"}


def test_metadata_becomes_typed_columns(store):
    noon = datetime(2020, 1, 1, 12, tzinfo=UTC)
    with store.media_set("s").write() as out:
        out.put_media_item(b"1", "a", metadata={"n": 1, "x": 1, "mixed": 1, "at": noon, "size": "L", "tags": []})
        later = noon.astimezone(timezone(timedelta(hours=2)))
        out.put_media_item(
            b"1", "b", metadata={"x": 0.5, "mixed": "one", "at": later, "tags": ["t"], "on": noon.date()}
        )
        out.put_media_item(b"1", "c")
        assert out.dataframe("previous", metadata=True).is_empty()
    rows = store.media_set("s").dataframe(metadata=True)
    assert rows.select("n", "x", "mixed", "at", "metadata.size", "size", "tags", "on").rows() == [
        (1, 1.0, "1", noon, "L", 1, [], None),
        (None, 0.5, "one", noon, None, 1, ["t"], noon.date()),
        (None, None, None, None, None, 1, None, None),
    ]


def test_items_are_deleted_by_a_filter_on_their_metadata(store):
    with store.media_set("s").write() as out:
        for load, path in enumerate("abc"):
            out.put_media_item(b"1", path, metadata={"load": load})
    with store.media_set("s").write() as out:
        with pytest.raises(ma.InvalidInputError, match="lod"):
            out.delete_media_items(pl.col("lod") < 2)
        assert out.delete_media_items(pl.col("load") < 2) == 2
    assert contents(store, "s") == {"c": "1"}


@pytest.mark.parametrize("metadata", [{"a": object()}, {1: 2}, "text", {"a": {"$date": "soon"}}, {"a": "\ud800"}])
def test_metadata_that_would_not_read_back_is_refused(store, metadata):
    with pytest.raises(ma.InvalidInputError, match="s/a: the metadata"), store.media_set("s").write() as out:
        out.put_media_item(b"1", "a", metadata=metadata)


def test_metadata_has_a_limit_and_a_setting(store, monkeypatch):
    with store.media_set("s").write() as out:
        with pytest.raises(ma.InvalidInputError, match="MEDIA_ASSETS_MAX_METADATA_BYTES"):
            out.put_media_item(b"1", "a", metadata={"text": "x" * MIB})
        monkeypatch.setenv("MEDIA_ASSETS_MAX_METADATA_BYTES", str(2 * MIB))
        out.put_media_item(b"1", "a", metadata={"text": "x" * MIB})
    assert len(store.media_set("s")) == 1


def test_a_pack_that_two_commits_share_is_not_discarded_with_a_duplicate(store):
    upload(store, "s", {"a": "known"})
    writer = BlobWriter(store.head().repository.storage)
    new, duplicate = writer.add(b"new"), writer.add(b"known")
    writer.flush()
    for blob in (new, new, duplicate):
        transaction = Transaction(store.head())
        transaction.adopt(pl.DataFrame([blob], schema=items.BLOB, orient="row"))
        transaction.commit()
    upload(store, "s", {"b": "new"})
    assert contents(ma.Store(), "s") == {"a": "known", "b": "new"}


def test_transactionless_writes_outlive_a_failed_commit(store):
    outages = [ma.StoreError("unreachable")]

    def commit(write):
        if outages:
            raise outages.pop()
        write.apply()

    with ma.MediaSet(store.head(), "s", commit).write(transactionless=True) as out:
        out.put_media_item(b"1", "a")
        wait_until(lambda: not outages)
    assert contents(store, "s") == {"a": "1"}
    assert store.verify()


@pytest.mark.parametrize("change", ["replace", "overwrite", "delete and put"])
def test_derived_from_resolves_after_equal_bytes_are_written_again(store, calls, change):
    @ma.map_media("s", workers=1)
    def pages(item):
        calls.note("pages")
        return [ma.File(item.read().upper(), name=name) for name in ("1", "2")]

    @ma.transform(src=ma.MediaSetInput("s"), out=ma.MediaSetOutput("copies"))
    def copies(src, out):
        for rid in src.dataframe()["media_item_rid"]:
            out.fast_copy_media_item(src, rid)

    @ma.incremental()
    @ma.transform(src=ma.MediaSetInput(pages))
    def reader(src):
        calls.note("reader")

    upload(store, "s", {"a": "a", "b": "b"})
    run(pages, copies, reader)
    calls.take()
    if change == "replace":
        upload(store, "s", {"a": "a", "b": "b"}, mode="replace")
    else:
        upload(store, "s", {"a": "a"}, delete=["a"] if "delete" in change else [])
    run(pages, copies, reader)
    store.gc(keep_days=0, grace_hours=0)
    ids = dict(store.media_set("s").dataframe()["path", "media_item_rid"].rows())
    for name in ("pages", "copies"):
        assert dict(store.media_set(name).dataframe()["derived_from_path", "derived_from"].rows()) == ids
    assert (calls.take(), store.media_set("pages").version, bool(store.verify())) == ([], 1, True)
