"""The explorer in a browser. What depends on the store is tried on disk, and on S3 in the long suite."""

import io
import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import polars as pl
import pytest
from PIL import Image

import media_assets as ma
from media_assets_tests.explorer.looking import (
    HOSTILE,
    colours,
    exploring,
    fits,
    has_pictures,
    least_contrast,
    lists,
    shows,
)
from media_assets_tests.media import files, stills

pytestmark = pytest.mark.browser
on_disk = pytest.mark.parametrize("site", ["local"], indirect=True)
always_on_s3_too = pytest.mark.parametrize("site", ["local", "s3"], indirect=True)

LONG = "Lorem ipsum. " * 200 + "Café"
SCRIPT = "<script>alert(3)</script>"


def picture(colour, size=(800, 600), format="jpeg"):
    return files.image_item(Image.new("RGB", size, colour), format).read()


def write_media(out):
    book, (first, *others) = io.BytesIO(), [Image.new("RGB", (60, 80), each) for each in ("red", "green", "blue")]
    first.save(book, "pdf", save_all=True, append_images=others)
    for path, data in {
        "docs/book.pdf": book.getvalue(),
        "docs/data.bin": b"\0\1\2",
        "docs/page.html": SCRIPT.encode(),
        "docs/torn.jpg": picture("red")[:300],
        "film/new.mp4": files.movie(files.counting_frames(60)),
        "film/old.avi": files.movie(files.counting_frames(60), "avi", "mpeg4", sound="pcm_s16le"),
        "film/old.aiff": files.recording(12, "aiff", "pcm_s16be"),
        "film/tone.wav": files.tone_wav(12, 8000),
        "odd/a.heic": stills.heic(Image.new("RGB", (128, 64), "red")),
        "odd/b.tiff": picture("green", format="tiff"),
        "odd/c.dng": stills.raw(Image.new("RGB", (128, 64), "blue")),
        "odd/d.svg": stills.svg(contents=f'{SCRIPT}<rect width="64" height="32" fill="red"/>'),
    }.items():
        out.put_media_item(data, path)
    for number, (colour, by) in enumerate({"red": "Zoë", "green": "Al", "blue": "007"}.items()):
        metadata = {"by": by, "rank": 8 + number, "at": datetime(2025, 6, 1 + number), "more": {"rank": 0}}
        out.put_media_item(picture(colour, (800 + 100 * number, 600)), f"photos/{colour}.jpg", metadata=metadata)


def write_table(store, name, key, **columns):
    with store.table(name).write("replace", key=key) as out:
        out.write_dataframe(pl.DataFrame(columns))


class Site(NamedTuple):
    store: ma.Store
    url: str

    def at(self, **address):
        where = [json.dumps(each) for each in address.pop("where", ())]
        return f"{self.url}/#{urlencode(address | {'where': where}, doseq=True)}"


@pytest.fixture(scope="module")
def sites(request, tmp_path_factory):
    started = {}

    def start(kind):
        root = tmp_path_factory.mktemp("explorer") if kind == "local" else f"s3://test-{uuid.uuid4().hex}"
        if kind == "s3":
            request.getfixturevalue("s3").mkdir(root)
        store, paths = ma.Store(f"{root}/store"), [f"photos/{each}.jpg" for each in ("blue", "green", "red")]
        with store.media_set("originals").write() as out:
            write_media(out)
        small = ma.map_media("originals", name="small", accepts="image/jpeg", workers=1)
        with ThreadPoolExecutor() as threads:  # away from Playwright's event loop
            threads.submit(ma.build, small(lambda item: ma.images.thumbnail(item, 40)), store=store).result()
        labels = {"id": [1, 2, 3], "file": paths, "score": [0.5, 9.5, 10.5], "note": ["", LONG, SCRIPT]}
        write_table(store, "labels", "id", **labels, big=[2**62 + 1] * 3)
        write_table(store, "duplicates", (), group=["x", "x", "y", "y"], path=[*paths, "odd/b.tiff"])
        write_table(store, "page_text", "page", path=["docs/book.pdf"] * 2, page=[2, 3], text=["a hare", "a heron"])
        store.tag("v1")
        trial = store.fork("trial")
        with trial.media_set("originals").write() as out:
            out.put_media_item(picture("blue"), "photos/red.jpg")
            out.put_media_item(picture("green"), "photos/new.jpg")
            out.delete_media_item("photos/green.jpg")
        write_table(trial, "labels", "id", **labels | {"id": [1, 2, 4], "score": [0.5, 7, 10.5]}, big=[2**62 + 1] * 3)
        server = exploring(store.url)
        request.addfinalizer(lambda: server.__exit__(None, None, None))
        return Site(store, server.__enter__()[0])

    return lambda kind: started.get(kind) or started.setdefault(kind, start(kind))


@pytest.fixture(params=["local", pytest.param("s3", marks=pytest.mark.long)])
def site(request, sites):
    return sites(request.param)


def test_sets_lead_to_their_folders_and_failures(page, site):
    page.goto(site.url)
    shows(
        page,
        ".set[href$=small] p",
        [f"3 items, {site.store.media_set('small').dataframe()['size'].sum() / 1000:.3} kB 1 failed"],
    )
    shows(page, ".set[href$=labels] p", ["3 rows"])
    page.click(".set[href$=originals]")
    shows(page, ".chip", ["docs/ 4", "film/ 4", "odd/ 4", "photos/ 3"])
    page.click(".chip:has-text('odd')")
    colours(page, ".list", ["red", "green", "blue", "red"])
    page.click(".crumbs a:text('All')")
    page.click(".chip:has-text('docs')")
    shows(page, ".list .ma-reason", ["There is no pict", "Not readable as "], "each.textContent.slice(0, 16)")
    shows(page, ".list pre", [SCRIPT])
    page.click(".sidebar a:has-text('small')")
    page.click(".tabs a:has-text('1 failed')")
    page.click(".row:has-text('truncated or corrupt')")
    page.wait_for_selector("aside pre:has-text('Traceback')")


@on_disk
def test_filters_and_sorting_and_that_back_and_reload_keep_them(page, site):
    red, green, blue = (f"photos/{each}.jpg" for each in ("red", "green", "blue"))
    page.goto(site.at(set="originals"))
    page.select_option("[aria-label=Type]", "video/")
    lists(page, "film/new.mp4", "film/old.avi")
    page.go_back()
    page.click("summary")
    page.fill("[name=name]", "rank")
    page.select_option("[name=test]", ">")
    page.fill("[name=value]", "8")
    page.keyboard.press("Enter")
    lists(page, blue, green)
    page.select_option("[aria-label=Sort]", "rank")
    lists(page, green, blue)
    page.click(".chip.on")
    page.get_by_label("Filter", exact=True).press_sequentially("ZOE phot")
    lists(page, red)
    page.reload()
    lists(page, red)
    shows(page, ".toolbar > input, [aria-label=Sort], [aria-label=Type]", ["ZOE phot", "", "rank"], "each.value")
    page.go_back()
    shows(page, ".toolbar > input, .count", ["", "15 in all"], "each.value ?? each.textContent")
    for test, found in {("by", "=", "007"): blue, ("by", "=", "Zoë"): red, ("at", ">", "2025-06-02"): blue}.items():
        page.goto(site.at(set="originals", where=[test]))
        lists(page, found)
    page.goto(site.at(set="originals", where=[("rnak", "=", "1")]))
    shows(page, "[role=alert]", ["There is no column or property 'rnak'. Did you mean 'rank'?"])


def test_rows_stand_beside_their_items_and_groups_side_by_side(page, site):
    page.goto(site.at(set="labels"))
    colours(page, ".list", ["blue", "green", "red"])
    page.click(".heading a:has-text('score')")
    page.click(".heading a:has-text('score ↑')")
    shows(page, "[data-name=score]", ["10.5", "9.5", "0.5"])
    page.fill(".toolbar > input", "cafe")
    shows(page, "[data-name=note]", ["…"], "each.textContent.at(-1)")
    page.click("a.row")
    shows(page, "aside dl:first-of-type dd", ["photos/green.jpg", "9.5", LONG, str(2**62 + 1)])
    page.click("aside a:text('originals: photos/green.jpg')")
    shows(page, ".viewer h2", ["photos/green.jpg"])
    page.goto(site.at(set="duplicates"))
    colours(page, ".entry[aria-label=x]", ["blue", "green"])
    colours(page, ".entry[aria-label=y]", ["red", "green"])
    page.click(".entry[aria-label=y] a")
    colours(page, ".stage", ["red", "green"])


def test_lineage_and_history_are_links_both_ways(page, site):
    page.goto(site.at(set="small", item="photos/red.jpg"))
    page.click(".origin a:text('originals: photos/red.jpg')")
    has_pictures(page, ".stage", [800])
    page.click(".derived a:text('small: photos/red.jpg')")
    has_pictures(page, ".stage", [40])
    page.goto(site.at(set="originals", item="docs/torn.jpg"))
    page.wait_for_selector("aside h3:has-text('Failed in small') + .ma-error:has-text('truncated')")
    page.goto(site.at(at="trial", set="originals", item="photos/red.jpg"))
    page.click(".events a:has-text('Version 2')")
    colours(page, ".stage", ["red", "blue"])
    page.goto(site.at(at="trial", set="labels", item="2:1"))
    page.click(".events a:has-text('Version 2')")
    shows(page, "aside :is(del, ins)", ["9.5", "7.0"])


def test_a_search_opens_the_page_that_it_found(page, site):
    page.goto(site.url)
    page.fill("[aria-label=Search]", "heron")
    page.keyboard.press("Enter")
    shows(page, "[data-name=snippet]", ["a heron"])
    page.click("a.row")
    colours(page, ".stage", ["blue"])


def test_an_item_zooms_turns_its_pages_and_downloads(page, site):
    page.goto(site.at(set="originals", item="photos/red.jpg"))
    has_pictures(page, ".stage", [800])
    fitted = page.locator(".stage img").bounding_box()["width"]
    page.keyboard.press("+")
    shows(page, ".stage img", [2], f"Math.round(each.clientWidth / {fitted})")
    page.wait_for_selector("aside dd:text('Zoë')")
    with page.expect_download() as download:
        page.click("text=Download")
    assert (download.value.suggested_filename, Path(download.value.path()).read_bytes()) == ("red.jpg", picture("red"))

    page.goto(site.at(set="originals", item="docs/book.pdf"))
    for colour in ("green", "blue"):
        page.click("[aria-label='Next page']")
        colours(page, ".stage", [colour])
    page.reload()
    colours(page, ".stage", ["blue"])
    for path, colour in {"a.heic": "red", "b.tiff": "green", "c.dng": "blue", "d.svg": "red"}.items():
        page.goto(site.at(set="originals", item=f"odd/{path}"))
        shows(page, ".viewer h2", [f"odd/{path}"])
        colours(page, ".stage", [colour])
    page.goto(site.at(set="originals", item="docs/page.html"))
    shows(page, ".stage pre", [SCRIPT])


def test_video_and_sound_play_and_seek_whatever_their_format(page, site):
    for name in ("new.mp4", "tone.wav", "old.avi", "old.aiff"):
        page.goto(site.at(set="originals", folder="photos/", item=f"film/{name}"))
        shows(page, ".viewer h2", [f"film/{name}"])
        shows(page, "video, audio", [12], "each.readyState && Math.round(each.duration)")
        page.eval_on_selector("video, audio", "(player) => Object.assign(player, { muted: true, currentTime: 11.7 })")
        shows(page, "video, audio", [True], "!each.seeking && each.readyState >= 2")
        if name.endswith(("mp4", "avi")):
            frame = page.eval_on_selector(
                "video",
                """(video) => {
                    const pen = document.createElement("canvas").getContext("2d");
                    pen.drawImage(video, 0, 0);
                    const isSet = (bit) => pen.getImageData(8 * bit + 4, 16, 1, 1).data[1] > 127;
                    return [0, 1, 2, 3, 4, 5].reduce((sum, bit) => sum + (isSet(bit) << bit), 0);
                }""",
            )
            assert frame == 58
        page.eval_on_selector("video, audio", "(player) => player.play()")
        shows(page, "video, audio", [True], "each.ended")


@always_on_s3_too
def test_branches_tags_and_versions_show_only_what_differs(page, site):
    page.goto(site.url)
    page.select_option("[aria-label='Branch or tag']", "trial")
    page.select_option("[aria-label='Compare with']", "tag:v1")
    shows(page, ".set:not(.same) p", ["1 added1 changed1 removed"] * 2)
    page.click(".set[href$=originals]")
    shows(page, ".entry h3", ["removedphotos/green.jpg", "addedphotos/new.jpg", "changedphotos/red.jpg"])
    colours(page, ".list", ["green", "green", "red", "blue"])
    page.click(".entry:has-text('changed') a")
    colours(page, ".stage", ["red", "blue"])
    page.keyboard.press("Escape")
    page.click(".sidebar a:has-text('labels')")
    shows(page, ".row .title", ["changed 2", "removed 3", "added 4"])
    shows(page, ".row :is(del, ins)", ["9.5", "7.0"])

    page.goto(site.at(at="trial", set="originals", tab="history"))
    page.click("text=What changed")
    shows(page, ".entry .badge", ["removed", "added", "changed"])
    page.go_back()
    page.click("text=Version 1")
    page.click(".chip:has-text('photos')")
    colours(page, ".list", ["blue", "green", "red"])


def test_new_commits_appear_by_themselves_and_names_stay_text(page, site):
    store = site.store.fork("live")
    page.goto(site.at(at="live", set="later"))
    page.wait_for_selector("text=There is no set 'later'")
    for count in (1, len(HOSTILE)):
        with store.media_set("later").write() as out:
            for path in HOSTILE[:count]:
                out.put_media_item(picture("red", (40, 30)), path, metadata={path: path})
        lists(page, *sorted(HOSTILE[:count]))
    has_pictures(page, ".list", [40] * 4)
    page.click(".slot:last-child a")
    shows(page, ".viewer h2, aside dl:first-of-type > *", [HOSTILE[3]] * 3)
    has_pictures(page, ".stage", [40])


@on_disk
def test_the_keyboard_reaches_every_card_and_the_viewer(page, site):
    page.goto(site.at(set="originals", folder="photos/"))
    page.wait_for_selector(".list a")
    page.keyboard.press("/")
    for _ in range(12):
        if not page.evaluate("document.activeElement.dataset.id"):
            page.keyboard.press("Tab")
    shows(page, ":focus", ["photos/blue.jpg"], "each.dataset.id")
    page.keyboard.press("ArrowRight")
    shows(page, ":focus", ["photos/green.jpg"], "each.dataset.id")
    page.keyboard.press("Enter")
    shows(page, ".viewer h2", ["photos/green.jpg"])
    page.keyboard.press("ArrowRight")
    shows(page, ".viewer h2", ["photos/red.jpg"])
    page.keyboard.press("Escape")
    shows(page, ":focus", ["photos/red.jpg"], "each.dataset.id")


@pytest.mark.long
@on_disk
def test_a_list_taller_than_a_browser_allows_scrolls_item_by_item_and_keeps_its_place(page, site):
    write_table(site.store.on_branch("tall"), "numbers", "n", n=range(400_000), vector=[[0.5] * 8] * 400_000)
    page.goto(site.at(at="tall", set="numbers"))
    top = "document.elementFromPoint(640, each.offsetTop + 50).closest('a')?.querySelector('b')?.textContent"
    page.focus(".list")
    page.keyboard.press("End")
    shows(page, ":focus b", ["399999"])
    page.eval_on_selector(".list", "(list) => list.scrollTop = list.scrollHeight / 2")
    shows(page, ".list", [20], f"Math.round({top} / 10000)")
    first = int(page.eval_on_selector(".list", f"(each) => {top}"))
    page.eval_on_selector(".list", "(list) => list.scrollTop += 1040")
    shows(page, ".list", [str(first + 10)], top)
    page.wait_for_function(f"() => Math.abs(history.state?.index - {first + 10}) < 2")
    page.reload()
    shows(page, ".list", [str(first + 10)], top)
    assert page.evaluate("document.querySelectorAll('*').length") < 500
    page.mouse.click(640, 500)
    shows(page, ".stage dd", [str([0.5] * 8)])


@on_disk
@pytest.mark.parametrize("scheme", [pytest.param("light", marks=pytest.mark.long), "dark"])
def test_every_view_fits_a_phone_and_can_be_read(page, site, scheme):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme=scheme)
    for address, mark in [
        ({}, ".set img"),
        ({"set": "originals", "folder": "docs/"}, ".list .ma-reason"),
        ({"set": "small", "tab": "failed"}, ".row .ma-error"),
        ({"set": "originals", "at": "trial", "base": "main"}, ".entry"),
        ({"set": "labels", "at": "trial", "base": "main"}, "del"),
        ({"set": "labels", "at": "trial", "tab": "history"}, ".history li"),
        ({"set": "originals", "item": "docs/book.pdf"}, "[aria-label='Next page']"),
    ]:
        page.goto(site.at(**address))
        page.wait_for_selector(mark)
        assert fits(page) and least_contrast(page) >= 4.5, address
