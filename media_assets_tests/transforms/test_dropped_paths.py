"""A recompute leaves tombstones for the paths that it drops. No reader may be the worse for them."""

import random

import pytest

import media_assets as ma
from media_assets_tests.support import contents, upload


def steps(folder):
    @ma.map_media("s", workers=1)
    def placed(item):
        return ma.File(item.read(), path=f"{folder}/{item.path}")

    @ma.incremental()
    @ma.transform(src=ma.MediaSetInput(placed, batch_limit=2), out=ma.MediaSetOutput("mirror"))
    def mirror(src, out):
        for path in src.dataframe("removed")["path"]:
            out.delete_media_item(path)
        for rid in src.dataframe("added")["media_item_rid"]:
            out.fast_copy_media_item(src, rid)

    return placed, mirror, ma.map_media(placed, name="copies", workers=1, batch_limit=2)(lambda item: item.read())


@pytest.mark.parametrize("seed", range(3))
def test_readers_follow_a_set_whose_paths_go_and_come_back(store, seed):
    chance, files = random.Random(seed), {}
    for turn in range(6):
        gone = chance.sample(sorted(files), len(files) // 3)
        new = {f"{chance.randrange(6)}.txt": f"text {turn}" for _ in range(3)}
        upload(store, "s", new, delete=gone)
        files = {path: text for path, text in files.items() if path not in gone} | new
        placed, *readers = steps(folder := chance.choice("ab"))
        ma.build(placed)
        if turn == 5 or chance.random() < 0.7:
            ma.build(*readers)
            expected = {f"{folder}/{path}": text for path, text in files.items()}
            for name in ("placed", "mirror", "copies"):
                assert contents(ma.Store(), name) == expected and len(ma.Store().media_set(name)) == len(expected)
    store.gc(keep_days=0, grace_hours=0)
    assert store.verify()
