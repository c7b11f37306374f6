"""What a manifest's rows do to a set."""

import csv
import json
import os
from datetime import datetime

import polars as pl
import pytest

import media_assets as ma
from media_assets.sources.fetch.local_files import ReadFiles
from media_assets.sources.fetch.reading import LocalReader
from media_assets_tests.sources.running import commits, errors, failures, properties, results, run
from media_assets_tests.support import command, contents, files_under, upload

KEYED = "filename,constraint_id,label"


@pytest.fixture(autouse=True)
def _files(folder):
    folder.write({"a.txt": "abc", "b.txt": "b", "sub/c.md": "c"})


@pytest.fixture
def reads(monkeypatch):
    noted, read = [], ReadFiles.run
    monkeypatch.setattr(ReadFiles, "run", lambda job, task: noted.append(os.path.basename(task[0])) or read(job, task))
    return noted


def stored_bytes(store):
    return files_under(f"{store.url}/packs")


def test_without_a_constraint_an_item_has_its_file_s_path(store, load, folder):
    load("filename,age", "./a.txt,3", f"{folder.root}/b.txt,", "sub/../sub/c.md,10")
    assert properties(store) == {"a.txt": {"age": 3}, "b.txt": {}, "sub/c.md": {"age": 10}}
    assert store.media_set("pets").dataframe(metadata=True)["age"].to_list() == [3, None, 10]


def test_keys_make_the_path_and_keep_their_text(store, load):
    load("filename,constraint_owner,id,constraint_id", "a.txt,ann,007,007", "sub/c.md,ann,7,7", "b.txt,ann,,7.0")
    assert contents(store, "pets") == {"ann/007.txt": "abc", "ann/7.md": "c", "ann/7.0.txt": "b"}
    assert properties(store)["ann/7.md"] == {"owner": "ann", "id": "7"}


def test_rows_add_update_replace_or_change_nothing(store, load, folder, reads):
    load(KEYED, "a.txt,1,dog", "b.txt,2,cat", "sub/c.md,3,eel")
    ids, packs = dict(store.media_set("pets").dataframe()["path", "media_item_rid"].rows()), stored_bytes(store)
    reads.clear()

    assert results(load(KEYED, "a.txt,1,wolf")) == ["updated"]
    assert (stored_bytes(store), reads, contents(store, "pets")["1.txt"]) == (packs, [], "abc")

    folder.write({"b.txt": "B", "d.txt": "d"})
    rows = (KEYED, "a.txt,1,wolf", "b.txt,2,cat", "sub/c.md,3,eel", "d.txt,4,owl")
    assert results(load(*rows)) == ["unchanged", "replaced", "unchanged", "added"]
    now = dict(store.media_set("pets").dataframe(deduplicate_by_path=False)["path", "media_item_rid"].rows())
    assert (now["2.txt"] != ids["2.txt"], now["3.md"] == ids["3.md"]) == (True, True)
    assert sorted(reads) == ["b.txt", "d.txt"]

    before = commits(store)
    assert (load(*rows).counts["unchanged"], commits(store), len(reads)) == (4, before, 2)


def test_an_entity_is_found_by_its_key_when_its_extension_changes(store, load, folder):
    load(KEYED, "a.txt,1,dog", "b.txt,2,cat")
    folder.write({"b.md": "b"})
    assert results(load(KEYED, "sub/c.md,1,dog", "b.md,2,cat")) == ["replaced", "updated"]
    assert contents(store, "pets") == {"1.md": "c", "2.md": "b"}


def test_an_update_clears_an_emptied_cell_and_keeps_what_has_no_column(store, load):
    load("filename,label,age,colour", "a.txt,dog,3,red")
    load("filename,label,age", "a.txt,wolf,")
    assert properties(store) == {"a.txt": {"label": "wolf", "colour": "red"}}


def test_a_key_that_matches_two_items_or_another_s_path_is_a_bad_row(store, load):
    load("filename,constraint_id,kind", "a.txt,1,dog", "b.txt,2,dog")
    report = load("filename,constraint_kind", "a.txt,dog", "b.txt,1")
    assert "Both '1.txt' and '2.txt'" in errors(report)[2]
    assert "another key is at '1.txt'" in errors(report)[3]
    assert contents(store, "pets") == {"1.txt": "abc", "2.txt": "b"}


@pytest.mark.parametrize(
    ("gate", "stored", "cell", "same_blob", "other_blob"),
    [
        ("updateif_v", "x", "y", "updated", "replaced"),
        ("updateif_v", "x", "x", "skipped", "replaced"),
        ("updateif>_v", "9", "10", "updated", "replaced"),
        ("updateif>_v", "10", "9", "skipped", "skipped"),
        ("updateif>_v", "2", "2.0", "skipped", "replaced"),
        ("updateif_<v", "9", "10", "updated", "replaced"),
        ("updateif<_v", "9", "10", "skipped", "skipped"),
        ("updateif_>v", "10", "9", "updated", "replaced"),
        ("updateif>_v", "31.12.2023", "2024-01-01", "updated", "replaced"),
        ("updateif>_v", "2024-01-01T00:30Z", "2024-01-01T01:00+02:00", "skipped", "skipped"),
        ("updateif>_v", "3", "soon", "failed", "failed"),
        ("updateif>_v", "3", "", "failed", "failed"),
    ],
)
def test_gates_decide_whether_a_row_counts(store, load, gate, stored, cell, same_blob, other_blob):
    header = f"filename,constraint_id,label,v,{gate}"
    load(header, f"a.txt,1,old,{stored},{stored}", f"a.txt,2,old,{stored},{stored}")
    report = load(header, f"a.txt,1,new,{cell},{cell}", f"b.txt,2,new,{cell},{cell}")
    assert results(report) == [same_blob, other_blob]
    assert properties(store)["1.txt"]["label"] == ("new" if same_blob == "updated" else "old")
    assert contents(store, "pets")["2.txt"] == ("b" if other_blob == "replaced" else "abc")


def test_all_gates_must_hold_and_a_shut_out_file_is_not_read(store, load, reads):
    header = "filename,constraint_id,updateif>_major,updateif>_minor"
    load(header, "a.txt,1,1,1", "a.txt,2,1,1")
    reads.clear()
    assert results(load(header, "b.txt,1,2,0", "a.txt,2,2,2")) == ["skipped", "updated"]
    assert (properties(store)["2.txt"], reads) == ({"id": "2", "major": 2, "minor": 2}, [])


def test_generated_columns_are_filled_and_the_date_changes_nothing(store, load):
    header = "filename,label,gen_blobsha1_sha,gen_blobsize_bytes,gen_insertdate_at"
    load("filename,label", "a.txt,dog")
    assert results(load(header, "a.txt,dog,,,")) == ["updated"]
    first = properties(store)["a.txt"]
    assert (first["sha"], first["bytes"]) == ("a9993e364706816aba3e25717850c26c9cd0d89d", 3)
    assert isinstance(first["at"], datetime)
    assert results(load(header, "a.txt,dog,,,")) == ["unchanged"]
    load(header, "a.txt,wolf,,,")
    assert properties(store)["a.txt"] == first | {"label": "wolf"}


def test_a_gate_on_a_generated_property_compares_the_file(store, load):
    header = "filename,constraint_id,gen_blobsize_n,updateif>_n"
    load(header, "a.txt,1,,", "b.txt,2,,")
    assert results(load(header, "b.txt,1,,", "a.txt,2,,")) == ["skipped", "replaced"]
    assert contents(store, "pets") == {"1.txt": "abc", "2.txt": "abc"}


def test_a_missing_row_stays_unless_a_load_without_errors_prunes(store, load):
    load(KEYED, "a.txt,1,dog", "b.txt,2,cat")
    assert results(load(KEYED, "a.txt,1,dog")) == ["unchanged"]
    assert results(load(KEYED, "a.txt,1,dog", "lost.txt,3,eel", prune=True)) == ["unchanged", "failed"]
    version = store.media_set("pets").version
    assert results(load(KEYED, "a.txt,1,dog", "sub/c.md,3,eel", prune=True)) == ["unchanged", "added", "pruned"]
    assert (set(contents(store, "pets")), store.media_set("pets").version) == ({"1.txt", "3.md"}, version + 1)


def test_pruning_everything_waits_for_confirmation(store, load):
    load(KEYED, "a.txt,1,dog")
    with pytest.raises(ma.SourceError, match="would delete 1 of its 1 items"):
        load(KEYED, prune=True)
    assert results(load(KEYED, prune=True, confirm_delete=True)) == ["pruned"]


def test_items_of_an_old_load_can_be_deleted_by_a_filter(store, load, reads):
    load("filename,load", "a.txt,1", "b.txt,1")
    load("filename,load", "a.txt,2")
    with store.media_set("pets").write() as out:
        out.delete_media_items(pl.col("load") < 2)
    assert list(properties(store)) == ["a.txt"]
    reads.clear()
    assert (results(load("filename,load", "a.txt,2", "b.txt,2")), reads) == (["unchanged", "added"], ["b.txt"])


def test_bad_rows_are_reported_by_line_and_the_others_load(store, load):
    bad = {
        "lost.txt,2,cat": "no file 'lost.txt'",
        "b.txt,1,dog": "Line 2 has the same key",
        "b.txt,,cat": "constraint_id is empty",
        ",3,cat": "filename is empty",
        "b.txt,4,big,cat": "4 cells",
        "b.txt,5": "2 cells",
        "sub,6,cat": "not a regular file",
        "b.txt,../7,cat": "cannot be an item's path",
        "b.txt,1.23457E+11,cat": "rounded its key",
        "b\0.txt,8,cat": "cannot be a file's name",
        'b.txt,9,"cat': "not valid CSV",
    }
    report = load(KEYED, 'a.txt,1,"two\nlines"', *bad, "b.txt,10,cat", "b.txt,10,cat")
    assert list(errors(report)) == list(range(4, 4 + len(bad)))
    for error, cause in zip(errors(report).values(), bad.values(), strict=True):
        assert cause in error
    assert contents(store, "pets") == {"1.txt": "abc", "10.txt": "b"}
    assert sum(report.counts.values()) == len(bad) + 3


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("", "no header with a location column"),
        ("filenames,id", "Did you mean 'filename'"),
        ("filename,url", "both filename and url"),
        ("filename,Id,ID", "'id' twice"),
        ("filename,gen_md5_x", "follows no convention"),
        ("filename,updateif>=_x", "follows no convention"),
        ("filename,constraint_", "follows no convention"),
        ("filename,id,constrant_id", "follows no convention"),
        ("filename,n,gen_blobsize_n", "so does another column"),
    ],
)
def test_a_bad_header_stops_the_load_before_anything_is_read(store, load, reads, header, cause):
    with pytest.raises(ma.SourceError, match=f"pets: nothing was loaded from .*pets.csv: .*{cause}"):
        load(header, "a.txt,1")
    assert (reads, commits(store)) == ([], 0)


def test_a_manifest_reads_outside_its_folder_only_where_that_is_allowed(store, load, folder, tmp_path, reads):
    outside = tmp_path / "media-too"
    outside.mkdir()
    (outside / "x.txt").write_text("x")
    (folder.root / "link.txt").symlink_to(outside / "x.txt")
    (folder.root / "linked").symlink_to(outside)
    ways = (outside / "x.txt", "../media-too/x.txt", "..\\media-too\\x.txt", "link.txt", "linked/x.txt")
    rows = ["filename,constraint_id", *(f"{way},{number}" for number, way in enumerate(ways))]

    report = load(*rows, "../media-too/absent.txt,9")
    assert [("outside the manifest's folder" in error) for error in errors(report).values()] == [True] * 6
    assert not reads
    assert results(load(*rows, allow_folders=outside)) == ["added"] * 5


def test_aperturedb_s_column_conventions_load_once_the_folder_is_allowed(store, load, tmp_path):
    for name in ("file1", "file2"):
        (tmp_path / f"{name}.jpg").write_text(name)
    header = "filename,id,label,constraint_id,format,dataset_ver,updateif>_dataset_ver,gen_blobsha1_sha"
    rows = (f"{tmp_path}/file1.jpg,32,dog,32,jpg,2,2,", f"{tmp_path}/file2.jpg,42,cat,42,png,2,2,")
    assert results(load(header, *rows, allow_folders=[tmp_path])) == ["added", "added"]
    found = properties(store)["42.jpg"]
    assert (len(found.pop("sha")), found) == (40, {"id": "42", "label": "cat", "format": "png", "dataset_ver": 2})


def test_a_dry_run_reports_what_the_load_then_does_and_writes_nothing(store, load):
    load(KEYED, "a.txt,1,dog", "b.txt,2,cat", "b.txt,3,cat")
    rows, before = (KEYED, "a.txt,1,wolf", "sub/c.md,2,cat", "a.txt,4,dog"), files_under(store.url)
    dry = load(*rows, prune=True, dry_run=True)
    assert (results(dry), files_under(store.url)) == (["updated", "replaced", "added", "pruned"], before)
    assert load(*rows, prune=True).rows.equals(dry.rows)


def test_a_long_load_commits_in_increments(store, load, monkeypatch):
    monkeypatch.setattr(LocalReader, "increment_files", 2)
    assert load(KEYED, *(f"a.txt,{number},dog" for number in range(5))).counts["added"] == 5
    assert store.media_set("pets").history()["added"].to_list() == [2, 2, 1]


def test_a_load_on_a_branch_starts_from_main_and_leaves_it_alone(store, folder):
    upload(store, "pets", {"old": "old"})
    folder.write({"pets.csv": "filename\na.txt\n"})
    ma.manifest_source("pets", folder.root / "pets.csv").load(store.on_branch("try"))
    assert (set(contents(store.on_branch("try"), "pets")), set(contents(store, "pets"))) == ({"old", "a.txt"}, {"old"})


def test_changed_properties_rerun_only_the_functions_that_look_at_them(store, folder, calls):
    pets = ma.manifest_source("pets", folder.root / "pets.csv")

    @ma.map_media(pets)
    def shouted(item):
        calls.note("shouted")
        return item.read().upper()

    @ma.map_rows(pets)
    def labels(item):
        calls.note("labels")
        return {"label": item.metadata["label"]}

    folder.write({"pets.csv": f"{KEYED}\na.txt,1,dog\nb.txt,2,cat\n"})
    ma.build(shouted, labels)
    calls.take()
    folder.write({"pets.csv": f"{KEYED}\na.txt,1,wolf\nb.txt,2,cat\n"})
    tally = ma.build(shouted, labels)["pets"].tally
    assert (calls.take(), tally["updated"], tally["unchanged"]) == (["labels"], 1, 1)

    folder.write({"b.txt": "other"})
    ma.build(shouted, labels)
    assert (calls.take(), contents(store, "shouted")["2.txt"]) == (["labels", "shouted"], "OTHER")
    assert ma.build(shouted, labels) == {}


def test_a_source_lists_its_bad_rows_until_they_are_mended(store, folder):
    folder.write({"pets.csv": "filename\na.txt\nlate.txt\n"})
    pets = ma.manifest_source("pets", folder.root / "pets.csv")
    assert run(pets, store).failed == 1
    assert failures(store, "pets")["pets.csv:3"].startswith("Line 3: There is no file 'late.txt'")
    assert not ma.plan(pets).will_run
    folder.write({"late.txt": "late"})
    assert (ma.build(pets)["pets"].added, failures(store, "pets")) == (1, {})


def test_the_command_loads_reports_and_writes_no_formula(store, folder, tmp_path):
    folder.write({"pets.csv": 'filename,constraint_id\na.txt,=1+1\nb.txt,"x;@SUM(1)"\nlost.txt,2\n'})
    done = command("media-assets", "load", "pets", folder.root / "pets.csv", "--report", "report.csv", check=False)

    assert done.returncode == 1
    assert "2 added, 0 updated, 0 replaced, 0 unchanged, 0 skipped, 0 pruned, 1 failed" in done.stdout
    assert "Line 4: There is no file" in done.stderr
    with open(tmp_path / "report.csv", encoding="utf-8-sig") as report:
        assert [row["path"] for row in csv.DictReader(report)] == ["'=1+1.txt", "x;'@SUM(1).txt", ""]

    folder.write({"pets.csv": "filename,constraint_id\na.txt,=1+1\n"})
    done = command("media-assets", "load", "pets", folder.root / "pets.csv", "--prune", "--dry-run", "--json")
    assert (json.loads(done.stdout)["pruned"], len(store.media_set("pets"))) == (1, 2)


def test_a_sample_of_a_source_reads_only_the_chosen_files(store, folder, reads):
    folder.write({"pets.csv": "filename\nb.txt\na.txt\n"})
    for source in (ma.manifest_source("pets", folder.root / "pets.csv"), ma.folder_source("files", folder)):
        run(source.only(lambda paths: paths.sort().head(1)), store)
        assert contents(store, source.name) == {"a.txt": "abc"}
    assert reads == ["a.txt"] * 2


@pytest.mark.parametrize(("old", "new"), [("v9", "v10"), ("1.2.9", "1.2.10"), ("9,5", "10,25"), ("1,25", "1,5")])
def test_numbers_in_a_column_of_text_are_not_ordered_by_their_first_digit(load, old, new):
    def result(file, version):
        return results(load("filename;constraint_id;updateif>_v", f"{file};1;{version}", "b.txt;2;unknown"))[0]

    assert [result("a.txt", old), result("b.txt", new), result("a.txt", old)] == ["added", "replaced", "skipped"]


@pytest.mark.parametrize(("old", "new"), [("15.01.24", "02.02.24"), ("15.01.2024", "02.02.2024"), ("9/1/23", "2/2/24")])
def test_dates_that_were_kept_as_text_cannot_roll_an_item_back(store, load, old, new):
    header, other = "filename;constraint_id;updateif>_day", "b.txt;2;unknown"
    load(header, f"a.txt;1;{new}", other)
    assert "give their format" in errors(load(header, f"b.txt;1;{old}", other))[2]
    assert contents(store, "pets")["1.txt"] == "abc"


def test_dates_that_were_stored_as_text_are_read_once_their_format_is_given(load):
    header, types = "filename;constraint_id;updateif>_day", {"day": "%d.%m.%y"}
    load(header, "a.txt;1;02.02.24")
    assert results(load(header, "b.txt;1;15.01.24", types=types)) == ["skipped"]
    assert results(load(header, "b.txt;1;01.03.24", types=types)) == ["replaced"]


def test_a_column_title_may_be_wrapped_in_its_cell(store, load):
    report = load('filename,"Weight', 'in kg"', "a.txt,3", "missing.txt,4")
    assert (properties(store), list(errors(report))) == ({"a.txt": {"weight_in_kg": 3}}, [4])


@pytest.mark.parametrize("touched", [False, True])
@pytest.mark.parametrize("key", ["id", "code"])
def test_with_prune_a_renamed_column_gives_what_a_fresh_load_would(store, folder, load, key, touched):
    folder.write({"a.txt": "a"})
    load("filename,constraint_id,label,gen_blobsize_size", "a.txt,1,dog,", prune=True)
    if touched:
        folder.write({"a.txt": "a"})
    assert results(load(f"filename,constraint_{key},kind", "a.txt,1,dog", prune=True)) == ["updated"]
    assert properties(store) == {"1.txt": {key: "1", "kind": "dog"}}


@pytest.mark.parametrize("fault", ["missing.txt,cat", "b.txt,cat"])
def test_a_load_with_errors_prunes_no_property(store, folder, load, permissions_apply, fault):
    folder.write({"a.txt": "a", "b.txt": "b"})
    (folder.root / "b.txt").chmod(0)
    load("filename,label", "a.txt,dog", prune=True)
    assert results(load("filename,kind", "a.txt,dog", fault, prune=True)) == ["updated", "failed"]
    assert properties(store) == {"a.txt": {"label": "dog", "kind": "dog"}}
    load("filename,kind", "a.txt,dog", prune=True)
    assert properties(store) == {"a.txt": {"kind": "dog"}}
