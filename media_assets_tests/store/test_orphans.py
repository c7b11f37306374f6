"""A killed build leaves no process behind, whatever its workers are doing."""

import os
import sys
from pathlib import Path

import pytest

from media_assets_tests.orchestration.servers import Started
from media_assets_tests.support import upload, wait_until

STUCK = """
import ctypes, subprocess
import media_assets as ma
from media_assets_tests.store.helpers import run

@ma.map_media("s")
def stuck(item):
    subprocess.Popen(["sleep", "600"])
    libc = ctypes.PyDLL(None)  # its calls keep the interpreter's lock, as many decoders do
    libc.system(b"touch stuck && sleep 600")

run(stuck)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere such a worker ends when its call returns")
def test_a_worker_that_is_stuck_in_native_code_ends_with_its_build_and_so_do_its_children(store):
    upload(store, "s", {"a": "a"})
    with Started(os.path.basename(sys.executable), "-c", STUCK) as build:
        wait_until(Path("stuck").exists)
        assert len(build.alive()) >= 4
        build.process.kill()
        wait_until(lambda: not build.alive(), 20)
