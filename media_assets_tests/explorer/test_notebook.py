import nbformat
import polars as pl
from nbclient import NotebookClient

import media_assets as ma
from media_assets.explorer.notebook import html_of
from media_assets_tests.support import REPOSITORY, upload


def test_the_example_notebook_runs_and_shows_pictures(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(REPOSITORY / "docs" / "preview.ipynb", 4)
    NotebookClient(notebook, startup_timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    first, buggy, mended, built, item, table = [each.data["text/html"] for each in outputs if "data" in each]
    assert [page.count("<img") for page in (first, built, item)] == [8, 20, 1]
    assert "raise NotImplementedError" in buggy
    assert "0 failed" in mended and "shape:</i> portrait" in mended and "portrait" in table
    assert "'thumbnails': 0, 'shapes': 4" in "".join(each.get("text", "") for each in outputs)


def test_names_and_contents_stay_text(store):
    upload(store, "texts", {"<script>.html": "<img src=x>"})

    @ma.map_rows("texts")
    def rows(item):
        return {"<s>": "<u>"}

    page = html_of(ma.preview(rows))
    for tag in ("script", "img src=x", "s", "u"):
        assert f"&lt;{tag}&gt;" in page and f"<{tag}>" not in page


def test_a_table_is_no_formula_and_a_long_preview_says_what_it_leaves_out(store):
    upload(store, "texts", {f"${number}$.txt": "" for number in range(80)})
    with store.table("labels").write() as out:
        out.write_dataframe(pl.DataFrame({"path": ["$1$.txt"], "label": ["$b$"]}))
    ignored, _, rest = html_of(store.table("labels")).partition("mathjax_ignore")[2].partition("$b$")
    assert rest and "$1$.txt" in ignored and ignored.count("<div") >= ignored.count("</div")
    page = html_of(ma.preview(ma.map_rows("texts", name="sizes")(lambda item: {"size": item.size}), n=80))
    assert page.count('class="ma-strip"') == 50 and "Only 50 of 80 are drawn" in page
