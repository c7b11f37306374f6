"""Chromium, kept to loopback."""

import os
import re
import shutil
from contextlib import contextmanager

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium")
_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@contextmanager
def open_page(port, width=1440, height=1000):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        page = browser.new_page(base_url=f"http://127.0.0.1:{port}", viewport={"width": width, "height": height})
        page.set_default_timeout(120_000)
        # A pattern, since a function would hold up every request while the test waits for something else.
        page.route(re.compile(r"^(?!http://127\.0\.0\.1:)"), lambda route: route.abort())
        page.add_init_script("localStorage.setItem('communityNux', '1')")  # the first visit's sign-up dialog
        try:
            yield page
        finally:
            browser.close()
