"""Using the package changes nothing in the process of the program that uses it."""

import asyncio
import subprocess
import sys

import polars as pl

import media_assets as ma

SCRIPT = """
import builtins, gc, os, sys, threading
def state(): return gc.get_threshold(), gc.isenabled(), gc.get_freeze_count(), builtins.open, type(os.environ)
before, finders = state(), [*sys.meta_path]
import media_assets as ma
assert finders == sys.meta_path and "dagster" not in sys.modules

if __name__ == "__main__":
    with ma.Store().media_set("m").write() as out:
        out.put_media_item(b"a", "a")
    nodes = [ma.map_rows("m", name=name, workers=1)(lambda item: {"n": item.size}) for name in "ab"]
    ma.to_definitions(nodes)
    threads = [threading.Thread(target=ma.build, args=[node]) for node in nodes]
    [each.start() for each in threads], [each.join() for each in threads]
    assert state() == before and set(ma.Store().sets()) == {"a", "b", "m"}
"""


def test_builds_in_threads_leave_it_as_it_was_whatever_its_folder_is_called(tmp_path):
    (script := tmp_path / "dagster" / "job.py").parent.mkdir()
    script.write_text(SCRIPT)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_frame_can_be_awaited_through_a_wrapper_and_gathered():
    def wrapper():
        return ma.process_dataframe(rows, lambda row, *_: row, workers=1)

    async def main():
        return [
            await wrapper(),
            *await asyncio.gather(ma.process_dataframe_async(rows, lambda row, *_: row, workers=1)),
        ]

    rows = pl.DataFrame({"n": [1]})
    assert [each.rows() for each in (wrapper(), *asyncio.run(main()))] == [[(1,)]] * 3
