import io
from concurrent.futures import ThreadPoolExecutor

import pypdfium2
import pytest
from PIL import Image

import media_assets as ma
from media_assets_tests.media.files import BLUE, GREEN, RED, WHITE, corners, image_item, opened, quadrants


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    return ma.Item.from_file(ma.sample_folder(tmp_path_factory.mktemp("pdf") / "samples") / "documents/field-guide.pdf")


def test_probe_and_text(guide):
    assert (ma.pdf.probe(guide), ma.pdf.page_count(guide)) == ((420, 595, 2), 2)
    assert list(ma.pdf.text(guide)) == [
        "Field guide\nMountains, lakes, dunes and forests,\neach painted in six kinds of light.",
        "Things to try\nAdd a picture to this folder and build again.\nOnly that picture is processed.",
    ]


def test_every_page_is_rendered_in_order():
    first, *rest = (Image.new("RGB", (10 + number, 72), RED) for number in range(40))
    pages = [opened(png) for png in ma.pdf.render(image_item(first, "pdf", save_all=True, append_images=rest), dpi=144)]
    assert [(page.format, page.size) for page in pages] == [("PNG", (20 + 2 * n, 144)) for n in range(40)]


def test_a_turned_page_is_shown_turned():
    buffer = io.BytesIO()
    with pypdfium2.PdfDocument(image_item(quadrants(), "pdf").read()) as document:
        document[0].set_rotation(90)
        document.save(buffer)
    item = ma.Item.from_bytes(buffer.getvalue())
    result = opened(ma.pdf.thumbnail(item, 100))
    assert ma.pdf.probe(item) == (32, 64, 1)
    assert (result.format, result.size, corners(result)) == ("JPEG", (50, 100), [BLUE, RED, WHITE, GREEN])


def test_a_huge_page_is_refused_unless_it_is_scaled_down():
    poster = image_item(quadrants(), "pdf", resolution=0.25)
    with pytest.raises(ma.DecodeError, match="over the limit"):
        next(ma.pdf.render(poster))
    assert opened(next(ma.pdf.render(poster, max_size=200))).size == (200, 100)


def test_a_truncated_document_is_refused_by_name(guide):
    with pytest.raises(ma.DecodeError, match=r"'cut\.pdf' as a PDF.*truncated or corrupt"):
        ma.pdf.probe(ma.Item.from_bytes(guide.read()[:300], "cut.pdf"))


def test_threads_may_share_the_decoder(guide):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(ma.pdf.thumbnail, [guide] * 40)) == {ma.pdf.thumbnail(guide)}
