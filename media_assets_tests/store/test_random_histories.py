"""The store against a dictionary, through uploads, restores, branches, collections and purges."""

import random
from contextlib import suppress

import pytest

import media_assets as ma
from media_assets_tests.store.helpers import stored_bytes
from media_assets_tests.support import upload


def read(version):
    return {path: version.get_media_item_by_path(path).read().decode() for path in version.dataframe()["path"]}


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 30))])
def test_every_kept_version_reads_as_it_was_written(store, seed):
    chance = random.Random(seed)
    upload(store, "s", {"a": "0"})
    model = {"main": {1: {"a": "0"}}}
    for _ in range(30):
        branch = chance.choice(["main", "main", "side"])
        here, action, path = store.on_branch(branch), chance.random(), chance.choice("abcd")
        versions = dict(model.get(branch, model["main"]))
        newest = max(versions)
        if action < 0.55:
            files = {each: str(chance.randrange(12)) for each in chance.sample("abcd", 2)}
            mode = chance.choice(["modify", "modify", "replace"])
            upload(here, "s", files, delete=[path], mode=mode)
            before = {each: text for each, text in versions[newest].items() if each != path and mode == "modify"}
            model[branch] = versions | {newest + 1: before | files}
        elif action < 0.65:
            version = chance.choice(here.media_set("s").history()["version"].to_list())
            here.media_set("s").restore(version)
            model[branch] = versions | {newest + 1: versions[version]}
        elif action < 0.75 and model.pop("side", None):
            store.delete_branch("side")
        elif action < 0.75:
            store.fork("side")
            model["side"] = dict(model["main"])
        elif action < 0.92:
            store.gc(keep_days=chance.choice([0, 30]), grace_hours=chance.choice([0, 24]))
        else:
            with suppress(ma.NotFoundError):
                store.purge("s", path)
                for name, kept in model.items():
                    kept = {n: {p: text for p, text in files.items() if p != path} for n, files in kept.items()}
                    model[name] = kept | {max(kept) + 1: kept[max(kept)]}
        for name, kept in model.items():
            opened = ma.Store(branch=name).media_set("s")
            assert opened.version == max(kept)
            for version, total in opened.history().select("version", "total").rows():
                assert (read(opened.at(version)), total) == (kept[version], len(kept[version]))
    assert store.verify().problems == []
    store.gc(keep_days=0, grace_hours=0)
    assert stored_bytes(store) == store.verify().bytes_checked
