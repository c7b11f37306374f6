import shutil
from pathlib import Path

import polars as pl

import media_assets as ma
from media_assets_tests.store.helpers import MIB, noise, objects, put
from media_assets_tests.support import command, upload


def test_damage_to_any_kept_object_is_found(store, tmp_path):
    put(store, "s", {"small": b"small", "large": noise(MIB)})
    upload(store, "s", {"small": "newer"}, mode="replace")
    with store.table("t").write() as out:
        out.write_dataframe(pl.DataFrame({"n": [1]}))
    store.gc(grace_hours=0)
    upload(store, "last", {"a": "newer"})
    assert store.verify().blobs == 3
    newest = max(objects(store, "log"))
    for location in objects(store):
        for harm in ("flip", "cut", "delete"):
            if (location, harm) == (newest, "delete"):
                continue  # the same as a store from before that commit
            shutil.rmtree(tmp_path / "copy", ignore_errors=True)
            file = shutil.copytree(store.url, tmp_path / "copy") / location
            data, middle = file.read_bytes(), file.stat().st_size // 2
            if harm == "delete":
                file.unlink()
            else:
                file.write_bytes(data[:middle] + (bytes([data[middle] ^ 1]) + data[middle + 1 :]) * (harm == "flip"))
            assert not ma.Store(tmp_path / "copy").verify(), (location, harm)


def test_the_command_names_the_damaged_items(store):
    upload(store, "photos", {"a.jpg": "abc", "b.jpg": "def"})
    assert "Problems: none" in command("media-assets", "verify").stdout
    Path(store.url, *objects(store, "packs")).write_bytes(b"abcdeF")
    done = command("media-assets", "verify", check=False)
    assert (done.returncode, "b.jpg" in done.stdout, "a.jpg" in done.stdout) == (1, True, False)
