"""Files that are media in name only, and files whose type is known better than when they were stored."""

import pytest

import media_assets as ma
from media_assets_tests.media.files import image_item, quadrants

JPEG, PDF = (image_item(quadrants(), format).read() for format in ("jpeg", "pdf"))
DAMAGED = {
    "empty.jpg": b"",
    "zeros.JPG": bytes(5000),
    "header.jpeg": bytes(20) + JPEG[20:],
    "login.pdf": b"<!DOCTYPE html><title>Sign in</title>",
}


def sizes_of(source, calls, accepts):
    @ma.map_rows(source, accepts=accepts, workers=1)
    def sizes(item):
        calls.note(item.label)
        return {"size": item.size}

    return sizes


def test_a_name_that_claims_an_accepted_type_fails_without_a_call(store, folder, calls):
    others = {"notes.txt": "words", "main.ts": "let a", "song.mp3": b"", "photo.jpg.json": "{}"}
    folder.write(DAMAGED | others | {"photo.jpg": JPEG})
    sizes = sizes_of(ma.folder_source("files", folder), calls, ("image/*", "video/*", "application/pdf"))
    ma.build(sizes)
    errors = dict(store.table("sizes").failures()["path", "error"].rows())
    assert (calls.take(), errors.keys()) == (["photo.jpg"], DAMAGED.keys())
    assert "'empty.jpg' is named like image/jpeg, but it is empty. Replace" in errors["empty.jpg"]
    assert "application/pdf, but its contents are no known media (text/plain)" in errors["login.pdf"]
    assert ma.build(sizes) == {}

    folder.write({"photo.jpg": bytes(len(JPEG)), "empty.jpg": JPEG})
    folder.move("login.pdf", "login.html")
    folder.delete("zeros.JPG")
    ma.build(sizes)
    assert store.table("sizes").dataframe()["path"].to_list() == ["empty.jpg"]
    assert (calls.take(), sorted(store.table("sizes").failures()["path"])) == ([], ["header.jpeg", "photo.jpg"])


@pytest.mark.parametrize(("accepts", "called"), [((), 4), ("*", 4), ("text/*", 2), ("application/pdf", 0)])
def test_only_a_type_that_is_asked_for_can_be_claimed(store, folder, calls, accepts, called):
    folder.write(DAMAGED)
    ma.build(sizes_of(ma.folder_source("files", folder), calls, accepts))
    assert (len(calls.take()), store.table("sizes").failures().height) == (called, int(not called))


@pytest.mark.parametrize("kind", ["folder", "reference", "manifest"])
def test_a_type_that_is_known_better_is_corrected_and_nothing_else_runs(store, folder, calls, monkeypatch, kind):
    files = {"late.pdf": b"\x1b%-12345X\0\n" + PDF, "plain.pdf": PDF, "other.bin": b"\0\1\2", "notes.txt": b"words"}
    folder.write(files)
    if kind == "manifest":
        folder.write({"list.csv": "\n".join(["filename", *files])})
        source = ma.manifest_source("files", folder.root / "list.csv")
    else:
        source = ma.folder_source("files", folder, copy=kind == "folder")
    sizes = sizes_of(source, calls, "application/pdf")
    with monkeypatch.context() as earlier:
        earlier.setattr("media_assets.formats.REVISION", 0)
        earlier.setattr("media_assets.store.media.mime._late_pdf", lambda head: None)
        ma.build(sizes)
    before = store.media_set("files").dataframe()
    assert calls.take() == ["plain.pdf"]

    ma.build(sizes)
    changed = store.media_set("files").dataframe().join(before, on="media_item_rid", how="anti")
    assert changed["path", "mime"].rows() == [("late.pdf", "application/pdf")]
    assert (calls.take(), store.table("sizes").failures().height, ma.build(sizes)) == (["late.pdf"], 0, {})


def test_a_revision_of_one_function_spares_those_who_do_not_use_it(store, calls, monkeypatch):
    with store.media_set("pictures").write() as out:
        out.put_media_item(JPEG, "a.jpg")

    @ma.map_rows("pictures", workers=1)
    def widths(item):
        calls.note("widths")
        return {"width": ma.images.probe(item).width}

    @ma.map_media("pictures", workers=1)
    def small(item):
        calls.note("small")
        return ma.images.thumbnail(item)

    ma.build(widths, small)
    calls.take()
    monkeypatch.setattr(ma.images, "REVISIONS", {**ma.images.REVISIONS, "probe image/jpeg": 99})
    ma.build(widths, small)
    assert calls.take() == ["widths"]
