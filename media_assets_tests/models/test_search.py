"""The library's search, with its real models. `queries.csv` is model-labelled, and was written before any result."""

import contextlib
import json
import os
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.models import made
from media_assets_tests.support import SHARED_MEDIA, command

pytestmark = [
    pytest.mark.models,
    pytest.mark.skipif(not SHARED_MEDIA.is_dir(), reason="the public sample files are not here"),
    pytest.mark.skipif(not shutil.which("espeak-ng"), reason="eSpeak NG is not installed"),
]


def build(root, search="on"):
    settings = {"MEDIA_ASSETS_SOURCE": root / "media", "MEDIA_ASSETS_SEARCH": search}
    return command("media-assets", "build", "--store", root / "store", "--json", **settings).stdout


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = Path(os.environ.get("KEPT_LIBRARY") or tmp_path_factory.mktemp("library"))
    if not (root / "media").exists():
        shutil.copytree(SHARED_MEDIA, root / "media", copy_function=shutil.copyfile).chmod(0o755)
        (root / "media/made").mkdir()
        with contextlib.chdir(root):
            for path, data in made.files().items():
                Path("media", path).write_bytes(data)
    build(root)
    return root


def test_queries_find_their_file_at_its_page_or_time_among_the_first_three(root):
    queries, misses = pl.read_csv(Path(__file__).with_name("queries.csv")), []
    for query, file, page, from_s, to_s in queries.rows():
        found = ma.search(query, k=3, store=ma.Store(root / "store")).to_dicts()
        are_right = [
            fnmatchcase(each["path"], file)
            and page in (None, each["page"])
            and (not to_s or from_s <= each["time_s"] <= to_s)
            for each in found
        ]
        print(query, are_right, [(each["path"], each["match"], round(each["score"], 2)) for each in found])
        misses += [] if any(are_right) else [query]
    assert queries.height - len(misses) >= 28, misses


@pytest.mark.parametrize(
    ("file", "similar"),
    [
        ("pillow/hopper_gray.jpg", "pillow/hopper.bmp"),
        ("mdn/flower.webm", "mdn/flower.mp4"),
        ("pdf-samples/minimal-document.pdf", "pdf-samples/pdflatex-image.pdf"),
        ("made/speech-1.wav", "made/speech-1.wav"),
    ],
)
def test_a_file_finds_similar_ones(root, file, similar):
    assert similar in ma.search(like=root / "media" / file, k=4, store=ma.Store(root / "store"))["path"]


def test_a_moved_file_costs_no_call_and_a_search_says_when_it_is_behind(root, cli):
    old, new = "made/scan-2.jpg", "made/moved.jpg"
    (root / "media" / old).rename(root / "media" / new)
    try:
        build(root, search="")
        behind = cli("search", "sourdough", "--store", root / "store")
        assert "out of date" in behind.err and old not in behind.out
        summaries = json.loads(build(root))
        assert {each["name"]: each["processed"] for each in summaries if each["processed"]} == {}
        done = cli("search", "sourdough", "-n", 1, "--store", root / "store")
        assert new in done.out and "Sourdough loaf" in done.out and not done.err
    finally:
        (root / "media" / new).rename(root / "media" / old)
