"""Items that fail, functions that crash, and builds that are killed."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import media_assets as ma
from media_assets_tests.support import Switch, contents, upload, wait_until


def picky(calls, **options):
    @ma.map_media("texts", **options)
    def out(item):
        text = item.read().decode()
        calls.note(text)
        if text.startswith("bad") and not Switch("cured"):
            raise OSError(f"{text} is corrupt")
        if text.startswith("down") and not Switch("cured"):
            raise ConnectionResetError("no route")
        if text == "segfault":
            ctypes.string_at(0)
        if text == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if text == "exits":
            sys.exit(3)
        if text == "hangs":
            time.sleep(600)
        return text.upper()

    return out


def failed(store):
    return dict(store.media_set("out").failures()["path", "error"].rows())


def test_a_failing_item_is_recorded_and_the_others_commit(any_store, calls):
    upload(any_store, "texts", {"a": "a", "b": "bad"})
    assert ma.build(picky(calls))["out"].failed == 1

    assert contents(any_store, "out") == {"a": "A"}
    (failure,) = any_store.media_set("out").failures().to_dicts()
    assert (failure["path"], failure["error"]) == ("b", "OSError: bad is corrupt")
    assert "raise OSError" in failure["traceback"]
    assert calls.take() == ["a", "bad"]


def test_a_failure_stands_until_the_item_changes_or_a_retry_is_asked_for(store, tmp_path, calls):
    upload(store, "texts", {"a": "a", "b": "bad 1", "c": "bad 2", "d": "bad 3"})
    ma.build(picky(calls))
    calls.take()
    upload(store, "texts", {"b": "b", "c": "bad 2"}, delete=["d"])
    ma.build(picky(calls))
    assert (calls.take(), list(failed(store))) == (["b"], ["c"])

    Switch("cured").turn()
    ma.build(picky(calls), retry_failed=True)
    assert (calls.take(), failed(store)) == (["bad 2"], {})


def test_an_item_that_changed_and_now_fails_keeps_no_stale_output(store, calls):
    upload(store, "texts", {"a": "a"})
    ma.build(picky(calls))
    upload(store, "texts", {"a": "bad", "b": "b"})
    ma.build(picky(calls))
    assert contents(store, "out") == {"b": "B"}


@pytest.mark.parametrize(("text", "options"), [("down", {}), ("bad", {"retry_on": OSError})])
def test_a_transient_error_is_retried_and_then_the_item_keeps_its_output_and_waits(
    store, tmp_path, calls, text, options
):
    node = picky(calls, retries=2, **options)
    upload(store, "texts", {"a": "a"})
    ma.build(node)
    upload(store, "texts", {"a": text, "b": "b"})
    ma.build(node)
    assert calls.take() == ["a", "b", text, text, text]
    assert contents(store, "out") == {"a": "A", "b": "B"}
    assert store.media_set("out").failures()["cause"].to_list() == ["transient"]

    Switch("cured").turn()
    ma.build(node)
    assert (contents(store, "out"), failed(store)) == ({"a": text.upper(), "b": "B"}, {})


def test_a_result_is_not_kept_when_the_function_swallowed_a_failed_read(store, reachable_folder):
    folder = reachable_folder

    @ma.map_media(ma.folder_source("texts", folder.url, copy=False, settle=0), retries=0)
    def out(item):
        with contextlib.suppress(Exception):
            return item.read()
        return b"fallback"

    folder.write({"a": "a", "b": "b"})
    ma.build("texts", [out])
    folder.write({"a": "edited"})
    ma.build(out, strategy="non-recursive")
    assert contents(store, "out") == {"b": "b"}

    folder.write({"a": "a"})
    ma.build(out)
    assert contents(store, "out") == {"a": "a", "b": "b"}


def test_when_every_call_fails_the_build_fails_and_the_next_tries_again(store, calls):
    upload(store, "texts", {"a": "bad 1", "b": "bad 2"})
    with pytest.raises(ma.BuildError, match=r"all 2 calls failed.*is corrupt"):
        ma.build(picky(calls))
    assert list(failed(store)) == ["a", "b"]

    Switch("cured").turn()
    ma.build(picky(calls))
    assert (contents(store, "out"), failed(store)) == ({"a": "BAD 1", "b": "BAD 2"}, {})


def test_a_decoders_verdict_on_every_file_is_no_outage(store):
    upload(store, "texts", {"a": "not a picture"})
    assert ma.build(ma.map_media("texts", name="out")(ma.images.thumbnail))["out"].failed == 1


def test_max_failures_stops_the_build_and_keeps_what_was_computed(store, tmp_path, calls):
    upload(store, "texts", {"a": "a", "b": "bad 1", "c": "bad 2"})
    with pytest.raises(ma.BuildError, match="max_failures=1"):
        ma.build(picky(calls, max_failures=1, workers=1))
    assert not store.media_set("out").exists()

    calls.take()
    upload(store, "texts", {"d": "d"})
    assert ma.build(picky(calls, max_failures=2))["out"].failed == 2
    assert calls.take() == ["bad 1", "bad 2", "d"]


def test_a_crash_or_a_hang_costs_that_item_only(store, calls, on_ray):
    good = {f"{letter}{number}": f"{letter}{number}" for letter in "ahsz" for number in range(3)}
    upload(store, "texts", good | {name: name for name in ("segfault", "killed", "exits", "hangs")})
    ma.build(picky(calls, timeout=3))

    errors = failed(store)
    assert list(errors) == ["exits", "hangs", "killed", "segfault"]
    assert "Segmentation fault" in errors["segfault"] and "memory" in errors["killed"] and "3 s" in errors["hangs"]
    assert contents(store, "out") == {path: path.upper() for path in good}
    second_chances = ["killed"] if on_ray else []  # there the signal may have been meant for the node
    assert calls.take() == sorted([*good, *errors, *second_chances])


def test_a_failing_setup_fails_the_build_and_blames_no_item(store):
    def load():
        raise RuntimeError("no weights")

    upload(store, "texts", {"a": "a"})
    with pytest.raises(ma.BuildError, match="no weights"):
        ma.build(ma.map_media("texts", name="out", setup=load)(lambda item, model: b""))
    assert not store.media_set("out").exists()


KILLED_BUILD = """
import os, sys, time
import media_assets as ma
from media_assets_tests.support import Switch, Calls

calls = Calls("calls")

@ma.map_media("texts", batch_limit=5)
def out(item):
    calls.note([item.read().decode(), os.getpid()])
    while item.read() == b"10" and not Switch("cured"):
        time.sleep(0.05)
    return item.read()

ma.build(out)
"""


def test_a_killed_build_leaves_no_worker_and_resumes_from_its_last_increment(store, tmp_path, calls):
    texts = {f"{number:02}": str(number) for number in range(15)}
    upload(store, "texts", texts)
    with subprocess.Popen([sys.executable, "-c", KILLED_BUILD]) as build:
        wait_until(lambda: any(text == "10" for text, _ in calls.peek()))
        build.kill()

    def is_gone(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        return True

    wait_until(lambda: all(is_gone(pid) for _, pid in calls.peek()))
    calls.take()
    assert len(store.media_set("out")) == 10

    Switch("cured").turn()
    subprocess.run([sys.executable, "-c", KILLED_BUILD], check=True)
    assert [text for text, _ in calls.take()] == ["10", "11", "12", "13", "14"]
    assert contents(store, "out") == texts


def test_moving_a_file_that_had_failed_does_not_fail_the_build(store):
    @ma.map_rows("texts", workers=1)
    def out(item):
        return {"n": int(item.read())}

    for folder in ("old", "new"):
        upload(store, "texts", {f"{folder}/good": "1", f"{folder}/bad": "x"}, mode="replace")
        ma.build(out)
    assert store.table("out").dataframe().rows() == [("new/good", 1)]
    assert store.table("out").failures()["path"].to_list() == ["new/bad"]
