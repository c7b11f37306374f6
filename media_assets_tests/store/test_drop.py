import pytest

import media_assets as ma
from media_assets_tests.store.helpers import holds, run
from media_assets_tests.support import contents, upload


def shout(item):
    return item.read().upper()


def test_what_a_renamed_transform_held_is_collected_once_its_old_set_is_dropped(store):
    upload(store, "s", {"a": "secret", "b": "public"})
    run(ma.map_media("s", name="old", workers=1)(shout))
    upload(store, "s", delete=["a"])
    run(ma.map_media("s", name="new", workers=1)(shout))
    store.gc(keep_days=0, grace_hours=0)
    assert holds(store, b"secret") and holds(store, b"SECRET")

    store.drop("old")
    store.gc(keep_days=0, grace_hours=0)
    assert not holds(store, b"secret") and not holds(store, b"SECRET")
    assert (list(store.sets()), contents(store, "new")) == (["new", "s"], {"b": "PUBLIC"})
    assert store.verify()


def test_a_dropped_set_is_built_again_and_its_readers_follow(store):
    @ma.incremental()
    @ma.transform(src=ma.MediaSetInput("s"), one=ma.MediaSetOutput("one"), two=ma.MediaSetOutput("two"))
    def both(src, one, two):
        for rid in src.dataframe()["media_item_rid"]:
            one.fast_copy_media_item(src, rid)
            two.fast_copy_media_item(src, rid)

    loud = ma.map_media("two", name="loud", workers=1)(shout)
    upload(store, "s", {"a": "a"})
    run(both, loud)
    for name, files in ("two", {"b": "b"}), ("one", {"c": "c"}), ("s", {"d": "d"}):
        store.drop(name)
        store.gc(keep_days=0, grace_hours=0)
        upload(store, "s", files)
        run(both, loud)
        assert contents(store, "one") == contents(store, "two") == contents(store, "s")
        assert list(contents(store, "loud")) == list(contents(store, "s"))


def test_a_drop_is_of_one_branch(store):
    upload(store, "s", {"a": "main"})
    fork, trial = store.fork("fork"), store.on_branch("trial")
    with pytest.raises(ma.NotFoundError, match="read from main"):
        trial.drop("s")
    upload(trial, "s", {"a": "trial"})
    trial.drop("s")
    assert contents(trial, "s") == {"a": "main"}
    store.drop("s")
    store.gc(keep_days=0, grace_hours=0)
    assert (store.sets(), contents(fork, "s")) == ({}, {"a": "main"})
