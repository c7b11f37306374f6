import datetime
import os
import pickle
import re
from itertools import islice
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import media_assets as ma
from media_assets_tests.store.helpers import MIB, noise, objects, put, run
from media_assets_tests.support import files_under, upload
from media_assets_tests.training.helpers import fill, in_turn, paths, s3_is_long, write_rows


def by_path(samples):
    return {sample["path"]: sample["data"] for sample in samples}


def downloads(proxy):
    """The size of each range of a pack that was asked for since the last call."""
    asked = [each for each in proxy.requests if each.command == "GET" and "/packs/" in each.path]
    proxy.requests.clear()
    return [1 - int.__sub__(*map(int, re.findall(r"\d+", each.headers["Range"]))) for each in asked]


def test_there_is_a_sample_for_each_item_of_any_size(any_store):
    files = {"a.jpg": b"a", "big": noise(2 * MIB), "empty": b"", "twin": b"a", "ü/\n#.x": b"odd"}
    put(any_store, "s", {"a.jpg": b"shadowed"})
    put(any_store, "s", files)
    dataset, expected = any_store.dataset("s"), [{"path": path, "data": data} for path, data in files.items()]
    assert (len(dataset), dataset[-1], dataset.__getitems__([3, 1])) == (5, expected[4], [expected[3], expected[1]])
    assert list(dataset) == expected == sorted(dataset.stream(), key=lambda sample: sample["path"])
    assert paths(any_store.dataset("s", where=pl.col("size") == 1)) == ["a.jpg", "twin"]
    halves = [any_store.dataset("s", where=ma.split("path", a=0.25, b=0.75) == half) for half in "ab"]
    assert all(halves) and sorted(path for half in halves for path in paths(half)) == list(files)
    with pytest.raises(IndexError):
        dataset[5]


def test_rows_choose_and_label_the_samples_and_those_without_an_item_are_reported(store):
    upload(store, "s", {"a": "A", "b": "B", "unlabelled": "U"})
    day = datetime.date(2020, 1, 2)
    rows = {"path": ["b", "gone", "a", "b", None], "label": [1, 2, 3, None, 5], "box": [{"at": [day]}] * 5}
    write_rows(store, rows)
    with pytest.warns(UserWarning, match="2 of 5 rows have no item in 's', such as 'gone'"):
        dataset = store.dataset("s", rows="labels")
    assert dataset.missing == ["gone", None]
    assert list(dataset) == [
        {"path": path, "data": path.upper().encode(), "label": label, "box": {"at": [day]}}
        for path, label in [("b", 1), ("a", 3), ("b", None)]
    ]
    odd = store.dataset("s", rows=pl.DataFrame(rows)[:4], where=pl.col("label") % 2 == 1, decode=lambda s: s["data"])
    assert (list(odd), odd[1], sorted(odd.stream())) == ([b"B", b"A"], b"A", [b"A", b"B"])
    nothing = store.dataset("s", rows="labels", where=pl.col("label") > 9)
    assert (len(nothing), list(nothing), list(nothing.stream(even=True).part(1, 2))) == (0, [], [])


def test_bad_arguments_are_refused(store):
    upload(store, "s", {"a": "A"})
    dataset = store.dataset("s")
    for attempt, message in (
        (lambda: store.dataset("t"), "no set 't'"),
        (lambda: store.dataset("s", rows="s"), "is a media set, not a table"),
        (lambda: store.dataset("s", rows=["a"]), "Use a table"),
        (lambda: store.dataset("s", rows=pl.DataFrame({"file": ["a"]})), "need a text column `path`"),
        (lambda: store.dataset("s", rows=pl.DataFrame({"path": ["a"], "data": [1]})), "no column `data`"),
        (lambda: store.dataset("s", where=pl.col("label") == 1), "cannot be filtered.*label"),
        (lambda: store.dataset("s", where="size > 1"), "must be a Polars expression"),
        (lambda: dataset.stream(rank=1), "no rank 1 among 1"),
        (lambda: dataset.stream(start=2), "this rank has 1"),
        (lambda: dataset.stream(seed=0.5), "seed cannot be 0.5"),
    ):
        with pytest.raises(ma.MediaAssetsError, match=message):
            attempt()


def test_a_dataset_pickles_small_and_stays_on_its_version(store):
    files = fill(store, packs=1, each=3000)
    write_rows(store, {"path": list(files), "label": 1})
    dataset = store.dataset("s", rows="labels", where=pl.col("label") == 1)
    before, data = list(dataset.stream()), pickle.dumps(dataset.stream())
    upload(store, "s", {"0/0000": "other"}, delete=["0/0001"])
    write_rows(store, {"path": ["0/0000"], "label": 2})
    assert len(data) < 5000 and list(pickle.loads(data)) == before
    assert by_path(store.dataset(store.media_set("s").at(1), rows=store.table("labels").at(1))) == files


def test_every_epoch_has_each_sample_once_and_resumes_exactly(store):
    files = fill(store, packs=5, each=9)
    put(store, "s", large := {"large": noise(MIB)})
    dataset = store.dataset("s")

    @settings(max_examples=25)
    @given(st.integers(1, 7), st.integers(1, 9), st.integers(1, 5), st.booleans(), st.data())
    def check(ranks, workers, batch, even, data):
        def taken(rank, start=0, workers=workers):
            stream = dataset.stream(rank=rank, world_size=ranks, even=even, start=start, batch_size=batch, mix=1)
            found = paths(in_turn([stream.part(worker, workers) for worker in range(workers)], batch))
            assert len(found) == len(stream)
            return found

        shares = list(map(taken, range(ranks)))
        every = [path for share in shares for path in share]
        assert len(every) == len(set(every) & {*files, *large}) == (46 // ranks * ranks if even else 46)
        assert max(map(len, shares)) - min(map(len, shares)) <= (not even)
        assert sorted(taken(0, workers=1)) == sorted(shares[0])
        start = data.draw(st.integers(0, len(shares[0])))
        assert sorted(taken(0, start)) == sorted(shares[0][start:])
        if start % batch == 0 and start <= len(shares[0]) // (batch * workers) * batch * workers:
            assert taken(0, start) == shares[0][start:]

    check()
    with pytest.warns(UserWarning, match="batch_size"):
        dataset.stream(start=4).part(0, 2)


def test_the_order_mixes_packs_on_every_rank_and_changes_with_seed_and_epoch(store):
    fill(store, packs=4, each=100)
    dataset = store.dataset("s")
    orders = [paths(dataset.stream(seed=seed, epoch=epoch)) for seed, epoch in [(0, 0), (0, 1), (1, 0), (0, 0)]]
    assert len(set(map(tuple, orders))) == 3
    for rank in range(3):
        part = dataset.stream(rank=rank, world_size=3).part(1, 2)
        assert len({path[0] for path in paths(islice(part, 24))}) == 4
    dropped = [
        set(orders[0]).difference(*(paths(dataset.stream(epoch=e, rank=r, world_size=3, even=True)) for r in range(3)))
        for e in range(2)
    ]
    assert dropped[0] != dropped[1]


@s3_is_long
def test_a_tag_gives_the_same_epoch_after_the_files_change_and_the_store_is_repacked(any_store, folder):
    store, source = any_store, ma.folder_source("linked", folder, copy=False)
    files = fill(store, packs=2)
    folder.write(files)
    run(source)
    upload(store, "s", delete=[path for path in files if path.endswith("3")])
    before = {name: list(store.dataset(name).stream(seed=3)) for name in ("s", "linked")}
    put(store, "other", {path: files[path] for path in list(files)[:1]})
    tagged = store.tag("v1", copy=False)
    opened, packs = tagged.dataset("s"), objects(store, "packs")
    assert store.gc(keep_days=0, grace_hours=0).blobs_repacked and not objects(store, "packs").keys() & packs.keys()
    store.tag("v2")
    folder.write(dict.fromkeys(files, b"other"))
    run(source)
    upload(store, "s", {"new": "new"}, mode="replace")
    store.gc(keep_days=0, grace_hours=0)
    assert opened[0]["data"] == files["0/0000"] and list(opened.stream(seed=3)) == before["s"]
    assert {name: list(ma.Store(tag="v2").dataset(name).stream(seed=3)) for name in before} == before


def test_damaged_or_changed_bytes_raise_with_the_path(store, folder):
    files = fill(store, packs=1)
    (pack,) = (Path(store.url, name) for name in objects(store, "packs"))
    pack.write_bytes(pack.read_bytes().replace(files["0/0007"], bytes(100)))
    folder.write({"a": "early", "b": "b"})
    run(ma.folder_source("linked", folder, copy=False))
    folder.write({"a": "other"})
    for name, index, message in ("s", 7, "'0/0007'.*damaged"), ("linked", 0, "'a'.*has changed"):
        dataset = store.dataset(name)
        for attempt in list, lambda each: list(each.stream()), lambda each, index=index: each[index]:
            with pytest.raises(ma.TransientError, match=message):
                attempt(dataset)
        assert dataset[1]["data"] in (b"b", files["0/0001"])
    with pytest.raises(ZeroDivisionError, match="While decoding '0/0001' of 's'"):
        store.dataset("s", decode=lambda sample: 1 / 0)[1]


def test_from_s3_a_pack_is_fetched_once_and_checked_and_a_purge_empties_the_cache(bucket, proxy, cache):
    files = fill(ma.Store(bucket))
    store = ma.Store(bucket, storage_options={"endpoint_url": proxy.url})
    stream = store.dataset("s").stream()
    assert by_path(in_turn([pickle.loads(pickle.dumps(stream)).part(worker, 2) for worker in range(2)], 1)) == files
    assert downloads(proxy) == [2500] * 4
    assert by_path(store.dataset("s").__getitems__(range(100))) == files and not downloads(proxy)
    for file, data in files_under(cache).items():
        file.write_bytes(data.replace(files["2/0002"], bytes(100)))
    assert by_path(stream) == files and downloads(proxy) == [100]
    store.purge("s", "0/0000")
    assert not files_under(cache)


def test_the_cache_is_bounded_and_what_was_read_before_start_is_not_fetched(bucket, proxy, cache, monkeypatch):
    files = fill(ma.Store(bucket), packs=4, each=9, size=MIB - 1)
    dataset = ma.Store(bucket, storage_options={"endpoint_url": proxy.url}).dataset("s")
    last = list(dataset.stream(mix=1, start=33))
    assert len(last) == 3 and len(downloads(proxy)) <= 2

    monkeypatch.setenv("MEDIA_ASSETS_MAX_CACHE_BYTES", str(20 * MIB))
    dataset = pickle.loads(pickle.dumps(dataset))
    assert dataset.__getitems__([9]) and sum(downloads(proxy)) < MIB
    assert by_path(dataset.stream(mix=1)) == files
    assert 0 < sum(map(os.path.getsize, files_under(cache))) <= 20 * MIB


def test_objects_that_are_only_referenced_are_read_ahead_too(store, s3, bucket, cache):
    files = {"a": b"a", "b": b"bb", "empty": b""}
    s3.pipe({f"{bucket}/{path}": data for path, data in files.items()})
    run(ma.folder_source("s", bucket, copy=False))
    assert by_path(store.dataset("s").stream()) == files
    assert {b"a", b"bb"} <= set(files_under(cache).values())


def test_a_cache_that_cannot_be_used_is_reported_and_done_without(bucket, cache):
    files = fill(store := ma.Store(bucket), packs=1, each=3)
    cache.write_text("")
    with pytest.warns(UserWarning, match="XDG_CACHE_HOME"):
        assert by_path(store.dataset("s").stream()) == files
