import pytest

from media_assets_tests.orchestration.browser import CHROMIUM, open_page


@pytest.fixture(scope="module")
def browser():
    """Not for the session, since Playwright keeps an event loop running while it is open."""
    if not CHROMIUM:
        pytest.skip("needs Chromium, on PATH or in $CHROMIUM")
    with open_page(0) as first:
        yield first.context.browser


@pytest.fixture
def page(browser):
    """Any script error, dialog or request to another host fails the test."""
    page, surprises = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: surprises.append(error))
    page.on("dialog", lambda dialog: (surprises.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Content Security" in line.text and surprises.append(line.text))
    local = ("http://127.0.0.1:", "file:", "data:", "blob:")
    page.on("request", lambda request: request.url.startswith(local) or surprises.append(request.url))
    yield page
    page.close()
    assert surprises == []
