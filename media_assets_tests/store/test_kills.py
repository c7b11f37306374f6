"""A pipeline and a garbage collection, killed at random moments."""

import multiprocessing
import os
import random
import signal
import time
from contextlib import suppress

import pytest

import media_assets as ma
from media_assets_tests.store.helpers import run
from media_assets_tests.store.pipeline import assert_complete, double, upper


def work(environment, folder, started):
    os.setsid()
    os.environ.update(environment)
    started.send(None)
    run(ma.folder_source("originals", folder, settle=0, expendable=True), upper, double)
    ma.Store().gc(keep_days=0, grace_hours=0)


@pytest.mark.parametrize("kills", [2, pytest.param(int(os.environ.get("KILLS", 1000)), marks=pytest.mark.long)])
def test_killed_builds_lose_nothing_and_do_nothing_twice(any_store, folder, kills):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["polars", "s3fs", "pytest", "media_assets.sources.folder"])
    chance, files, killed = random.Random(0), {}, 0

    def change():
        for path in (f"{chance.randrange(12)}.txt" for _ in range(3)):
            if path in files and chance.random() < 0.3:
                del files[path]
                folder.delete(path)
            else:
                files[path] = f"text {chance.randrange(40)}"
                folder.write({path: files[path]})

    def attempt(seconds=None):
        ready, started = processes.Pipe(duplex=False)
        process = processes.Process(target=work, args=(dict(os.environ), os.fspath(folder), started))
        process.start()
        started.close()
        ready.recv()
        begun = time.monotonic()
        process.join(seconds)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        return process.exitcode != 0, time.monotonic() - begun

    change()
    _, whole = attempt()
    while killed < kills:
        change()
        was_killed, took = attempt(chance.uniform(0, whole))
        killed += was_killed
        # The span follows the machine's load, so that kills keep landing in every stage.
        whole = whole * 1.02 if was_killed else took * 1.1
        if not was_killed:
            assert_complete(ma.Store(), files)
            print(f"complete after {killed} kills")
    attempt()
    assert_complete(ma.Store(), files)
