"""A built set's Overview, in a real browser, while `up` follows a bucket into a store on S3."""

import re
from pathlib import Path

import pytest

import media_assets as ma
from media_assets_tests.orchestration.browser import CHROMIUM, open_page
from media_assets_tests.orchestration.servers import serving
from media_assets_tests.support import Switch, wait_until

pytestmark = [
    pytest.mark.browser,
    pytest.mark.long,
    pytest.mark.skipif(not CHROMIUM, reason="needs Chromium, on PATH or in $CHROMIUM"),
]

PIPELINE = """
import os
import media_assets as ma

raw = ma.folder_source("raw", os.environ["MEDIA_ASSETS_SOURCE"], scan_every=3)

def copier(name, **options):
    @ma.incremental()
    @ma.transform(src=ma.MediaSetInput(raw, batch_limit=2), out=ma.MediaSetOutput(name), **options)
    def copy(src, out):
        for item in src.items():
            if item.path == "e.jpg" and os.path.exists(".cache/broken"):
                raise RuntimeError("a bad file")
            out.put_media_item(item, item.path, metadata={"by": "FIRST"})
    return copy

@ma.map_rows(raw, max_recompute=2, workers=1)
def sizes(item):
    return {"size": item.size, "by": "FIRST"}

defs = ma.to_definitions(
    copier("copy"), copier("manual", rebuild="explicit"), sizes, sensor=ma.Sensor(interval=3, backoff=3600)
)
"""
JOBS = "/locations/pipeline.py/jobs"


class Session:
    def __init__(self, server, page, instance):
        self.server, self.page, self.instance = server, page, instance

    def overview(self, name, *texts):
        """Opens it until it shows them all."""

        def shows():
            self.page.goto(f"/assets/{name}")
            self.page.get_by_role("cell", name="backlog", exact=True).wait_for()
            self.page.get_by_text("Latest materialization").wait_for()
            self.page.wait_for_timeout(2000)  # its status comes in a query of its own
            return all(text in self.page.locator("body").inner_text() for text in texts)

        wait_until(shows, 300)

    def increments(self):
        table = self.page.locator("table table").filter(has_text="increment")
        return table.get_by_role("cell", name=re.compile("^(done|failed|waiting)$")).all_inner_texts()

    def checks(self, name):
        checks = "assetChecksOrError {... on AssetChecks {checks {executionForLatestMaterialization {status}}}}"
        (node,) = self.server.ask(f'{{assetNodes(assetKeys: [{{path: ["{name}"]}}]) {{{checks}}}}}')["assetNodes"]
        return node["assetChecksOrError"]["checks"]

    def ticks_pass(self):
        """Until no run is left, and the sensor has since found nothing to launch."""
        wait_until(lambda: all(run.is_finished for run in self.instance.get_runs()), 600)
        (sensor,) = (each for each in self.instance.all_instigator_state() if each.name == "keep_up_to_date")

        def skipped():
            ticks = self.instance.get_ticks(sensor.instigator_origin_id, sensor.selector_id)
            return sum(tick.status.value == "SKIPPED" and "in flight" not in tick.skip_reason for tick in ticks)

        before = skipped()
        wait_until(lambda: skipped() > before + 1, 600)

    def press(self, name, button):
        self.page.goto(f"/assets/{name}")
        self.page.get_by_role("button", name=re.compile(f"{button}$")).click()
        self.page.get_by_text("Launched run").wait_for()
        self.ticks_pass()

    def launch(self, job):
        """From its launchpad, as that is filled in."""
        self.page.goto(f"{JOBS}/{job}/playground")
        self.page.get_by_text("confirm_delete").first.wait_for()
        self.page.get_by_role("button", name="Launch Run").click()
        self.page.wait_for_url(re.compile("/runs/"))
        wait_until(lambda: self.instance.get_runs()[0].is_finished, 300)
        assert self.instance.get_runs()[0].is_success


def test_the_overview_shows_the_present_state(s3, bucket, lasting, jpeg, monkeypatch):
    def put(**colours):
        s3.pipe({f"{bucket}/in/{name}.jpg": jpeg(colour) for name, colour in colours.items()})

    monkeypatch.setenv("MEDIA_ASSETS_STORE", f"{bucket}/store")
    Path("pipeline.py").write_text(PIPELINE)
    Path("dagster.yaml").write_text("telemetry:\n  enabled: false\n")
    put(a="red", b="green")
    with serving("media-assets", "up", f"{bucket}/in") as server, open_page(server.port, height=1500) as page:
        ui = Session(server, page, lasting)
        wait_until(ma.Store().table("sizes").exists, 300)
        ui.ticks_pass()
        ui.press("manual", "Materialize")
        ui.overview("manual", "up to date")

        Switch("broken").turn()
        put(c="blue", d="black", e="white", f="grey", g="pink")
        wait_until(lambda: any(run.is_failure for run in lasting.get_runs()), 300)
        ui.ticks_pass()
        ui.overview("copy", "Failed in", "RuntimeError: a bad file")
        assert ui.increments() == ["done", "done", "failed", "waiting"]
        causes = server.ask("{assetNodes {assetKey {path} staleCauses {category}}}")["assetNodes"]
        assert {node["assetKey"]["path"][0]: node["staleCauses"] for node in causes if node["staleCauses"]} == {
            name: [{"category": "DATA"}] for name in ("copy", "manual")
        }

        ui.press("manual_increments", "Observe")
        ui.overview("manual", "input 'raw' has changes")
        assert ui.increments() == ["done", "waiting", "waiting", "waiting"]

        Switch("broken").turn(False)
        ui.press("copy", "Materialize")
        ui.overview("copy", "up to date")
        assert ui.increments() == ["done"] * 4
        assert "a bad file" not in page.locator("body").inner_text()

        version, runs = ma.Store().media_set("copy").version, len(lasting.get_runs())
        page.goto(f"{JOBS}/copy_increment/partitions")
        page.get_by_role("button", name="Launch backfill").click()
        page.get_by_role("dialog").get_by_role("button", name="All", exact=True).click()
        page.get_by_role("button", name="Submit 4 runs").click()
        wait_until(lambda: [each.status.value for each in lasting.get_backfills()] == ["COMPLETED_SUCCESS"], 600)
        assert (ma.Store().media_set("copy").version, len(lasting.get_runs())) == (version, runs + 4)

        s3.rm(f"{bucket}/in/g.jpg")
        wait_until(lambda: len(ma.Store().table("sizes")) == 6, 300)
        ui.ticks_pass()
        ui.overview("sizes", "f.jpg")
        ui.overview("raw", "contact_sheet")
        page.get_by_text("[Show Markdown]").click()
        page.get_by_role("dialog").locator("img").nth(5).wait_for()
        assert page.get_by_role("dialog").locator("img").count() == 6

        Path("pipeline.py").write_text(PIPELINE.replace("FIRST", "SECOND"))
        server.ask('mutation {reloadRepositoryLocation(repositoryLocationName: "pipeline.py") {__typename}}')
        ui.overview("sizes", "recomputing 6 items is held", "media-assets accept sizes")
        assert ui.checks("sizes") == [{"executionForLatestMaterialization": {"status": "SUCCEEDED"}}]
        ui.overview("copy", "raise semantic_version")
        ui.launch("plan")
        page.get_by_text("[Show Markdown]").click()
        page.get_by_role("dialog").get_by_role("cell", name="its code changed").first.wait_for()
        ui.launch("build_forced")
        page.get_by_text("copy: it is not rebuilt").first.wait_for()
        ui.overview("copy", "raise semantic_version")

        for job, option in [("maintenance", "keep_days"), ("copy_increment", "strategy"), ("build_all", "strategy")]:
            page.goto(f"{JOBS}/{job}/playground")
            page.locator(".CodeMirror").get_by_text(option).first.wait_for()
        page.goto("/assets/sizes")
        page.get_by_role("button", name=re.compile("Materialize$")).click(modifiers=["Shift"])
        page.locator(".CodeMirror").get_by_text("strategy").first.wait_for()
