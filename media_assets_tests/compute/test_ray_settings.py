"""What holds before any cluster is reached."""

import os
import sys

import polars as pl
import pytest

import media_assets as ma
from media_assets_tests.support import free_port, upload


@pytest.fixture(autouse=True)
def _an_address_where_nothing_listens(monkeypatch):
    monkeypatch.setenv("MEDIA_ASSETS_RAY_ADDRESS", f"ray://127.0.0.1:{free_port()}")
    monkeypatch.setitem(sys.modules, "ray", None)  # as if it were not installed


def sizes(**options):
    return ma.map_rows("texts", name="sizes", **options)(lambda item: {"size": item.size})


def test_a_local_store_is_refused(store):
    upload(store, "texts", {"a": "a"})
    with pytest.raises(ma.StoreError, match=r"sizes: the store at .* is a local folder.*unset MEDIA_ASSETS_RAY_ADDR"):
        ma.build(sizes())


def test_the_missing_extra_is_named():
    with pytest.raises(ma.MissingExtraError, match=r"MEDIA_ASSETS_RAY_ADDRESS is set.*\[ray\]"):
        ma.process_dataframe(pl.DataFrame({"n": [1]}), lambda row, *_: row)


def test_a_preview_stays_on_this_machine(store):
    upload(store, "texts", {"a": "a"})
    node = ma.map_rows("texts", name="out", gpus=8)(lambda item: {"parent": os.getppid()})
    assert ma.preview(node).dataframe()["parent"].to_list() == [os.getpid()]


def test_requests_do_not_count_toward_the_version():
    assert sizes().version == sizes(cpus=0.5, gpus=2).version


@pytest.mark.parametrize(
    "given", [{"cpus": 0}, {"cpus": "2"}, {"cpus": None}, {"cpus": float("inf")}, {"gpus": -1}, {"gpus": 1.5}]
)
def test_unusable_requests_are_refused_at_definition(given):
    with pytest.raises(ma.DefinitionError, match=next(iter(given))):
        sizes(**given)
