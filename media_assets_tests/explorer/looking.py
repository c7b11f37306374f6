"""Starting the explorer, and reading what a page shows."""

import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

HOSTILE = [
    "\"><img src=x onerror=alert(1)>'.jpg",
    "<!--<script>.jpg",
    "</script><script>alert(2)</script>.jpg",
    "{{ 7*7 }} &amp; ${x} \u2028 #%3F\\.jpg",
]


@contextmanager
def exploring(url):
    """Yields its address and its process."""
    command = [Path(sys.executable).with_name("media-assets"), "explore", "--store", url, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[4].rstrip("."), server
        finally:
            server.terminate()


def shows(page, selector, expected, read="each.textContent.replace(/ +/g, ' ').trim()"):
    """Wait until the elements read as expected."""
    deadline = time.monotonic() + 60
    while (seen := page.eval_on_selector_all(selector, f"(all) => all.map((each) => {read})")) != list(expected):
        assert time.monotonic() < deadline, f"{selector} shows {seen}, not {expected}"
        page.wait_for_timeout(50)


def lists(page, *ids):
    shows(page, ".list [data-id]", ids, "each.dataset.id")


def has_pictures(page, selector, widths):
    shows(page, f"{selector} img", widths, "each.naturalWidth")


def colours(page, selector, expected):
    """The middle of each picture, as the strongest of red, green and blue."""
    read = """{
        const pen = document.createElement("canvas").getContext("2d");
        if (!each.naturalWidth) return "";
        pen.drawImage(each, 0, 0, 3, 3);
        const levels = [...pen.getImageData(1, 1, 1, 1).data].slice(0, 3);
        return ["red", "green", "blue"][levels.indexOf(Math.max(...levels))];
    }"""
    shows(page, f"{selector} img", expected, read)


def fits(page):
    """Nothing makes the page, or the viewer over it, wider than the screen."""
    widths = "[document.documentElement, ...document.querySelectorAll('main, dialog')].map((each) => each.scrollWidth)"
    return max(page.evaluate(widths)) <= page.viewport_size["width"]


def least_contrast(page):
    """Of any text on screen against what lies behind it, by WCAG's formula."""
    return page.evaluate("""() => {
        const pen = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
        const light = (colours) => {
            for (const colour of colours) (pen.fillStyle = colour), pen.fillRect(0, 0, 1, 1);
            const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((n) => ((n / 255 + 0.055) / 1.055) ** 2.4);
            return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
        };
        const behind = (at) => (at ? [...behind(at.parentElement), getComputedStyle(at).backgroundColor] : ["white"]);
        const hasText = (each) => [...each.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
        const texts = [...document.querySelectorAll("#app *")].filter((at) => hasText(at) && at.checkVisibility());
        return Math.min(...texts.map((each) => {
            const ratio = light(behind(each)) / light([...behind(each), getComputedStyle(each).color]);
            return Math.max(ratio, 1 / ratio);
        }));
    }""")
