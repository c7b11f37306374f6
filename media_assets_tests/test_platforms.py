"""What differs on other systems and other builds of Python."""

import errno
import fcntl
import os
import stat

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


@pytest.mark.parametrize("supported", [True, False])
def test_on_macos_the_drive_s_cache_is_emptied_before_and_after_a_log_entry(store, monkeypatch, supported):
    def control(descriptor, command, *rest):
        assert command == fcntl.F_FULLFSYNC
        events.append("flush folder" if stat.S_ISDIR(os.fstat(descriptor).st_mode) else "flush entry")
        if not supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")

    upload(store, "texts", {"a": "1"})
    events, link = [], os.link
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "link", lambda *names: events.append("publish") or link(*names))
    upload(store, "texts", {"b": "2"})
    assert events == ["flush entry", "publish", "flush folder"]
