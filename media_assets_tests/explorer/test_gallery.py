import os
from contextlib import contextmanager
from pathlib import Path

import pytest

import media_assets as ma
from media_assets_tests.orchestration.browser import CHROMIUM, open_page
from media_assets_tests.support import upload

HOSTILE = [
    "\"><img src=x onerror=alert(1)>'.jpg",
    "<!--<script>.jpg",
    "</script><script>alert(2)</script>.jpg",
    "{{ 7*7 }} &amp; ${x} \u2028 #%3F\\.jpg",
]
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium, on PATH or in $CHROMIUM")


@contextmanager
def opened(file):
    """As someone opens it by a double click. Any script error or dialog fails the test."""
    with open_page(0) as page:
        page.unroute_all()
        surprises = []
        page.on("pageerror", lambda error: surprises.append(error))
        page.on("dialog", lambda dialog: (surprises.append(dialog.message), dialog.dismiss()))
        page.goto(file.resolve().as_uri())
        yield page
        assert surprises == []


@pytest.mark.browser
@needs_chromium
def test_a_preview_shows_inputs_beside_results_and_all_text_stays_text(store, jpeg):
    with store.media_set("photos").write() as out:
        for path, colour in zip(HOSTILE, ("red", "green", "blue", "gold"), strict=True):
            out.put_media_item(jpeg(colour), path)

    @ma.map_media("photos")
    def small(item):
        if "7*7" in item.path:
            raise ValueError("<b>bold</b>")
        return ma.images.thumbnail(item, 32)

    with opened(ma.gallery(ma.preview(small), "look")) as page:
        assert page.locator(".ma-pair > .ma-card b").all_text_contents() == sorted(HOSTILE)
        assert page.locator(".ma-results b").all_text_contents() == sorted(HOSTILE[:3])
        page.wait_for_function("[...document.images].every(image => image.complete)")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [64, 32] * 3 + [64]
        page.check("#failed")
        assert page.locator(".ma-pair summary").all_text_contents() == ["ValueError: <b>bold</b>"]


@pytest.mark.browser
@needs_chromium
def test_a_hundred_thousand_items_are_paged_and_filtered(store):
    upload(store, "many", {f"{number // 1000:02}/Item {number:05}.txt": "" for number in range(100_000)})
    with opened(ma.gallery(store.media_set("many"), "look")) as page:
        titles = page.locator(".ma-card b")
        assert page.inner_text("#count") == "100,000 of 100,000"
        assert page.evaluate("document.querySelectorAll('*').length") < 500
        page.click("#next")
        assert titles.first.inner_text() == "00/Item 00100.txt"
        page.fill("#page", "5000")
        page.press("#page", "Enter")
        assert titles.last.inner_text() == "99/Item 99999.txt" and page.is_disabled("#next")
        page.fill("#filter", "item 42/ 777.")
        assert titles.all_inner_texts() == ["42/Item 42777.txt"]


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
