import io
from concurrent.futures import ThreadPoolExecutor

import pypdfium2
import pytest
from PIL import Image

import media_assets as ma
from media_assets_tests.media.files import BLUE, GREEN, RED, WHITE, corners, image_item, opened, quadrants, texture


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


def test_a_thumbnail_can_be_of_any_page(guide):
    first, second = (ma.pdf.thumbnail(guide, 100, page=page) for page in (1, 2))
    assert first == ma.pdf.thumbnail(guide, 100) != second
    with pytest.raises(ma.InvalidInputError, match="no page 3"):
        ma.pdf.thumbnail(guide, page=3)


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


def document(contents=b"", annotations=b"", catalog=b""):
    """One page. In its font, the codes a to e are the Arabic letters meem, reh, hah, beh and alef."""
    letters = b"5 beginbfchar <61> <0645> <62> <0631> <63> <062D> <64> <0628> <65> <0627> endbfchar"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R %s>>" % catalog,
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents 4 0 R/Annots[%s]/Resources<</Font<</F 5 0 R>>>>>>"
        % annotations,
        b"<</Length %d>>stream\n%s\nendstream" % (len(contents), contents),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/ToUnicode 6 0 R>>",
        b"<</Length %d>>stream\n%s\nendstream" % (len(letters), letters),
        b"<</Type/Annot/Subtype/Widget/FT/Tx/T(name)/V(Ada Lovelace)/Rect[10 10 90 30]>>",
        b"<</Type/Annot/Subtype/Widget/FT/Tx/T(pin)/Ff 8192/V(1815)/Rect[10 40 90 60]>>",
        b"<</Type/Annot/Subtype/FreeText/Contents(Typed on)/Rect[10 70 90 90]>>",
        b"<</Type/Annot/Subtype/FreeText/F 2/Contents(Hidden)/Rect[10 70 90 90]>>",
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.7\n" + body + b"trailer<</Root 1 0 R>>\n%%EOF"


def test_text_has_what_was_filled_in_and_typed_but_nothing_concealed():
    data = document(
        b"BT /F 9 Tf 9 99 Td (NAME) Tj ET", b"7 0 R 8 0 R 9 0 R 10 0 R", b"/AcroForm<</Fields[7 0 R 8 0 R]>>"
    )
    assert list(ma.pdf.text(ma.Item.from_bytes(data))) == ["NAME\nAda Lovelace\nTyped on"]


def test_an_xfa_form_is_refused_as_unsupported():
    item = ma.Item.from_bytes(document(catalog=b"/NeedsRendering true/AcroForm<</Fields[]/XFA 4 0 R>>"))
    assert ma.pdf.page_count(item) == 1
    with pytest.raises(ma.DecodeError, match="XFA form, which is not supported"):
        list(ma.pdf.text(item))


@pytest.mark.parametrize(
    "glyphs",
    [b"(edcba) Tj", b"/Span<</ActualText<FEFF0627>>>BDC (e) Tj EMC (dcba) Tj"],
    ids=["plainly", "as Chromium prints it"],
)
def test_arabic_is_in_reading_order(glyphs):
    item = ma.Item.from_bytes(document(b"BT /F 12 Tf 50 99 Td %s ET" % glyphs))
    assert list(ma.pdf.text(item)) == ["\u0645\u0631\u062d\u0628\u0627"]


def test_bytes_may_come_before_the_document():
    item = ma.Item.from_bytes(b"@PJL ENTER LANGUAGE=PDF\n" + document())
    assert (item.mime, ma.pdf.page_count(item)) == ("application/pdf", 1)


def test_pages_have_the_pixels_that_were_drawn_and_stay_small(guide):
    for item in (guide, image_item(texture((300, 200)), "pdf")):
        data, drawn = next(ma.pdf.render(item, 144)), pypdfium2.PdfDocument(item.read())[0].render(2 - 2e-9).to_pil()
        assert opened(data).tobytes() == drawn.tobytes()
        assert len(data) < 1.5 * image_item(drawn, compress_level=3).size
