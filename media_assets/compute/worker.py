"""A worker process: takes chunks of tasks and returns their outcomes."""

import fcntl
import gc
import mmap
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from media_assets.compute.job import Job, Lost, Report, WorkerBrokenError
from media_assets.compute.journal import Journal
from media_assets.errors import MediaAssetsError

MAX_CHUNK = 8192
# A chunk is cut short after this long, which balances the workers and keeps results coming.
_CHUNK_S, _ASYNC_CHUNK_S = 0.5, 3.0
# Noting each outcome costs as much as a quick call. In a long run they are noted together, and a crash repeats them.
_MANY_CALLS, _NOTE_LAG_S = 4000, 0.001
_WHILE_STARTING = 250_000  # new objects between two runs of the cycle collector, since imports leave it little

RunChunk = Callable[[Sequence[Any]], list[Any]]
Note = Callable[[int, list[Any]], bool]
"""Puts the outcomes of tasks in the journal, from the given one on, and says whether the chunk has no room for more."""


def clocks(descriptor: int) -> "memoryview[float]":
    """Shared with the pool: when each task of the chunk began, or 0 if it is not running."""
    return memoryview(mmap.mmap(descriptor, MAX_CHUNK * 8)).cast("d")


def main(channel: int, shared: int, lifeline: int, notes: int) -> None:
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
    for descriptor in (channel, shared, lifeline, notes):
        os.set_inheritable(descriptor, False)
    connection, began = Connection(channel), clocks(shared)
    usual = gc.get_threshold()
    gc.set_threshold(_WHILE_STARTING)
    try:
        sys.path[:], shipped, timeout = connection.recv()
        job: Job = pickle.loads(shipped)
        job.report, journal = lambda content: connection.send(Report(content)), Journal(notes)

        def note(first: int, outcomes: list[Any]) -> bool:
            if job.keeps_journal and outcomes:
                journal.add((first, outcomes, job.unflushed()))
            return len(journal) > job.most_chunk_bytes

        running = _concurrently(job, began, note, timeout) if job.concurrency else _in_turn(job, began, note)
        with closing(job), running as run_chunk:
            gc.freeze()  # modules and models stay, so the cycle collector need not scan them
            if gc.get_threshold()[0] == _WHILE_STARTING:  # unless the user's code has chosen
                gc.set_threshold(*usual)
            while (tasks := connection.recv()) is not None:
                start = time.monotonic()
                outcomes = run_chunk(tasks)
                job.flush()
                journal.clear()
                sys.stdout.flush()
                connection.send((outcomes, time.monotonic() - start))
    except Exception as error:
        is_ours = type(error).__module__ in (MediaAssetsError.__module__, WorkerBrokenError.__module__)
        with suppress(OSError):  # the pool itself is gone
            connection.send(error if is_ours else traceback.format_exc())


@contextmanager
def _in_turn(job: Job, began: "memoryview[float]", note: Note) -> Iterator[RunChunk]:
    job.start()
    calls = 0

    def run_chunk(tasks: Sequence[Any]) -> list[Any]:
        nonlocal calls
        run, limiter, clock, lag = job.run, job.limiter, time.monotonic, _NOTE_LAG_S if calls > _MANY_CALLS else 0
        is_limited = limiter is not None and limiter.is_limited
        outcomes: list[Any] = []
        noted, note_due, deadline = 0, 0.0, clock() + _CHUNK_S
        for index, task in enumerate(job.ahead(tasks)):
            if (now := clock()) >= note_due or is_limited:
                is_full = note(noted, outcomes[noted:])
                noted, note_due = index, now + lag
                if index and (is_full or now > deadline):
                    break
                while limiter and (delay := limiter.delay()):
                    time.sleep(delay)
                now = clock()
            began[index] = now
            outcomes.append(run(task))
            began[index] = 0
        note(noted, outcomes[noted:])
        calls += len(outcomes)
        return outcomes

    yield run_chunk


@contextmanager
def _concurrently(job: Job, began: "memoryview[float]", note: Note, timeout: float | None) -> Iterator[RunChunk]:
    import asyncio

    runner = asyncio.Runner()
    runner.run(job.start())

    async def run_chunk(tasks: Sequence[Any]) -> list[Any]:
        outcomes: dict[int, Any] = {}
        waiting, deadline = enumerate(tasks), time.monotonic() + _ASYNC_CHUNK_S

        async def lane() -> None:
            for index, task in waiting:
                while job.limiter and (delay := job.limiter.delay()):
                    await asyncio.sleep(delay)
                began[index] = time.monotonic()
                try:
                    outcome = await asyncio.wait_for(job.run(task), timeout)
                except TimeoutError:
                    outcome = Lost.timed_out(timeout or 0)
                is_full = note(index, [outcome])
                outcomes[index], began[index] = outcome, 0
                if is_full or time.monotonic() > deadline:
                    return

        await asyncio.gather(*(lane() for _ in range(min(job.concurrency, len(tasks)))))
        return [outcomes[index] for index in range(len(outcomes))]

    yield lambda tasks: runner.run(run_chunk(tasks))
    runner.run(job.stop())


def _end_with_parent(lifeline: int) -> None:
    if sys.platform == "linux":  # the kernel does it, so that native code which starves this thread cannot delay it
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)  # this worker leads its own group, with whatever it started


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
