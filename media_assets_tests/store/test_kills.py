"""A pipeline and a garbage collection, killed at random moments."""

import multiprocessing
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from multiprocessing.connection import wait

import pytest

import media_assets as ma
from media_assets_tests.store import victim
from media_assets_tests.store.pipeline import assert_complete, assert_repeated, assert_whole

KILLS_A_STORE = 10


def reached(steps, stage, step):
    return stage in steps and len(steps) - steps.index(stage) >= step


@pytest.fixture
def attempt(tmp_path, folder):
    """Runs the pipeline, to be killed `delay` seconds after that step of that stage. Gives (died, steps made)."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["pytest", victim.__name__, "media_assets.sources.folder.source"])
    os.mkfifo(tmp_path / "steps")
    pipe = os.open(tmp_path / "steps", os.O_RDWR | os.O_NONBLOCK)

    def taken():
        with suppress(BlockingIOError):
            return [victim.STAGES[int(digit)] for digit in os.read(pipe, 1 << 16).decode()]
        return []

    def attempt(store, stage=None, step=1, delay=None):
        environment = os.environ | {"MEDIA_ASSETS_STORE": store.url, "STEPS": str(tmp_path / "steps")}
        process, steps = processes.Process(target=victim.work, args=(environment, os.fspath(folder), stage)), []
        process.start()
        while not reached(steps, stage, step) and process.sentinel not in wait([pipe, process.sentinel]):
            steps += taken()
        process.join(delay)
        process.kill()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        return process.exitcode != 0, steps + taken()

    yield attempt
    os.close(pipe)


@pytest.mark.parametrize("kills", [4, pytest.param(int(os.environ.get("KILLS", 1000)), marks=pytest.mark.long)])
def test_killed_builds_lose_nothing_and_do_nothing_twice(any_store, folder, attempt, kills):
    chance, files, killed_in = random.Random(int(os.environ.get("SEED", 0))), {}, Counter()

    def change():
        for path in (f"{chance.randrange(8)}.txt" for _ in range(3)):
            if path in files and len(files) > 1 and chance.random() < 0.3:
                del files[path]
                folder.delete(path)
            else:
                files[path] = f"text {chance.randrange(40)}"
                folder.write({path: files[path]})

    def finish(store):
        """The steps of each stage, and the mean time from one to the next."""
        change()
        begun = time.monotonic()
        _, steps = attempt(store)
        pace = min((time.monotonic() - begun) / len(steps), 0.01)  # or after a stall, kills would come too late
        assert_complete(ma.Store(store.url), files)
        assert_repeated(ma.Store(store.url), files)
        return Counter(steps), pace

    steps, pace = finish(any_store)
    for done in range(0, kills, KILLS_A_STORE):
        store = ma.Store(f"{any_store.url}-{done}")  # so that first commits are hit too, and checks stay quick
        while killed_in.total() < min(done + KILLS_A_STORE, kills):
            change()
            stage = chance.choice(victim.STAGES)
            died, made = attempt(store, stage, chance.randint(1, steps[stage]), chance.uniform(0, pace))
            if not died:
                assert_complete(ma.Store(store.url), files)
                continue
            killed_in[made[-1]] += 1
            assert_whole(ma.Store(store.url))
        steps, pace = finish(store)
        print(f"complete after {killed_in.total()} kills: {dict(killed_in)}")
    assert len(killed_in) == len(victim.STAGES) or kills < 100
