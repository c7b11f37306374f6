import io
import json
import random
import re
import signal
import subprocess
import sys
import tarfile
from collections import Counter

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.sources.conftest import place as place
from media_assets_tests.sources.places import LocalPlace
from media_assets_tests.sources.running import counts, failures, run
from media_assets_tests.store.helpers import put
from media_assets_tests.support import REPOSITORY, upload
from media_assets_tests.training import victim
from media_assets_tests.training.helpers import ODD_NAMES, fill, write_rows

formats = pytest.mark.parametrize("format", ["webdataset", "parquet"])


@pytest.fixture
def disk(tmp_path):
    return LocalPlace(tmp_path / "shards")


def samples_in(name, data):
    if name.endswith(".parquet"):
        return pl.read_parquet(data).with_columns(data=pl.col("data").struct["bytes"]).to_dicts()
    samples = {}
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for member in archive:
            key, field = re.fullmatch(r"((?:.*/|)[^.]+)\.([^/]*)", member.name).groups()
            content = archive.extractfile(member).read()
            samples.setdefault(key, {}).update(json.loads(content) if field == "json" else {"data": content})
    return list(samples.values())


def exported(place):
    """The samples, once the index has been found to describe exactly the files that are there."""
    files = place.read()
    index, shards = json.loads(files.pop("index.json")), {name: samples_in(name, files[name]) for name in sorted(files)}
    assert index["shardlist"] == [
        {"url": name, "nsamples": len(samples), "filesize": len(files[name])} for name, samples in shards.items()
    ]
    return unordered(sample for samples in shards.values() for sample in samples)


def unordered(samples):
    return Counter(repr(sorted(sample.items())) for sample in samples)


def rewritten(place, export, store):
    before = place.read()
    run(export, store)
    after = place.read()
    return sorted(name for name in {*before, *after} - {"index.json"} if before.get(name) != after.get(name))


@pytest.mark.parametrize("format", ["webdataset", pytest.param("parquet", marks=pytest.mark.long)])
def test_a_change_rewrites_one_shard_and_new_samples_go_last(store, disk, format):
    files = fill(store, packs=1, each=20, size=10_000)
    write_rows(store, {"path": list(files), "label": 0}, key="path")
    export = ma.shard_export("shards", "s", disk.url, rows="labels", format=format, shard_bytes=72_000)
    first = ma.build(export)["shards"]
    names = sorted(set(disk.read()) - {"index.json"})
    assert (first.added, first.processed) == (len(names), 20) and len(names) in (3, 4)

    write_rows(store, {"path": ["0/0008"], "label": 1}, "modify")
    assert rewritten(disk, export, store) == [names[1]]
    write_rows(store, store.table("labels").dataframe().reverse(), key="path")
    assert ma.plan(export).will_run == []
    put(store, "s", {"0/0000": b"other", "0/0000 new": b"new", "unlabelled": b"u"})
    assert rewritten(disk, export, store) == [names[0]]
    write_rows(store, {"path": ["0/0000 new"], "label": 2}, "modify")
    assert rewritten(disk, export, store) == [names[-1]]
    with store.table("labels").write() as out:
        out.delete_rows([sample["path"] for sample in samples_in(names[1], disk.read()[names[1]])])
    assert counts(run(export, store)) == (0, 0, 1)
    assert exported(disk) == unordered(store.dataset("s", rows="labels")) and ma.plan(export).will_run == []

    assert run(export, store, force=True).mode == "snapshot" and names[1] in disk.read()
    other = ma.shard_export("shards", "s", disk.url, format="parquet" if format == "webdataset" else "webdataset")
    assert run(other, store).snapshot_reason == "its format changed"
    assert exported(disk) == unordered(store.dataset("s")) and len(disk.read()) == 2


@formats
def test_names_stay_distinct_and_equal_histories_give_equal_bytes(tmp_path, format):
    places = [LocalPlace(tmp_path / name) for name in ("one", "two")]
    for each in places:
        store = ma.Store(f"{each.url}-store")
        export = ma.shard_export("shards", "s", each.url, rows="labels", format=format, shard_bytes=9000)
        for some in ODD_NAMES[5:], ODD_NAMES[:5]:
            upload(store, "s", {name: json.dumps([name]) for name in some})
            labels = pl.Series(["x", "y"] * len(some), dtype=pl.Categorical)
            write_rows(store, {"path": sorted(some * 2), "label": labels}, "modify")
            run(export, store)
    assert places[0].read() == places[1].read()
    assert exported(places[0]) == unordered(store.dataset("s", rows="labels"))


def test_rows_without_an_item_are_listed_until_it_comes(store, place):
    upload(store, "s", {"a": "a"})
    write_rows(store, {"path": ["a", "b", None], "label": 1})
    export = ma.shard_export("shards", "s", place.url, rows="labels")
    assert run(export, store).failed == 2 and "no item in 's'" in failures(store, "shards")["b"]
    assert ma.plan(export).will_run == []
    upload(store, "s", {"b": "b"}, delete=["a"])
    run(export, store)
    assert (list(failures(store, "shards")), exported(place).total()) == (["", "a"], 1)
    write_rows(store, pl.DataFrame(schema={"path": pl.String, "other": pl.Int8}))
    assert (run(export, store).failed, exported(place).total()) == (0, 0)


def test_a_new_column_and_a_change_of_kind_reach_every_shard(store, disk, jpeg):
    import pyarrow.parquet as pq

    def schemas():
        run(export, store)
        return {
            (tuple((s := pq.read_schema(file)).names), s.metadata[b"huggingface"])
            for file in disk.root.glob("*.parquet")
        }

    put(store, "s", {"a.jpg": jpeg("red"), "b.jpg": jpeg("blue")})
    write_rows(store, {"path": ["a.jpg", "b.jpg"]})
    export = ma.shard_export("shards", "s", disk.url, rows="labels", format="parquet", shard_bytes=1)
    ((_, features),) = schemas()
    assert b"Image" in features
    upload(store, "s", {"b.jpg": "text"})
    ((_, features),) = schemas()
    assert b"Image" not in features
    write_rows(store, {"path": ["a.jpg"], "label": 1}, "modify")
    assert schemas() == {(("path", "data", "label"), features)}


def test_trouble_names_its_cause_and_leaves_the_index_true(store, disk, folder):
    folder.write({"a": "early"})
    run(source := ma.folder_source("s", folder, copy=False), store)
    run(export := ma.shard_export("shards", "s", disk.url, shard_bytes=1), store)
    before = exported(disk)
    folder.write({"b": "early too"})
    run(source, store)
    folder.write({"b": "changed"})
    with pytest.raises(ma.TransientError, match="'b' cannot be read"):
        run(export, store)
    assert exported(disk) == before
    run(source, store)
    disk.write({"shard-000001.tar": "theirs"})
    with pytest.raises(ma.BuildError, match=r"shard-000001\.tar.*did not write"):
        run(export, store)
    disk.delete("shard-000001.tar")
    assert exported(disk) == before
    ma.build(export)
    assert exported(disk) == unordered(store.dataset("s"))


def test_shards_follow_a_purge_an_emptied_folder_and_a_new_store_but_not_a_much_smaller_one(store, disk, tmp_path):
    files = fill(store, packs=1, each=30)
    run(export := ma.shard_export("shards", "s", disk.url, shard_bytes=30_000), store)
    for event in lambda: store.purge("s", "0/0003"), lambda: disk.delete(*disk.read()):
        event()
        run(export, store)
        assert exported(disk) == unordered(store.dataset("s"))
    put(trial := ma.Store(tmp_path / "trial"), "s", {"a": b"a"})
    with pytest.raises(ma.SourceError, match="would delete 28 of its 29"):
        run(export, trial)
    put(trial, "s", dict(list(files.items())[:14]))
    run(export, trial)
    assert exported(disk) == unordered(trial.dataset("s")) and len(disk.read()) == 2


def test_mistakes_in_the_definition_are_refused(store):
    table = ma.map_rows("s", name="t")(lambda item: {})
    for options, message in (
        ({"format": "tar"}, "Use one of: webdataset, parquet"),
        ({"shard_bytes": 0}, "shard_bytes cannot be 0"),
        ({"source": table}, "0 media set outputs"),
    ):
        with pytest.raises(ma.DefinitionError, match=message):
            ma.shard_export(**{"name": "shards", "source": "s", "destination": "out"} | options)
    upload(store, "s", {"a": "a"})
    write_rows(store, {"file": ["a"]})
    with pytest.raises(ma.MediaAssetsError, match="need a text column `path`"):
        ma.build(ma.shard_export("shards", "s", "out", rows="labels"))


def change_at_random(store, chance, key):
    names = [f"{number}.a.txt" for number in range(16)]
    files = {name: "x" * chance.choice([0, 10, 3000]) + str(chance.random()) for name in chance.sample(names, 4)}
    upload(store, "s", files, chance.sample(names, 2), "replace" if chance.random() < 0.1 else "modify")
    labelled = chance.sample(names, 5)
    rows = {"id": chance.sample(range(20), 5), "path": labelled, "label": [chance.randrange(3) for _ in labelled]}
    write_rows(store, rows, "replace" if chance.random() < 0.15 else "modify", key)
    if key and chance.random() < 0.3:
        with store.table("labels").write() as out:
            out.delete_rows(store.table("labels").dataframe().select(key)[:2])


def assert_exact(place, store):
    rows, items = store.table("labels").dataframe(), store.media_set("s").dataframe()["path"].implode()
    has_item = pl.col("path").is_in(items)
    assert exported(place) == unordered(store.dataset("s", rows=rows.filter(has_item)))
    assert set(failures(store, "shards")) == set(rows.filter(~has_item)["path"])


@pytest.mark.parametrize("key", [None, "id", "path"])
@pytest.mark.parametrize("rounds", [3, pytest.param(100, marks=pytest.mark.long)])
def test_after_random_changes_the_shards_hold_exactly_the_samples(store, disk, key, rounds):
    chance = random.Random(rounds)
    for _ in range(rounds):
        change_at_random(store, chance, key)
        run(victim.export(disk.url, "webdataset"), store)
        assert_exact(disk, store)


def survive_kills(store, place, format, kills):
    chance, died = random.Random(kills), 0
    while died < kills:
        change_at_random(store, chance, "id")
        command = [sys.executable, "-m", victim.__name__, place.url, format, str(chance.randrange(1, 30))]
        code = subprocess.run(command, cwd=REPOSITORY, timeout=120).returncode
        assert code in (0, -signal.SIGKILL)
        died, files = died + bool(code), place.read()
        for shard in json.loads(files["index.json"])["shardlist"] if "index.json" in files else ():
            assert samples_in(shard["url"], files[shard["url"]])
        if chance.random() < 0.4 or died == kills:
            run(victim.export(place.url, format), store)
            assert_exact(place, store)


def test_after_kills_the_index_names_whole_shards_and_the_next_build_is_exact(store, disk):
    survive_kills(store, disk, "webdataset", 2)


@pytest.mark.long
@formats
def test_many_kills(store, place, format):
    survive_kills(store, place, format, 30)
