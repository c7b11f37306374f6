"""What differs on other systems and other builds of Python."""

import errno
import fcntl
import os
import stat
import subprocess
import sys
import tomllib
from importlib.metadata import metadata, version

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

import media_assets as ma
from media_assets_tests.support import REPOSITORY, upload

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]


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


def test_windows_is_told_of_wsl():
    script = "import sys; sys.platform, sys.modules['fcntl'] = 'win32', None; import media_assets.cli.main"
    told = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "inside WSL" in told.splitlines()[-1]


def test_no_python_is_promised_that_dagster_refuses():
    ours, theirs = SpecifierSet(PROJECT["requires-python"]), SpecifierSet(metadata("dagster")["Requires-Python"])
    promised = list(ours.filter(f"3.{minor}" for minor in range(30)))
    assert promised == list(theirs.filter(promised))
    assert f"Python {promised[0]} to {promised[-1]}" in (REPOSITORY / "README.md").read_text()


@pytest.mark.skipif(os.environ.get("RESOLUTION") != "lowest-direct", reason="it is part of make smoke-floors")
def test_the_declared_floors_are_what_is_under_test():
    """The resolver passes over a floor that another package does not allow, and says nothing."""
    extras = [each for name in ("av", "delta", "gcs", "images") for each in PROJECT["optional-dependencies"][name]]
    declared = map(Requirement, PROJECT["dependencies"] + extras)
    floors = {each.name: Version(rule.version) for each in declared for rule in each.specifier if rule.operator == ">="}
    assert {name: Version(version(name)) for name in floors} == floors
