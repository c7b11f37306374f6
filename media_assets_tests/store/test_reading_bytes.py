"""A read gives the bytes that were hashed, or an error."""

import hashlib
import os
from functools import partial
from pathlib import Path

import pytest

import media_assets as ma
from media_assets.store.blobs import reader
from media_assets.store.media.item import Blob
from media_assets.store.objects.references import s3_reference
from media_assets_tests.store.helpers import MIB, noise, objects, put


def damage(store, folder, change):
    (location,) = objects(store, folder)
    file = Path(store.url, location)
    file.write_bytes(change(file.read_bytes()))


def flipped(at):
    return lambda data: data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


@pytest.mark.parametrize("change", [flipped(5), lambda data: data[:-1]])
def test_a_damaged_small_item_is_an_error(store, change):
    put(store, "s", {"a": noise(100)})
    damage(store, "packs", change)
    with pytest.raises(ma.TransientError, match=r"'a'.*damaged"):
        store.media_set("s").get_media_item_by_path("a").read()


def test_a_stream_gives_the_intact_blocks_and_never_a_damaged_one(store):
    data = noise(4 * MIB)
    put(store, "s", {"a": data})
    damage(store, "blobs", flipped(2 * MIB + 9))
    with store.media_set("s").get_media_item_by_path("a").open() as stream:
        assert stream.read(10) == data[:10]
        stream.seek(2 * MIB + 5)
        with pytest.raises(ma.TransientError, match="damaged"):
            stream.read(10)
        stream.seek(3 * MIB)
        assert stream.read() == data[3 * MIB :]


def test_another_blob_in_its_place_is_an_error(store, tmp_path):
    other = ma.Store(tmp_path / "other")
    put(store, "s", {"a": noise(MIB, 1)})
    put(other, "s", {"a": noise(MIB, 2)})
    damage(store, "blobs", lambda _: Path(other.url, *objects(other, "blobs")).read_bytes())
    with pytest.raises(ma.TransientError, match="damaged"):
        store.media_set("s").get_media_item_by_path("a").open()


@pytest.mark.parametrize("size", [0, 10, 33 * MIB])
@pytest.mark.parametrize("place", ["local", "s3"])
def test_a_referenced_file_never_gives_other_bytes(store, tmp_path, request, place, size):
    import fsspec

    url = f"{request.getfixturevalue('bucket') if place == 's3' else tmp_path}/a b?#%.bin"
    files, data = fsspec.filesystem("s3" if place == "s3" else "file"), noise(size)
    files.pipe_file(url, data)
    blob = Blob(hashlib.sha256(data).hexdigest(), size, url=url)
    item = ma.Item(("a", "", "{}", *blob), store.head().repository.blobs)
    assert item.read() == data
    with item.open() as stream:
        assert stream.read(5) == data[:5]
        files.pipe_file(url, noise(size or 1, 1))
        if size > MIB:
            with pytest.raises(ma.TransientError, match="has changed"):
                stream.read()
    for read in (item.read, item.open):
        with pytest.raises(ma.TransientError, match="has changed"):
            read()
    files.rm_file(url)
    with pytest.raises(ma.TransientError, match="cannot be read"):
        item.read()


def test_a_reference_carries_its_endpoint_and_profile_and_no_secret(store, s3, bucket, tmp_path, monkeypatch):
    s3.pipe_file(f"{bucket}/a", b"abc")
    keys = [f"{name}={os.environ[name.upper()]}" for name in ("aws_access_key_id", "aws_secret_access_key")]
    (tmp_path / "keys").write_text("\n".join(["[other]", *keys]))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))

    def read(**options):
        blob = Blob(hashlib.sha256(b"abc").hexdigest(), 3, url=s3_reference(bucket, **options) + "/a")
        return store.head().repository.blobs.read(blob, "a")

    assert read(profile="other", endpoint_url=os.environ["AWS_ENDPOINT_URL"]) == b"abc"
    with pytest.raises(ma.TransientError, match="unknown"):
        read(profile="unknown")
    with pytest.raises(ma.InvalidInputError, match="credentials"):
        read(endpoint_url=os.environ["AWS_ENDPOINT_URL"].replace("//", "//user:secret@"))


@pytest.mark.parametrize("place", ["local", "s3"])
def test_a_large_referenced_file_is_read_whole_only_once(store, folder, request, monkeypatch, place):
    import fsspec

    monkeypatch.setattr(reader, "_HELD_BELOW", MIB)
    root = request.getfixturevalue("bucket") if place == "s3" else os.fspath(folder)
    write = partial(fsspec.filesystem("s3" if place == "s3" else "file").pipe_file, f"{root}/a")
    write(data := noise(3 * MIB))
    ma.build(ma.folder_source("files", root, copy=False, settle=0))
    sizes, read = [], reader.read_reference
    monkeypatch.setattr(reader, "read_reference", lambda *span: sizes.append(len(data := read(*span))) or data)

    def first_bytes():
        with ma.Store().media_set("files").get_media_item_by_path("a").open() as stream:
            return stream.read(16)

    assert [first_bytes() for _ in range(3)] == [data[:16]] * 3
    assert sum(sizes) == (3 + 3) * MIB
    write(flipped(2 * MIB)(data))
    with pytest.raises(ma.TransientError, match="has changed"):
        first_bytes()
    write(data)
    assert first_bytes() == data[:16]
