"""What differs on other systems and other builds of Python."""

import errno
import os

import numpy as np
import pytest

import media_assets as ma
from media_assets_tests.support import upload


@pytest.mark.parametrize("call", ["missing", "refused"])
def test_rates_and_batches_work_without_memfd_create(store, monkeypatch, call):
    def refuse(name):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.delattr(os, "memfd_create", raising=False)
    if call == "refused":
        monkeypatch.setattr(os, "memfd_create", refuse, raising=False)
    upload(store, "texts", {"a": "1", "b": "22"})
    sums = ma.map_batches(
        "sums",
        "texts",
        preprocess=lambda item: {"x": np.full(10_000, item.size)},
        batchprocess=lambda batch: {"sum": batch["x"].sum(axis=1)},
        rate="100/s",
    )
    ma.build(sums)
    assert store.table("sums").dataframe().sort("path").rows() == [("a", 10_000), ("b", 20_000)]
