"""What a source does alike on disk and in a bucket."""

import pytest

import media_assets as ma
from media_assets.sources.fetch.downloads import RemoteReader
from media_assets.sources.fetch.reading import LocalReader
from media_assets_tests.sources.running import commits, counts, run
from media_assets_tests.support import contents, upload


def numbered(count):
    return {f"{number:02}.txt": f"file {number}" for number in range(count)}


def test_added_changed_and_deleted_files_are_mirrored_and_no_other_is_read(store, place):
    source = ma.folder_source("files", place.url, settle=0)
    place.write({"a.txt": "a", "sub/b #1?%[x] é.txt": "b", "c.txt": "c", "empty": ""})
    assert ma.build(source)["files"].added == 4

    place.write({"a.txt": "A", "d.txt": "d"})
    place.delete("c.txt")
    summary = ma.build(source)["files"]

    assert (counts(summary), summary.processed) == ((1, 1, 1), 2)
    assert contents(store, "files") == {"a.txt": "A", "sub/b #1?%[x] é.txt": "b", "d.txt": "d", "empty": ""}
    before = commits(store)
    assert ma.build(source) == {}
    assert (run(source, store).processed, commits(store)) == (0, before)


def test_a_file_written_again_with_the_same_bytes_is_no_change(store, place):
    source = ma.folder_source("files", place.url, settle=0)
    for _ in range(2):
        place.write({"a.txt": "a"})
        run(source, store)
    assert store.media_set("files").version == 1
    assert not ma.plan(source).will_run


def test_a_missing_folder_is_an_error(store, place):
    with pytest.raises(ma.SourceError, match=r"files: .*mistyped.* Check the"):
        run(ma.folder_source("files", f"{place.url}/mistyped"), store)
    assert not store.sets()


@pytest.mark.parametrize(("held", "deleted", "stops"), [(2, 2, True), (20, 11, True), (20, 10, False), (19, 18, False)])
def test_a_mass_deletion_waits_for_confirmation(store, place, held, deleted, stops):
    source = ma.folder_source("files", place.url, settle=0)
    place.write(numbered(held))
    run(source, store)
    place.delete(*numbered(deleted))

    if stops:
        with pytest.raises(ma.SourceError, match=f"delete {deleted} of its {held} items.*CONFIRM_DELETE=files"):
            run(source, store)
        assert len(store.media_set("files")) == held
    assert run(source, store, confirm_delete=stops).removed == deleted


def test_moving_everything_needs_no_confirmation(store, place):
    source = ma.folder_source("files", place.url, settle=0)
    place.write(numbered(20))
    run(source, store)
    for path in numbered(20):
        place.move(path, f"moved/{path}")
    assert counts(run(source, store)) == (20, 0, 20)


def test_clutter_is_skipped_unless_it_is_asked_for(store, place):
    clutter = [".hidden", ".git/config", "x/Thumbs.db", "Desktop.ini", "x/@eaDir/t.jpg", "a.mp4.part", "b.CRDOWNLOAD"]
    clutter += ["~$a.docx", "a.jpg.filepart", "Photos Library.photoslibrary/originals/a.jpg", "__MACOSX/a.jpg"]
    clutter += [f"{name}/a.jpg" for name in ("#recycle", "#snapshot", "@Recycle", "@Recently-Snapshot", "$RECYCLE.BIN")]
    place.write(dict.fromkeys([*clutter, "x/kept.txt", "depart"], "text"))
    run(ma.folder_source("files", place.url, settle=0), store)
    assert set(contents(store, "files")) == {"x/kept.txt", "depart"}
    assert run(ma.folder_source("all", place.url, settle=0, skip_clutter=False), store).total == len(clutter) + 2


def test_globs_ignore_case_and_match_names_at_any_depth(store, place):
    place.write(dict.fromkeys(["a.JPG", "b.png", "raw/c.jpg", "trip/d.jpg", "trip/Raw/e.jpg"], "text"))
    cases = [
        ({"include": "*.jpg"}, "acde"),
        ({"include": "*.{jpg,png}", "exclude": "raw"}, "abd"),
        ({"include": "/*.jpg"}, "a"),
        ({"include": "trip/*.jpg"}, "d"),
        ({"include": ["TRIP", "b.*"]}, "bde"),
        ({"exclude": "trip/raw/"}, "abcd"),
        ({"exclude": "trip/*"}, "abc"),
    ]
    for number, (globs, expected) in enumerate(cases):
        run(ma.folder_source(f"set{number}", place.url, settle=0, **globs), store)
        paths = store.media_set(f"set{number}").dataframe()["path"]
        assert "".join(sorted(path[-5] for path in paths)) == expected, globs


def test_an_include_that_matches_no_file_is_an_error_unless_it_once_did(store, place):
    def inbox(include):
        return ma.folder_source("files", place.url, include=include, prune=False, settle=0)

    place.write({"trip/a.jpeg": "a", "notes.txt": "b"})
    for _ in range(2):
        with pytest.raises(ma.SourceError, match=r"include='\*\.jpg' matches none of the 2 .*'trip/a\.jpeg'"):
            run(inbox("*.jpg"), store)
        run(inbox("*.jpeg"), store)
    place.delete("trip/a.jpeg")
    assert run(inbox("*.jpeg"), store).total == 1


def test_a_store_inside_the_folder_is_skipped(place):
    store, source = ma.Store(f"{place.url}/store"), ma.folder_source("files", place.url, settle=0)
    place.write({"store.txt": "a"})
    run(source, store)
    assert (run(source, store).processed, contents(store, "files")) == (0, {"store.txt": "a"})
    with pytest.raises(ma.SourceError, match="the store is the source folder"):
        run(source, ma.Store(place.url))


def test_the_source_is_not_written_to_and_editing_it_leaves_the_store_alone(store, place):
    files = {"small": b"s", "large": b"l" * (5 << 20)}
    place.write(files)
    run(ma.folder_source("files", place.url, settle=0), store)
    assert place.read() == files
    place.write({path: data.upper() for path, data in files.items()})
    assert contents(store, "files") == {path: data.decode() for path, data in files.items()}


@pytest.mark.parametrize("size", [1, 2 << 20])
def test_a_reference_stores_no_bytes_and_never_gives_other_ones(store, place, tmp_path, size):
    place.write({"a": b"a" * size, "b": b"b" * size})
    run(ma.folder_source("files", place.url, copy=False, settle=0), store)
    item = store.media_set("files").get_media_item_by_path
    assert item("a").read() == b"a" * size
    assert not [*tmp_path.glob("store/packs"), *tmp_path.glob("store/blobs")]

    place.write({"a": b"A" * size})
    place.delete("b")
    for path in "ab":
        with pytest.raises(ma.TransientError):
            item(path).read()
        with pytest.raises(ma.TransientError), item(path).open() as stream:
            stream.read()


def test_turning_copy_on_stores_what_was_only_referenced(store, place):
    place.write({"a": "a"})
    for copy in (False, True):
        assert ma.build(ma.folder_source("files", place.url, copy=copy, settle=0))
    place.delete("a")
    assert contents(store, "files") == {"a": "a"}


def test_an_inbox_that_is_emptied_loses_nothing(store, place):
    source = ma.folder_source("inbox", place.url, prune=False, settle=0)
    for path in "ab":
        place.write({path: path})
        run(source, store)
        place.delete(path)
        run(source, store)
    assert contents(store, "inbox") == {"a": "a", "b": "b"}
    with pytest.raises(ma.DefinitionError, match="needs copy=True"):
        ma.folder_source("inbox", place.url, prune=False, copy=False)


def test_an_interrupted_ingest_resumes_after_its_last_increment(store, place, monkeypatch):
    for reader in (LocalReader, RemoteReader):
        monkeypatch.setattr(reader, "increment_files", 4)
    source = ma.folder_source("files", place.url, settle=0)
    place.write(numbered(10))

    def fail_the_second(transaction):
        if store.sets():
            raise KeyboardInterrupt
        transaction.commit()

    with pytest.raises(KeyboardInterrupt):
        run(source, store, commit=fail_the_second)
    assert len(store.media_set("files")) == 4
    summary = run(source, store)
    assert (summary.processed, summary.increments, contents(store, "files")) == (6, 2, numbered(10))


def test_what_someone_else_wrote_to_the_set_is_put_right(store, place):
    source = ma.folder_source("files", place.url, settle=0)
    place.write({"a": "a", "b": "b", "c": "c"})
    run(source, store)
    upload(store, "files", {"a": "other", "d": "d"}, delete=["b"])
    ma.build(source)
    assert contents(store, "files") == {"a": "a", "b": "b", "c": "c"}


def test_of_two_builds_at_once_one_commits(store, place, many_machines):
    source = ma.folder_source("files", place.url, settle=0)
    place.write({"a": "a"})

    def be_overtaken(transaction):
        run(source, store)
        transaction.commit()

    assert counts(run(source, store, commit=be_overtaken)) == (0, 0, 0)
    assert (store.media_set("files").version, contents(store, "files")) == (1, {"a": "a"})


@pytest.mark.parametrize("folder", ["", "https://user:secret@host/x", "s3://key:secret@bucket", "s3://"])
def test_what_is_no_folder_is_refused_without_being_repeated(folder):
    with pytest.raises(ma.DefinitionError, match="is not a folder") as refusal:
        ma.folder_source("files", folder)
    assert "secret" not in str(refusal.value)
