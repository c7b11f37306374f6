"""What keeps a store of any size within bounds, tried on small ones with small bounds."""

import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from msgspec import structs

import media_assets as ma
from media_assets.store.maintenance import collection, spill
from media_assets.store.rows import indexes, segments
from media_assets_tests.store.helpers import holds, objects, run
from media_assets_tests.support import contents, upload

NOW = {"keep_days": 0, "grace_hours": 0}


@pytest.fixture
def upper(calls):
    @ma.map_media("s")
    def upper(item):
        calls.note(item.read().decode())
        return item.read().upper()

    return upper


def test_maintenance_in_parts_does_what_it_does_in_one(store, upper, calls, tmp_path, monkeypatch):
    files = {f"{number}": f"text {number}." for number in range(120)}
    upload(store, "s", files)
    run(upper)
    gone = [files.pop(f"{number}") and f"{number}" for number in range(0, 120, 3)]
    upload(store, "s", delete=gone)
    run(upper)
    shutil.copytree(store.url, tmp_path / "copy")
    in_one, held = ma.Store(tmp_path / "copy").gc(**NOW), []
    monkeypatch.setattr(spill, "PART_ROWS", 40)
    monkeypatch.setattr(spill.Spill, "_read", lambda *span, read=spill.Spill._read: held.append(1) or read(*span))
    assert store.gc(**NOW) == replace(in_one, blobs_removed=80)
    assert held
    assert store.verify() == replace(ma.Store(tmp_path / "copy").verify(), problems=[])
    assert not holds(store, b"text 3.") and not holds(store, b"TEXT 3.")
    store.purge("s", "1")
    assert not holds(store, files.pop("1").upper().encode())
    calls.take()
    upload(store, "s", again := {f"again/{path}": text for path, text in files.items()})
    run(upper)
    assert calls.take() == []
    assert contents(ma.Store(), "upper") == {path: text.upper() for path, text in (files | again).items()}


def test_a_writer_finds_its_bytes_in_a_list_of_many_parts(store, monkeypatch):
    upload(store, "s", {f"{number}": f"text {number}" for number in range(100)})
    upload(store, "s", {"kept": "kept"}, mode="replace")
    monkeypatch.setattr(spill, "PART_ROWS", 20)
    waiting, repack = [{"back": "text 50"}], collection._repack

    def interrupted(*arguments):
        while waiting:
            assert store.head().state.sweep.location.endswith(".json")
            upload(ma.Store(), "s", waiting.pop())
        return repack(*arguments)

    monkeypatch.setattr(collection, "_repack", interrupted)
    assert store.gc(**NOW).blobs_removed == 99
    assert contents(ma.Store(), "s") == {"kept": "kept", "back": "text 50"}
    assert store.verify()


def test_a_log_entry_does_not_grow_with_the_indexes(store, monkeypatch):
    monkeypatch.setattr(segments, "FULL_ROWS", 8)
    files = {}
    for commit in range(40):
        files |= (some := {f"{commit}/{n}": f"{commit} {n}" for n in range(1 + commit % 4)})
        upload(store, "s", some)
    head = ma.Store().head()
    assert len(head.repository.segments.unbundled(head.state.indexes["blobs"])) > 14
    assert max(objects(store, "log").values()) < 3000
    packs = objects(store, "packs")
    upload(ma.Store(), "t", files)
    assert objects(store, "packs") == packs
    upload(store, "s", delete=["0/0"])
    store.drop("t")
    store.gc(**NOW)
    assert not store.gc(**NOW).objects_removed
    assert store.verify().blobs == len(files) - 1


def test_writers_that_bundle_at_once_lose_no_rows(store, monkeypatch):
    monkeypatch.setattr(segments, "FULL_ROWS", 4)
    keys = []
    for turn in range(12):
        state, extensions = store.head(), []
        for writer in range(3):
            keys += (some := [f"{turn} {writer} {n}" for n in range(1 + (turn + writer) % 3)])
            extensions.append(
                indexes.extend(state.repository.segments, state.state, "x", pl.DataFrame({"__key": some, "n": 0}))
            )
        for extension in extensions:
            state.repository.log.commit(
                lambda now, added=extension: structs.replace(now, indexes={"x": added.apply(now.indexes.get("x", ()))})
            )
    assert set(store.head().look_up("x", pl.Series(keys), {"__key": pl.String()})["__key"]) == set(keys)


def test_old_entries_of_the_log_are_emptied_and_a_stale_writer_still_commits(any_store):
    upload(any_store, "s", {"a": "0"})
    stale, log = any_store.media_set("t").write(), any_store.head().repository.log
    out = stale.__enter__()
    for _ in range(40):
        log.commit(lambda state: state)
    upload(any_store, "s", {"a": "1"}, mode="replace")
    any_store.gc()
    assert all(objects(any_store, "log").values())
    ma.Store().gc(**NOW)
    sizes = [size for name, size in sorted(objects(any_store, "log").items()) if name.endswith(".json")]
    assert not any(sizes[:9]) and all(sizes[-32:])
    out.put_media_item(b"late", "b")
    stale.__exit__(None, None, None)
    assert contents(ma.Store(), "t") == {"b": "late"}
    assert ma.Store().verify()


def test_a_commit_that_is_overtaken_by_a_whole_collection_is_made_again(store):
    upload(store, "s", {"a": "0"})
    overtaken = []

    def change(state):
        if not overtaken:
            other = ma.Store()
            overtaken.extend(other.head().repository.log.commit(lambda state: state) for _ in range(40))
            upload(other, "s", {"a": "1"}, mode="replace")
            other.gc(**NOW)
        return state

    assert store.head().repository.log.commit(change).number > 45
    assert contents(ma.Store(), "s") == {"a": "1"}


@pytest.mark.parametrize("number", [2, 3])
def test_an_entry_that_is_empty_too_soon_is_damage(store, number):
    for text in "abc":
        upload(store, "s", {"a": text})
    Path(store.url, f"log/{number:012}.json").write_bytes(b"")
    assert f"{number}.json is damaged" in ma.Store().verify().problems[0]
    with pytest.raises(ma.StoreError, match="damaged"):
        ma.Store().gc()
