"""A process that builds more than once, such as a notebook."""

import importlib
import sys

import pytest

import media_assets as ma
from media_assets_tests.support import upload


def test_a_changed_constant_recomputes_and_an_edited_helper_must_be_reloaded(store, tmp_path, monkeypatch):
    (file := tmp_path / "edited_helper.py").write_text("def number():\n    return 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    helper, factor = importlib.import_module("edited_helper"), 1

    @ma.map_rows("texts", workers=1)
    def out(item):
        return {"n": helper.number() * factor}

    def built():
        ma.build(out)
        return store.table("out").dataframe()["n"].to_list()

    upload(store, "texts", {"a": "a"})
    assert built() == [1]
    factor = 2
    assert built() == [2]

    file.write_text("def number():\n    return 10\n")
    upload(store, "texts", {"b": "b"})
    with pytest.raises(ma.BuildError, match=r"edited_helper\.py was edited"):
        built()
    importlib.reload(helper)
    assert built() == [20, 20]
    del sys.modules["edited_helper"]
