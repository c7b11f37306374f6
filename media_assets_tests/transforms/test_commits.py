"""All or nothing: failures, aborts, kills and races."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import media_assets as ma
from media_assets.nodes import runner
from media_assets.nodes.node import Request
from media_assets_tests.support import REPOSITORY, upload, wait_until
from media_assets_tests.transforms.probe import fail, held, named, waiting

BOTH = ("out", "second")
PIPELINE = f"""
import os, signal, sys
sys.path.insert(0, {str(REPOSITORY)!r})
import media_assets as ma
from media_assets_tests.transforms.probe import copy

def pipeline(during=lambda: None, version=1):
    @ma.incremental(semantic_version=version)
    @ma.transform(
        version=1,
        src=ma.MediaSetInput("src", batch_limit=2),
        out=ma.MediaSetOutput("out"),
        paths=ma.TableOutput("paths"),
    )
    def both(src, out, paths):
        copy(src, out)
        during()
        paths.write_dataframe(src.dataframe().select("path"))
    return both
"""


def script(body, *arguments, **options):
    return subprocess.Popen([sys.executable, "-c", PIPELINE + body, *map(str, arguments)], **options)


def published(store):
    """Both outputs at one moment, which must agree."""
    sets = store.sets()
    assert ("out" in sets) == ("paths" in sets)
    if "out" not in sets:
        return []
    paths = sets["paths"].dataframe()["path"].to_list()
    assert sets["out"].dataframe(deduplicate_by_path=False)["path"].to_list() == paths
    return paths


def test_a_function_that_raises_commits_no_output_and_moves_no_position(any_store, probe):
    node = probe.node(outputs=BOTH)
    upload(any_store, "src", named("a1"))
    ma.build(node)
    upload(any_store, "src", named("b1"))
    probe.then = fail
    with pytest.raises(ma.BuildError, match="RuntimeError: on purpose"):
        ma.build(node)
    assert [held(any_store, name) for name in BOTH] == [["a1"]] * 2
    probe.then, before = None, any_store.head().state.number
    assert probe.reads(node) == [["b1"]]
    assert any_store.head().state.number == before + 1


def test_abort_ends_the_catching_up_as_a_success_and_the_next_build_sees_the_same_items(any_store, probe):
    def abort(ctx, src, out):
        try:
            if "b" in src.dataframe()["path"]:
                ctx.abort_job()
        except Exception:
            pytest.fail("the function's own handler caught the abort")

    node = probe.node(1)
    upload(any_store, "src", named("a1", "b1", "c1"))
    keys, probe.then = list(waiting(node)), abort
    summary = ma.build(node)["out"]
    assert (summary.aborted, summary.increments, len(probe.calls)) == (True, 1, 2)
    assert (held(any_store), list(waiting(node))) == (["a1"], keys[1:])
    probe.then = None
    assert [(call.ctx.is_incremental, call.read) for call in probe.build(node)] == [(True, ["b1"]), (True, ["c1"])]


KILLED = """
from media_assets.store.objects.storage import Storage
from media_assets.nodes import runner
from media_assets.nodes.node import Request

left = int(sys.argv[1])

def tick():
    global left
    if not (left := left - 1):
        os.kill(os.getpid(), signal.SIGKILL)

def around(method):
    return lambda *arguments: (tick(), method(*arguments), tick())[1]

Storage.write, Storage.create = around(Storage.write), around(Storage.create)
list(runner.run(pipeline(tick, int(sys.argv[2])), Request(ma.Store().head())))
"""


@pytest.mark.parametrize("step", [9, pytest.param(1, marks=pytest.mark.long)])
def test_a_build_killed_at_any_point_loses_no_item_and_delivers_none_twice(any_store, step):
    """Each attempt is killed later than the last: in the function, or before or after a write to the store."""
    upload(any_store, "src", named(*"abcdef"))
    for version in (1, 2) if step == 1 else (1,):
        states, before, ticks = set(), published(any_store), 1
        while (status := script(KILLED, ticks, version).wait()) != 0:
            assert status == -signal.SIGKILL
            states.add("".join(published(any_store)))
            ticks += step
        assert states <= ({"abcdef"} if before else {"", "ab", "abcd", "abcdef"})
        assert before or states & {"ab", "abcd"}
        assert published(any_store) == list("abcdef")
    assert any_store.table("paths").version == 2 + version


RACING = """
from pathlib import Path
from media_assets_tests.support import wait_until

def meet():
    Path(f"inside-{os.getpid()}").touch()
    wait_until(lambda: len(list(Path().glob("inside-*"))) == 2)

os.environ["HOME"] = os.environ["XDG_CACHE_HOME"] = os.path.abspath(f"machine-{os.getpid()}")
ma.build(pipeline(meet))
"""


def test_two_machines_inside_the_function_at_once_commit_each_increment_once(any_store):
    upload(any_store, "src", named(*"abcdef"))
    builds = [script(RACING), script(RACING)]
    assert [build.wait() for build in builds] == [0, 0]
    assert published(any_store) == list("abcdef")
    assert any_store.table("paths").version == 3


@pytest.mark.parametrize("outputs", [(), BOTH])
def test_of_several_builds_at_once_one_commits(any_store, probe, outputs, many_machines):
    inside = threading.Barrier(3, timeout=120)
    probe.then = lambda ctx, **sets: inside.wait()
    node = probe.node(outputs=outputs)
    upload(any_store, "src", named("a1"))
    before = any_store.head().state.number
    with ThreadPoolExecutor(3) as threads:
        commits = threads.map(lambda _: len(list(runner.run(node, Request(ma.Store().head())))), range(3))
        assert sorted(commits) == [0, 0, 1]
    assert any_store.head().state.number == before + 1


def test_on_one_machine_a_second_build_says_that_it_waits_and_repeats_no_call(store, probe):
    said, node = [], probe.node()
    probe.then = lambda ctx, **sets: wait_until(lambda: len(said) == 2)
    upload(store, "src", named("a1"))
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: list(runner.run(node, Request(store.head(), on_wait=said.append))), range(3)))
    assert (len(probe.calls), held(store)) == (1, ["a1"])


HANGING = """
import time

def hang():
    print(os.fork() or time.sleep(600), flush=True)
    time.sleep(600)

ma.build(pipeline(hang))
"""


def test_a_build_that_waits_goes_on_once_the_other_is_killed_though_its_fork_lives(store):
    upload(store, "src", named("a"))
    with script(HANGING, stdout=subprocess.PIPE) as first:
        fork = int(first.stdout.readline())
        try:
            with script("ma.build(pipeline())", stderr=subprocess.PIPE, text=True) as second:
                said = second.stderr.readline()
                first.kill()
        finally:
            first.kill()
            os.kill(fork, signal.SIGKILL)
    assert (said, published(store)) == ("both: waiting for another build of it on this machine.\n", ["a"])


def test_an_upload_to_an_output_during_a_build_turns_it_into_a_snapshot(any_store, probe):
    upload(any_store, "src", named("a1"))
    ma.build(probe.node())
    upload(any_store, "src", named("b1"))
    probe.then = lambda ctx, **sets: upload(any_store, "out", named("z1")) if ctx.is_incremental else None
    assert probe.reads(probe.node()) == [["b1"], ["a1", "b1"]]
    assert held(any_store, deduplicate=False) == ["a1", "b1"]


def test_an_upload_to_an_input_during_a_build_waits_for_the_next(any_store, probe):
    upload(any_store, "src", named("a1"))
    probe.then = lambda ctx, **sets: upload(any_store, "src", named("b1"))
    assert probe.reads(probe.node()) == [["a1"]]
    probe.then = None
    assert probe.reads(probe.node()) == [["b1"]]
