"""A process that builds more than once, such as a notebook."""

import importlib
import sys

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import upload


def test_a_changed_constant_recomputes_and_an_edited_helper_must_be_reloaded(store, tmp_path, monkeypatch, on_ray):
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
    if on_ray:  # its workers are sent the source that was loaded, and do not read the file
        assert built() == [2, 2]
    else:
        with pytest.raises(ma.BuildError, match=r"edited_helper\.number is not what .* reload it"):
            built()
    importlib.reload(helper)
    assert built() == [20, 20]
    del sys.modules["edited_helper"]


HELPER = "FACTOR = 1\nunrelated = 1\ndef number():\n    return 1 * FACTOR\n"


@pytest.mark.parametrize("edit", [("FACTOR = 1", "FACTOR = 10"), ("return 1", "return 10")], ids=["constant", "code"])
def test_a_helper_that_is_edited_before_the_first_plan_must_be_reloaded_too(store, tmp_path, monkeypatch, edit):
    (file := tmp_path / "early_helper.py").write_text(HELPER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "early_helper", raising=False)
    helper = importlib.import_module("early_helper")
    file.write_text(HELPER.replace(*edit))

    @ma.map_rows("texts", workers=1)
    def out(item):
        return {"n": helper.number()}

    upload(store, "texts", {"a": "a"})
    with pytest.raises(ma.BuildError, match=r"early_helper\.(number|FACTOR) is not what .* reload it"):
        ma.build(out)
    importlib.reload(helper)
    helper.unrelated = 2
    ma.build(out)
    assert store.table("out").dataframe()["n"].to_list() == [10]


def test_a_plain_transform_follows_what_the_user_changes_but_not_what_builds_do(store):
    factor, settings, ran = 1, {"offset": 0}, []

    @ma.transform(out=ma.TableOutput("first"))
    def first(out):
        ran.append("first")
        out.write_dataframe(pl.DataFrame({"n": [factor + settings["offset"]]}))

    @ma.transform(out=ma.TableOutput("second"))
    def second(out):
        ran.append("second")
        out.write_dataframe(pl.DataFrame({"n": [0]}))

    def built():
        return sorted(ma.build([first, second])), store.table("first").dataframe().item()

    assert built() == (["first", "second"], 1)
    ma.preview([first, second], "second")
    assert built() == ([], 1)
    factor = 2
    assert built() == (["first"], 2)
    settings["offset"] = 10
    assert built() == (["first"], 12)
    assert built() == ([], 12)
