"""Each stated limit refuses before the work starts, and has a setting.

Those on pixels, downloads and metadata are tested beside their features.
"""

import os

import dagster as dg
import pytest
from PIL import Image

import media_assets as ma
from media_assets_tests.media.files import image_item, opened
from media_assets_tests.orchestration.pipelines import copier, launch
from media_assets_tests.support import contents, upload


def declaring(pages):
    """A small PDF whose tree of pages names one page again and again."""
    kids = b"<< /Type /Pages /Count %d /Kids [%s] >>" % (pages, b"3 0 R " * pages)
    parts = (b"<< /Type /Catalog /Pages 2 0 R >>", kids, b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 9 9] >>")
    objects = b"".join(b"%d 0 obj %s endobj\n" % pair for pair in enumerate(parts, 1))
    return ma.Item.from_bytes(b"%PDF-1.4\n" + objects + b"trailer << /Root 1 0 R >>\n%%EOF", "long.pdf")


@pytest.mark.parametrize("each_page", [ma.pdf.text, ma.pdf.render])
def test_a_document_with_too_many_pages_is_refused_before_its_first(each_page, monkeypatch):
    with pytest.raises(ma.DecodeError, match=r"long\.pdf.*100,001 pages.*limit of 100,000.*MEDIA_ASSETS_MAX_PAGES"):
        next(each_page(declaring(100_001)))
    monkeypatch.setenv("MEDIA_ASSETS_MAX_PAGES", "2")
    page = Image.new("RGB", (9, 9))
    two, three = (image_item(page, "pdf", save_all=True, append_images=[page] * more) for more in (1, 2))
    assert len(list(each_page(two))) == 2
    with pytest.raises(ma.DecodeError, match="limit of 2 pages"):
        next(each_page(three))
    assert (ma.pdf.page_count(three), opened(ma.pdf.thumbnail(three, 4)).size) == (3, (4, 4))


def test_a_manifest_that_is_too_large_is_refused_unread(store, folder, monkeypatch):
    folder.write({"a.txt": "a", "pets.csv": "filename\na.txt\n", "vast.csv": "filename\n"})
    os.truncate(folder.root / "vast.csv", 1 << 40)
    with pytest.raises(ma.SourceError, match=r"vast\.csv.*limit of 536,870,912 bytes.*MEDIA_ASSETS_MAX_MANIFEST_BYTES"):
        ma.manifest_source("pets", folder.root / "vast.csv").load()
    pets = ma.manifest_source("pets", folder.root / "pets.csv")
    monkeypatch.setenv("MEDIA_ASSETS_MAX_MANIFEST_BYTES", "14")
    with pytest.raises(ma.SourceError, match="takes 15 bytes"):
        pets.load()
    monkeypatch.setenv("MEDIA_ASSETS_MAX_MANIFEST_BYTES", "15")
    pets.load()
    assert contents(store, "pets") == {"a.txt": "a"}


def test_too_many_waiting_increments_are_refused_before_the_first(store, calls, monkeypatch):
    monkeypatch.setenv("MEDIA_ASSETS_MAX_PARTITIONS", "2")
    upload(store, "s", dict.fromkeys("abcde", "1"))
    node = copier("copy", "s", calls, batch_limit=2)
    assert node.pending(store.head()).held
    with pytest.raises(ma.BuildError, match=r"copy: 3 increments wait.*batch_limit or MEDIA_ASSETS_MAX_PARTITIONS"):
        ma.build(node)
    assert calls.take() == []
    assert ma.build(copier("copy", "s", calls, batch_limit=3))["copy"].increments == 2


def test_the_oldest_partitions_make_room_for_new_ones(store, calls, monkeypatch):
    monkeypatch.setenv("MEDIA_ASSETS_MAX_PARTITIONS", "3")
    defs = ma.to_definitions(copier("copy", "s", calls, batch_limit=1))
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        for paths in ("ab", "cde"):
            upload(store, "s", dict.fromkeys(paths, "1"))
            assert launch(defs, instance, "copy").success
        assert [int(key[-5:]) for key in instance.get_dynamic_partitions("copy_increments")] == [3, 4, 5]
    assert len(store.media_set("copy")) == 5


@pytest.mark.parametrize("setting", ["many", "0", "-1", "1e6"])
def test_a_setting_that_is_no_number_is_not_blamed_on_the_file(setting, monkeypatch):
    monkeypatch.setenv("MEDIA_ASSETS_MAX_PAGES", setting)
    with pytest.raises(ma.InvalidInputError, match="MEDIA_ASSETS_MAX_PAGES"):
        next(ma.pdf.text(declaring(1)))
