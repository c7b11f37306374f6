"""Dagster's UI in a real browser."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import media_assets as ma
from media_assets_tests.orchestration.browser import CHROMIUM, open_page
from media_assets_tests.orchestration.servers import serving
from media_assets_tests.support import REPOSITORY, contents, upload, wait_until

pytestmark = [pytest.mark.browser, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium, on PATH or in $CHROMIUM")]

HOSTILE = "![x](y) <img src=x onerror=alert(1)> **b**.jpg"
PAGED = """
import os, time
import media_assets as ma

@ma.map_media("inbox", batch_limit=2, workers=1)
def paged(item):
    if item.path == "hang":
        with open("worker", "w") as note:
            note.write(str(os.getpid()))
        time.sleep(600)
    return item.read()

defs = ma.to_definitions(paged)
"""


def finished(instance, count):
    """The runs, newest first, once there are this many and all have ended."""
    return wait_until(
        lambda: len(runs := instance.get_runs()) == count and all(r.is_finished for r in runs) and runs, 300
    )


def test_materialize_all_shows_the_media_and_what_failed(store, lasting):
    media = ma.sample_folder(Path("media").resolve())
    (media / HOSTILE).write_bytes(next(media.rglob("*.jpg")).read_bytes()[:900])
    shutil.copy(REPOSITORY / "workspace.yaml", ".")
    originals = ma.folder_source("originals", media, copy=False)
    with serving("dagster", "dev", MEDIA_ASSETS_SOURCE=media) as server, open_page(server.port) as page:
        page.goto("/asset-groups")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_text("Launched run").wait_for()
        assert finished(lasting, 1)[0].is_success
        assert server.stale() == []

        page.goto("/assets/thumbnails")
        page.get_by_text("[Show Markdown]").click()
        pictures = page.get_by_role("dialog").locator("img")
        pictures.first.wait_for()
        assert pictures.evaluate_all("all => Promise.all(all.map(each => each.decode())).then(x => x.length)") == 12

        page.goto("/assets/catalog")
        page.get_by_role("cell", name="image/jpeg", exact=True).first.wait_for()

        page.goto("/assets/thumbnails?view=checks")
        page.get_by_role("cell", name=HOSTILE, exact=True).wait_for()
        page.get_by_text("[Show Markdown]").click()
        assert HOSTILE in page.get_by_role("dialog").locator("code").inner_text()
        assert page.locator("img[src=x], img[src=y]").count() == 0

        next(media.rglob("*.png")).unlink()
        with ThreadPoolExecutor() as aside:  # this thread holds Playwright's event loop
            aside.submit(ma.build, originals).result()
        assert {"catalog", "thumbnails"} <= set(server.stale())


def test_increments_are_shown_backfilled_and_cancelled(store, lasting):
    from playwright.sync_api import expect

    files = dict.fromkeys("abc", "1")
    upload(store, "inbox", files)
    Path("paging.py").write_text(PAGED)
    with serving("dagster", "dev", "-f", "paging.py") as server, open_page(server.port) as page:
        page.goto("/assets/paged_increments")
        page.get_by_role("button", name="Observe").click()
        assert finished(lasting, 1)[0].is_success
        page.goto("/assets/paged")
        expect(page.locator("table table").get_by_role("cell", name="waiting", exact=True)).to_have_count(
            2, timeout=120_000
        )

        page.goto("/locations/paging.py/jobs/paged_increment/partitions")
        page.get_by_role("button", name="Launch backfill").click()
        page.get_by_role("dialog").get_by_role("button", name="All", exact=True).click()
        page.get_by_role("button", name=re.compile("Submit 2 runs")).click()
        assert all(run.is_success for run in finished(lasting, 3))
        assert contents(store, "paged") == files
        page.goto("/assets/paged_increments?view=partitions")
        page.get_by_text("Materialized (2)").wait_for()

        upload(store, "inbox", {"hang": "2"})
        page.goto("/assets/paged")
        page.get_by_role("button", name=re.compile("Materialize$")).click()
        worker = int(wait_until(lambda: Path("worker").exists() and Path("worker").read_text(), 300))
        assert worker in {process.pid for process in server.alive()}
        server.ask("mutation($id: String!) {terminateRun(runId: $id) {__typename}}", id=lasting.get_runs()[0].run_id)
        assert finished(lasting, 4)[0].status.value == "CANCELED"
        assert worker not in {process.pid for process in server.alive()}
