import io
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from PIL import Image

import media_assets as ma
from media_assets.media.documents import ocr
from media_assets_tests.models.made import saved, scan

pytestmark = pytest.mark.skipif(not find_spec("rapidocr"), reason="the ocr extra is not installed")
SMALL = (360, 160)


def test_only_the_pages_without_text_are_read_from_their_pictures(monkeypatch, tmp_path):
    import pypdfium2

    document = pypdfium2.PdfDocument(ma.sample_folder(tmp_path / "samples") / "documents/field-guide.pdf")
    scanned = saved("pdf", scan(["Invoice ZX-4471", "Total: 12.50"], SMALL), resolution=200)
    document.import_pages(pypdfium2.PdfDocument(scanned), index=1)
    document.save(buffer := io.BytesIO())
    item, pictures, read = ma.Item.from_bytes(buffer.getvalue()), [], ocr.read
    monkeypatch.setattr(ocr, "read", lambda *arguments: pictures.append(1) or read(*arguments))

    first, blank, last = ma.pdf.text(item)
    assert first and last and not blank and not pictures
    assert list(ma.pdf.text(item, ocr=True)) == [first, "Invoice ZX-4471\nTotal: 12.50", last] and len(pictures) == 1


@pytest.mark.parametrize("options", [{"compression": "tiff_lzw"}, {"compression": "zstd"}])
def test_every_page_of_a_tiff_is_read(options):
    tiff = saved("tiff", scan(["First sheet"], SMALL), scan(["Second sheet"], (300, 100)).rotate(180), **options)
    assert list(ma.images.text(ma.Item.from_bytes(tiff))) == ["First sheet", "Second sheet"]


@pytest.mark.parametrize("size", [(1, 1), (9, 300), (1000, 1)])
def test_a_picture_without_text_gives_none(size):
    assert list(ma.images.text(ma.Item.from_bytes(saved("png", Image.new("RGB", size, "teal"))))) == [""]


def test_a_folder_of_models_is_used_and_counts_toward_the_version(store, folder):
    own = Path("own")
    own.mkdir()
    for part in ("det", "rec"):
        (file,) = Path(find_spec("rapidocr").origin).parent.glob(f"models/*_{part}_*.onnx")
        shutil.copy(file, own / f"{part}.onnx")
    folder.write({"a.png": saved("png", scan(["Hello"], SMALL))})

    @ma.map_rows(ma.folder_source("scans", folder), workers=1)
    def text(item):
        return [{"text": page} for page in ma.images.text(item, model="./own")]

    ma.build(text)
    assert store.table("text").dataframe()["text"].to_list() == ["Hello"] and not ma.plan(text).will_run
    (own / "rec.onnx").write_bytes(b"other weights")
    assert "own changed" in str(ma.plan(text).dataframe().rows())
    with pytest.raises(ma.InvalidInputError, match=r"det\.onnx"):
        next(ma.images.text(ma.Item.from_file(folder.root / "a.png"), model="./absent"))


def test_the_missing_extra_is_named(monkeypatch):
    ocr._engine.cache_clear()
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    with pytest.raises(ma.MissingExtraError, match=r"\.\[ocr\]"):
        next(ma.pdf.text(ma.Item.from_bytes(saved("pdf", scan(["Hello"], SMALL))), ocr=True))
