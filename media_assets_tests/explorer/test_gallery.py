"""Galleries, previews and reports, opened as by a double click."""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest
from PIL import Image

import media_assets as ma
from media_assets_tests.explorer.looking import HOSTILE, fits, has_pictures, least_contrast, lists, shows
from media_assets_tests.media import files
from media_assets_tests.support import upload

in_browser = pytest.mark.browser


def visit(page, file, address=""):
    page.goto(f"{Path(file).resolve().as_uri()}#{address}")


@in_browser
def test_a_preview_shows_inputs_beside_results_and_all_text_stays_text(page, store, jpeg):
    with store.media_set("photos").write() as out:
        for path, colour in zip(HOSTILE, ("red", "green", "blue", "gold"), strict=True):
            out.put_media_item(jpeg(colour), path)

    @ma.map_media("photos")
    def small(item):
        if "7*7" in item.path:
            raise ValueError("<b>bold</b>")
        return ma.images.thumbnail(item, 32)

    visit(page, ma.gallery(ma.preview(small), "look"))
    shows(page, ".entry h3", sorted(HOSTILE))
    shows(page, ".entry a:last-child", [*sorted(HOSTILE[:3]), ""], "each.title")
    has_pictures(page, ".list", [64, 32] * 3 + [64])
    page.click("text=1 failed")
    shows(page, ".entry .ma-error", ["ValueError: <b>bold</b>"])
    assert "calling.py" not in page.inner_text(".ma-failed pre")
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    assert fits(page) and least_contrast(page) >= 4.5


@in_browser
def test_each_page_stands_beside_its_own_result_or_error_in_every_form(page, store, cli):
    book, (first, *others) = io.BytesIO(), [Image.new("RGB", (10 * number, 80)) for number in range(1, 6)]
    first.save(book, "pdf", save_all=True, append_images=others)
    with store.media_set("books").write() as out:
        out.put_media_item(book.getvalue(), "a.pdf")
    Path("pipeline.py").write_text("""
import media_assets as ma

@ma.map_rows("books")
def pages(item):
    return [{"page": number + 1} for number in range(ma.pdf.page_count(item))]

@ma.map_rows(pages)
def tens(row):
    assert row["page"] not in (3, 5), f"bad {row['page']}"
    return {"ten": row["page"] * 10} if row["page"] > 1 else None

defs = ma.to_definitions(tens)
""")
    expected = ["page: 1 Nothing", "page: 2 ten: 20", "page: 3 bad 3", "page: 4 ten: 40", "page: 5 bad 5"]
    read = r"each.textContent.match(/page: \d|Nothing|ten: \d+|bad \d/g).slice(0, 2).join(' ')"
    lines = [line for line in cli("preview", "tens", "--gallery", "look").out.splitlines() if line.startswith(" a.pdf")]
    assert all(
        each[:7] in line and each[8:].replace("Nothing", "") in line for each, line in zip(expected, lines, strict=True)
    )
    page.set_viewport_size({"width": 1280, "height": 1400})
    visit(page, "look/index.html")
    shows(page, ".ma-strip", expected, read)
    has_pictures(page, ".list", [160, 320, 480, 640, 800])

    from pipeline import tens

    from media_assets.explorer.notebook import html_of

    page.goto("about:blank")
    page.set_content(html_of(ma.preview(tens)))
    shows(page, ".ma-strip", expected, read)


@in_browser
def test_a_function_of_whole_sets_has_its_input_and_output_apart(page, store):
    upload(store, "texts", {"a.txt": "hello"})

    @ma.transform(src=ma.MediaSetInput("texts"), out=ma.MediaSetOutput("joined"))
    def join(src, out):
        out.put_media_item(b"HELLO", "all.txt")

    visit(page, ma.gallery(ma.preview(join), "look"))
    shows(page, "h1, .list pre", ["Output: joined", "HELLO"])
    page.click(".sidebar >> text=Input")
    shows(page, "h1, .list pre", ["Input: texts", "hello"])


@in_browser
@pytest.mark.parametrize("count", [5000, pytest.param(100_000, marks=pytest.mark.long)])
def test_many_items_are_scrolled_and_filtered(page, store, count):
    paths = [f"{number // 1000:02}/Item {number:05}.bin" for number in range(count)]
    upload(store, "many", dict.fromkeys(paths, "\0"))
    visit(page, ma.gallery(store.media_set("many"), "look"))
    shows(page, ".count", [f"{count:,} in all"])
    page.press(".list a", "End")
    shows(page, ":focus b", paths[-1:])
    assert page.evaluate("document.querySelectorAll('*').length") < 500
    page.fill(".toolbar > input", "item 02/ 777.")
    lists(page, "02/Item 02777.bin")


@in_browser
def test_a_table_has_pictures_and_is_filtered_by_all_of_each_value(page, store, jpeg):
    with store.media_set("photos").write() as out:
        for colour in ("red", "blue"):
            out.put_media_item(jpeg(colour), f"{colour}.jpg")
    with store.table("labels").write(key="path") as out:
        values = {"tags": [["x"] * 99 + ["late"], []], "text": ["", "x " * 999 + "Café"], "n": [10, 9]}
        out.write_dataframe(pl.DataFrame({"path": ["blue.jpg", "red.jpg"], **values}))
    visit(page, ma.gallery(store.table("labels"), "look"))
    has_pictures(page, ".list", [64, 64])
    page.click(".heading >> text='n'")
    lists(page, "red.jpg:1", "blue.jpg:1")
    for words, found in {"late": "blue.jpg:1", "cafe": "red.jpg:1"}.items():
        page.fill(".toolbar > input", words)
        lists(page, found)
    page.reload()
    lists(page, "red.jpg:1")
    assert page.input_value(".toolbar > input") == "cafe"
    visit(page, "look/index.html", 'where=["n",">","9"]')
    lists(page, "blue.jpg:1")


@in_browser
def test_a_gallery_says_why_a_picture_is_missing_and_fails_if_its_files_are_away(page, store, folder, jpeg, cli):
    folder.write({"good.jpg": jpeg("red"), "torn.jpg": jpeg("gold")[:200]})
    with ThreadPoolExecutor() as threads:  # away from Playwright's event loop
        threads.submit(ma.build, ma.folder_source("photos", folder, copy=False, settle=0)).result()
    folder.root.rename("away")
    assert "lacks 2 of its items" in cli("gallery", "photos", "look", code=1).err
    visit(page, "look/index.html")
    shows(page, ".ma-reason", [True, True], "each.textContent.includes('cannot be read for now')")
    Path("away").rename(folder.root)
    cli("gallery", "photos", "look")
    page.reload()
    has_pictures(page, ".list", [64])
    shows(page, ".ma-reason", [True], "each.textContent.includes('truncated or corrupt')")


@in_browser
def test_pictures_are_large_and_on_request_the_media_play(page, store, cli):
    with store.media_set("things").write() as out:
        out.put_media_item(files.image_item(Image.new("RGB", (2000, 100)), "tiff"), "a.tiff")
        out.put_media_item(files.movie(files.counting_frames(10)), "b.mp4")
        out.put_media_item(b"<script>alert(1)</script>", "c.html")
        out.put_media_item(b"<svg onload='alert(1)'/>", "d.svg")
    cli("gallery", "things", "look", "--media")
    assert sorted(file.suffix for file in Path("look/media").iterdir()) == [".bin", ".mp4", ".tif", ".txt"]
    visit(page, "look/index.html", "item=a.tiff")
    has_pictures(page, ".stage", [1280])
    page.keyboard.press("ArrowRight")
    shows(page, "video", [2], "each.duration")
    cli("gallery", "things", "look")
    page.reload()
    shows(page, ".stage .ma-reason", ["To play it, write the gallery with --media."])
    assert os.listdir("look/media") == []


@in_browser
def test_a_comparison_is_written_as_a_report(page, store, cli):
    upload(store, "same", {"a.txt": "a"})
    upload(store, "texts", {"a.txt": "old", "b.txt": "same"})
    upload(trial := store.fork("trial"), "texts", {"a.txt": "new"})
    upload(trial, "unseen", {"a.txt": "a"})
    cli("compare", "--branch", "trial", "--report", "report")
    visit(page, "report/index.html")
    shows(page, ".set", ["texts1 changed", "unseen1 added"])
    page.click(".set")
    shows(page, ".entry :is(.ma-label, pre)", ["Before", "old", "After", "new"])


def test_a_second_gallery_draws_only_what_is_new_and_keeps_no_deleted_picture(store, jpeg):
    photos = store.media_set("photos")
    with photos.write() as out:
        for path, data in {"a.jpg": jpeg("red"), "b.jpg": jpeg("blue"), "torn.jpg": jpeg("gold")[:200]}.items():
            out.put_media_item(data, path)
    ma.gallery(photos, "look")
    before = {file: file.stat().st_ino for file in Path("look/pictures").iterdir()}
    with photos.write() as out:
        out.delete_media_item("a.jpg")
    ma.gallery(photos, "look")
    (kept,) = Path("look/pictures").iterdir()
    assert len(before) == 2 and before[kept] == os.stat(kept).st_ino


def test_files_of_one_s_own_in_a_gallery_stay(store):
    upload(store, "texts", {"a.txt": "a"})
    ma.gallery(store.media_set("texts"), "look")
    Path("look/pictures/album").mkdir()
    mine = [Path("look/pictures", name) for name in ("mine.jpg", "album/a.jpg", "unfinished")]
    for file in mine:
        file.write_text("mine")
    ma.gallery(store.media_set("texts"), "look")
    assert [file.read_text() for file in mine] == ["mine"] * 3
