import re
import runpy

from media_assets_tests.support import REPOSITORY, contents


def test_the_code_in_the_guide_runs(store, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / "incremental.md").read_text(), re.DOTALL)
    (tmp_path / "guide.py").write_text("\n".join(blocks))
    names = runpy.run_path(str(tmp_path / "guide.py"))
    assert contents(store, "archive") == {"a.txt": "first"}
    assert store.table("sizes").history()["added"].to_list() == [100, 100, 50]
    assert names["search_index"] == {"search-main": {"a.txt": b"first"}}


def test_the_code_in_the_guide_to_tables_gives_what_it_says(store, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / "tables.md").read_text(), re.DOTALL)
    (tmp_path / "guide.py").write_text("\n".join(blocks))
    runpy.run_path(str(tmp_path / "guide.py"))
    assert store.table("languages").dataframe().rows() == [("a", "de"), ("b", None)]
