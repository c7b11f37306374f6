"""Every release opens the stores that earlier ones wrote."""

import shutil
from pathlib import Path

import pytest

import media_assets as ma
from media_assets.store.documents import FORMAT
from media_assets_tests.store.formats.generate import LARGE, METADATA
from media_assets_tests.store.helpers import run
from media_assets_tests.store.pipeline import assert_complete, assert_repeated, double, repeated, upper
from media_assets_tests.support import contents, upload


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_store_of_each_format_opens_whole_and_goes_on(store, number):
    shutil.unpack_archive(Path(__file__).with_name("formats") / f"{number}.zip", store.url)
    assert_complete(store, {"é/a.txt": "two"})
    if number > 1:
        assert_repeated(store.on_branch("fork"), {"é/a.txt": "one", "deleted": "deleted"})
    assert contents(store.on_branch("fork"), "upper") == {"é/a.txt": "ONE", "deleted": "DELETED"}
    assert store.media_set("originals").diff(2).rows() == [("deleted", "removed"), ("é/a.txt", "changed")]
    files = store.media_set("team/files")
    assert files.get_media_item_by_path("large").open().read() == LARGE
    assert files.get_media_item_by_path("described").metadata == METADATA
    assert store.table("table").dataframe().rows() == [(1, None), (2, [0.5])]
    upload(store, "originals", {"b": "three"})
    run(upper, double, repeated)
    assert store.table("delivered").history()["mode"][-1] == "modify"
    store.gc(keep_days=0, grace_hours=0)
    assert_complete(ma.Store(), {"é/a.txt": "two", "b": "three"})
    assert_repeated(ma.Store(), {"é/a.txt": "two", "b": "three"})
