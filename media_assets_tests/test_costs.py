"""What a build costs, counted and not timed: storage requests, files read and rows scanned."""

import hashlib
import threading
import zlib
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import polars as pl
import pytest

import media_assets as ma
from media_assets.sources.fetch.local_files import ReadFiles
from media_assets.store import difference
from media_assets.store.objects.storage import Storage
from media_assets.store.rows import keys, listing, segments
from media_assets.store.rows.keys import FEW_KEYS, KEY
from media_assets.transforms.per_item import build as item_build
from media_assets.transforms.per_item import counting as call_counting
from media_assets.transforms.per_item import resolver
from media_assets.transforms.per_item.reconcile import Reconciliation
from media_assets.transforms.per_item.results import ResultCache
from media_assets_tests.support import command, contents, upload

_FULL = 200


@pytest.fixture
def counting(monkeypatch):
    """Counts what this process does. A segment that Polars reads in place counts with all its rows."""

    @contextmanager
    def counting():
        counts, read_parquet, scan_parquet = Counter(), pl.read_parquet, pl.scan_parquet

        lock = threading.Lock()

        def count(what):
            with lock:  # segments are read in several threads
                counts.update(what)

        def counted(function, *names):
            def call(*arguments, **options):
                count(names)
                return function(*arguments, **options)

            return call

        def read(data):
            rows = read_parquet(data)
            count({"rows": rows.height})
            return rows

        def scan(url, **options):
            count({"rows": scan_parquet(url, **options).select(pl.len()).collect().item()})
            return scan_parquet(url, **options)

        with monkeypatch.context() as patch:
            for method in ("exists", "list", "read"):
                patch.setattr(Storage, method, counted(getattr(Storage, method), "requests"))
            for method in ("write", "write_stream", "create", "delete"):
                patch.setattr(Storage, method, counted(getattr(Storage, method), "requests", "writes"))
            patch.setattr(ReadFiles, "run", counted(ReadFiles.run, "files"))
            patch.setattr(pl, "read_parquet", read)
            patch.setattr(pl, "scan_parquet", scan)
            yield counts

    return counting


@pytest.fixture
def small_segments(monkeypatch):
    """A few thousand items then lie in the store as millions would."""
    for name, value in {"FULL_ROWS": 2 * _FULL, "_READ_WHOLE_BYTES": 0, "_SEARCH_WHOLE_BYTES": 0}.items():
        monkeypatch.setattr(segments, name, value)


def two_steps(source, calls, **options):
    @ma.map_media(source, **options)
    def doubled(item):
        calls.note("doubled")
        return item.read() * 2

    @ma.map_rows(doubled, **options)
    def sizes(item):
        calls.note("sizes")
        return {"size": item.size}

    return sizes


def scattered(numbers, edition=""):
    """Paths in no order, so that the bounds of segments tell nothing."""
    return {hashlib.sha1(b"%d" % number).hexdigest(): f"{number}{edition}" for number in numbers}


def test_a_folder_costs_its_listing_and_the_files_that_changed(store, folder, calls, counting):
    folder.write({f"{number}.txt": str(number) for number in range(300)})
    defs = ma.to_definitions(two_steps(ma.folder_source("files", folder, settle=0), calls))

    instance = dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}})

    def materialize():
        calls.take()
        with counting() as counts:
            dg.materialize(defs.assets, resources=defs.resources, instance=instance)
        return counts

    materialize()
    idle = materialize()
    assert (idle["files"], idle["writes"], calls.take()) == (0, 0, [])
    assert idle["rows"] == 300  # the source's stamps
    assert idle["requests"] <= 25

    folder.write({"0.txt": "changed", "new.txt": "new"})
    folder.delete("1.txt")
    change = materialize()
    assert (change["files"], calls.take()) == (2, ["doubled"] * 2 + ["sizes"] * 2)
    assert change["writes"] <= 24
    assert change["requests"] <= 76


@pytest.mark.usefixtures("small_segments")
def test_an_increment_scans_no_more_rows_in_a_set_ten_times_as_large(tmp_path, calls, counting):
    def cost(size):
        store, steps = ma.Store(tmp_path / str(size)), two_steps("items", calls, batch_limit=_FULL)
        for start in range(0, size, _FULL):
            upload(store, "items", scattered(range(start, start + _FULL)))
        ma.build([steps], store=store)
        upload(store, "items", scattered([_FULL + 7], "changed"))
        calls.take()
        with counting() as counts:
            ma.build([steps], store=store.url)
        assert calls.take() == ["doubled", "sizes"]
        expected = scattered(range(size)) | scattered([_FULL + 7], "changed")
        assert dict(store.table("sizes").dataframe().rows()) == {path: 2 * len(text) for path, text in expected.items()}
        return counts

    small, large = cost(2 * _FULL), cost(20 * _FULL)
    assert 0 < large["rows"] <= small["rows"]
    # One more sieve for each further full segment, of five listings and of two indexes that are twice as long.
    # And one read for each index, of the bundle that keeps its segments out of every log entry.
    assert large["requests"] - small["requests"] <= 18 * (5 + 2 * 2) + 2


def test_opening_a_set_takes_few_requests_however_many_commits_came_before(store, counting):
    def cost():
        with counting() as counts:
            ma.Store(store.url).media_set("items").dataframe()
        return counts["requests"]

    for number in range(255):
        upload(store, "items", {f"{number}.txt": str(number)})
        if number == 9:
            early = cost()
    assert cost() <= 2 * early


@pytest.mark.usefixtures("small_segments")
def test_overwrites_and_deletions_are_found_through_sieves(store):
    expected = {}
    for edition in range(4):
        written, deleted = scattered(range(edition, 900, 3), str(edition)), scattered(range(edition, 900, 50))
        upload(store, "items", written, delete=deleted)
        expected = {path: text for path, text in expected.items() if path not in deleted} | written
    reopened = ma.Store(store.url)
    assert contents(reopened, "items") == expected
    assert len(reopened.media_set("items")) == len(expected)
    assert not reopened.verify().problems


@pytest.mark.usefixtures("small_segments")
def test_a_damaged_sieve_is_an_error_and_never_a_missing_item(store):
    for start in (0, _FULL):
        upload(store, "items", scattered(range(start, start + _FULL)))
    newest = store.head().manifest("items").ledger.segments[-1]
    with Path(store.url, newest.location).open("r+b") as file:
        file.seek(newest.sieve.start)
        file.write(bytes(newest.sieve.stop - newest.sieve.start))
    with pytest.raises(ma.MediaAssetsError, match="damaged"):
        upload(ma.Store(store.url), "items", scattered([_FULL], "again"))


@pytest.mark.usefixtures("small_segments")
def test_a_bulk_lookup_reads_no_segment_for_a_key_that_only_shares_a_hash(store, counting):
    held, twin = "plumless", "buckeroo"
    assert zlib.crc32(held.encode()) == zlib.crc32(twin.encode())
    upload(store, "items", {f"1{path}": text for path, text in scattered(range(_FULL)).items()})
    upload(store, "items", scattered(range(_FULL)) | {held: "held"})

    def rows_read(*paths):
        many = pl.Series([*paths, *(f"absent{number}" for number in range(2 * FEW_KEYS))])
        head = ma.Store(store.url).head()
        listing = head.repository.listing(head.manifest("items").ledger)
        with counting() as counts:
            return listing.get(many)[KEY].to_list(), counts["rows"]

    assert rows_read(twin) == ([], 0)
    assert rows_read(held) == rows_read(twin, held) == rows_read(held, twin) == ([held], _FULL + 1)


@pytest.mark.usefixtures("small_segments")
@pytest.mark.parametrize("few", [2, 20])
def test_many_changes_all_over_a_set_load_only_their_own_rows(store, calls, monkeypatch, few):
    files = {f"{number:04}": str(number) for number in range(8 * _FULL)}
    for start in range(0, len(files), _FULL):
        upload(store, "items", dict(list(files.items())[start : start + _FULL]))
    ma.build(sizes := two_steps("items", calls), store=store.url)
    calls.take()
    for module in (keys, segments):
        monkeypatch.setattr(module, "FEW_KEYS", few)
    loaded, narrowed = [], segments.Segments.narrowed

    def noted(files, among, sought, columns):
        parts = narrowed(files, among, sought, columns)
        loaded.append(sum(part.collect().height for part in parts) if sought else 0)
        return parts

    monkeypatch.setattr(segments.Segments, "narrowed", noted)
    upload(ma.Store(store.url), "items", changed := {path: f"new {path}" for path in list(files)[::40]})
    ma.build(sizes, store=store.url)
    assert len(calls.take()) == 2 * len(changed)
    assert len(changed) <= max(loaded) <= 2 * len(changed)
    assert contents(store, "doubled") == {path: 2 * text for path, text in (files | changed).items()}


def test_a_plan_counts_a_range_of_rows_at_a_time_and_each_item_once(store, calls, monkeypatch):
    @ma.map_rows("items")
    def sizes(item):
        calls.note(item.path)
        return {"size": item.size}

    upload(store, "items", scattered(range(100)))
    ma.build(sizes, store=store)
    calls.take()
    upload(store, "items", scattered(range(60), "a"))
    upload(store, "items", scattered(range(10), "b"), delete=list(scattered(range(10, 13))))
    monkeypatch.setattr(call_counting, "LIGHT_ITEMS", 7)
    sought, find = [], ResultCache.find
    monkeypatch.setattr(ResultCache, "find", lambda *it: sought.append(it[-1].height) or find(*it))
    planned = ma.plan(sizes, store=store).dataframe().filter(set="sizes").select("calls_min", "calls_max").row(0)
    assert (max(sought), sum(sought)) == (7, 57)
    ma.build(sizes, store=store)
    assert planned == (57, 57) and len(calls.take()) == 57


@pytest.mark.parametrize(("result_bytes", "commits"), [(1, 3), (1000, 11)])
def test_only_small_results_make_increments_larger(store, calls, monkeypatch, result_bytes, commits):
    for name, value in {"_USUAL_ITEMS": 10, "LIGHT_ITEMS": 50, "_LIGHT_ITEM_S": 60}.items():
        monkeypatch.setattr(item_build, name, value)
    monkeypatch.setattr(resolver, "_CHECKPOINT_CALLS", 7)
    upload(store, "items", files := scattered(range(110)))

    @ma.map_rows("items")
    def padded(item):
        calls.note(text := item.read().decode())
        return {"text": text * result_bytes}

    ma.build([padded], store=store)
    table = store.table("padded")
    assert dict(table.dataframe().rows()) == {path: text * result_bytes for path, text in files.items()}
    assert (len(table.history()), calls.take()) == (commits, sorted(files.values()))


def test_kept_results_are_counted_and_reused_in_large_lookups(store, monkeypatch):
    """Each lookup reads the whole index of results, so their number decides the cost."""
    upload(store, "items", scattered(range(10_100)))

    @ma.map_rows("items", max_recompute=10)
    def sizes(item):
        return {"size": item.size}

    ma.build([sizes], store=store)
    with store.table("sizes").write(mode="replace"):
        pass
    monkeypatch.setattr(item_build, "_USUAL_ITEMS", 1000)
    sought, find = [], ResultCache.find
    monkeypatch.setattr(ResultCache, "find", lambda *it: sought.append(it[-1].height) or find(*it))
    assert ma.build([sizes], store=store)["sizes"].processed == 0
    assert sought == [10_100, 1000, 9100]


@pytest.mark.parametrize("is_behind", [False, True])
def test_the_build_after_a_purge_looks_only_at_what_changed(store, monkeypatch, is_behind):
    @ma.map_media("items")
    def upper(item):
        return item.read().upper()

    @ma.map_rows(upper, keep="size")
    def texts(item):
        return {"text": item.read().decode()}

    @ma.map_rows(texts)
    def lengths(row):
        return {"length": len(row["text"])}

    upload(store, "items", files := scattered(range(100)))
    ma.build([lengths], store=store)
    if is_behind:
        upload(store, "items", {"new": "new"})
    for path in list(files)[:2]:
        store.purge("items", path)
    settled, resolve = [], Reconciliation.resolve
    monkeypatch.setattr(Reconciliation, "resolve", lambda *it: settled.extend(it[1]) or resolve(*it))
    ma.build([lengths], store=store)
    assert settled == ["new"] * 3 * is_behind
    assert len(ma.Store().table("lengths")) == 98 + is_behind


def test_a_replace_and_a_recompute_compare_a_range_of_keys_at_a_time(store, monkeypatch):
    @ma.map_media("items")
    def upper(item):
        return item.read().upper()

    def changes(built):
        return built.added, built.changed, built.removed, built.total

    upload(store, "items", files := scattered(range(1000)))
    ma.build([upper], store=store)
    monkeypatch.setattr(listing, "_RANGE_ROWS", 200)
    compared, sides = [], difference._sides
    monkeypatch.setattr(difference, "_sides", lambda *it: compared.append(it[-1].len()) or sides(*it))
    paths = list(files)
    files = scattered(range(100, 1030)) | dict.fromkeys(paths[100:120], "other")
    upload(store, "items", files, mode="replace")
    assert sum(compared) == 1030 and max(compared) < 300
    assert changes(ma.build([upper], store=store)["upper"]) == (30, 20, 100, 930)
    assert contents(store, "upper") == {path: text.upper() for path, text in files.items()}

    upload(store, "items", files, mode="replace")  # which gives each item a new id
    assert changes(ma.build([upper], store=store, strategy="forced")["upper"]) == (0, 0, 0, 930)
    origins, ids = store.media_set("upper").dataframe()["derived_from"], store.media_set("items").dataframe()[:, 0]
    assert origins.to_list() == ids.to_list() and len(store.media_set("items")) == 930


def test_a_worker_that_imports_a_pipeline_loads_no_library_that_only_a_build_needs():
    script = (
        "import sys, media_assets as ma, media_assets.compute.worker; ma.folder_source('files', 'media'); "
        "ma.map_rows, ma.to_definitions; print(*sys.modules)"
    )
    loaded = command("python", "-c", script).stdout.split()
    assert {"asyncio", "dagster", "fsspec", "numpy", "psutil", "tenacity", "wcmatch"}.isdisjoint(loaded)
