import pytest

from media_assets_tests.orchestration.browser import CHROMIUM, open_page

_LOCAL = ("http://127.0.0.1:", "file:", "data:", "blob:")


@pytest.fixture(scope="module")
def tab():
    """Not for the session, since Playwright keeps an event loop running while it is open."""
    if not CHROMIUM:
        pytest.skip("needs Chromium, on PATH or in $CHROMIUM")
    with open_page(0) as dagsters:
        page, surprises = dagsters.context.browser.new_page(), []
        dagsters.close()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: surprises.append(error))
        page.on("dialog", lambda dialog: (surprises.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security" in line.text and surprises.append(line.text))
        page.on("request", lambda request: request.url.startswith(_LOCAL) or surprises.append(request.url))
        yield page, surprises


@pytest.fixture
def page(tab):
    """Any script error, dialog or request to another host fails the test."""
    page, surprises = tab
    surprises.clear()
    page.set_viewport_size({"width": 1280, "height": 720})
    page.emulate_media(color_scheme="light")
    yield page
    page.goto("about:blank")
    assert surprises == []
