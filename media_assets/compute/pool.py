"""Worker processes that survive their tasks: a crash or a hang costs the one task that caused it."""

import math
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, Self

from media_assets.compute import worker
from media_assets.compute.inbox import Inbox
from media_assets.compute.job import Job, Lost
from media_assets.compute.journal import Journal
from media_assets.compute.shipping import import_path, ship
from media_assets.errors import BuildError

Finished = tuple[Sequence[int], Sequence[Any]]

_POLL_S = 0.1
_FIRST_CHUNK = 1024
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")


def available_cores() -> int:
    import loky  # knows about affinity masks and container quotas

    return int(loky.cpu_count())


class _Worker:
    def __init__(self, threads: int, inherited: tuple[int, ...]) -> None:
        ours, theirs = socket.socketpair()
        lifeline, self._lifeline = os.pipe()
        self._notes = tempfile.TemporaryFile()  # noqa: SIM115  (closed by end)
        with theirs, tempfile.TemporaryFile() as shared:
            shared.truncate(worker.MAX_CHUNK * 8)
            self._began = worker.clocks(shared.fileno())
            descriptors = (theirs.fileno(), shared.fileno(), lifeline, self._notes.fileno())
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", worker.__name__, *map(str, descriptors)],
                pass_fds=(*descriptors, *inherited),
                stdin=subprocess.DEVNULL,
                start_new_session=True,
                env=dict.fromkeys(_THREAD_SETTINGS, str(threads)) | os.environ,
            )
        os.close(lifeline)
        self.connection = Connection(ours.detach())
        self.chunk: list[int] = []
        self.appetite = _FIRST_CHUNK
        self.has_worked = False
        self.journal: list[Any] = []

    def send(self, message: object) -> None:
        with suppress(OSError):  # a dead worker shows when its answer is awaited
            self.connection.send(message)

    def running(self) -> dict[int, float]:
        """The tasks in progress, and when each began."""
        return {task: began for task, began in zip(self.chunk, self._began, strict=False) if began}

    def end(self, patience: float = 0) -> str:
        """Stop it and whatever it started, and say how it ended."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        code = self.process.wait()
        self.journal = Journal(self._notes.fileno()).entries()
        self._notes.close()
        self.connection.close()
        os.close(self._lifeline)
        if code == -signal.SIGKILL:
            return "was killed, perhaps for want of memory"
        return f"died: {signal.strsignal(-code)}" if code < 0 else f"exited with code {code}"


class WorkerPool:
    """Workers start when there is work for them and stay until the pool closes."""

    def __init__(
        self,
        job: Job,
        owner: str,
        *,
        functions: Sequence[object] = (),
        workers: int | None = None,
        timeout: float | None = None,
    ) -> None:
        self._job, self._owner, self._functions = job, owner, functions
        self._size, self._timeout = workers, timeout
        self._workers: list[_Worker] = []
        self._briefing: tuple[list[str], bytes, float | None] | None = None
        self.busy_s = 0.0

    @property
    def capacity(self) -> int:
        """How many tasks can run at once."""
        return (self._size or available_cores()) * max(1, self._job.concurrency)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        idle = [each for each in self._workers if not each.chunk]
        for each in idle:
            each.send(None)  # a clean exit, so that the user's files and clients are closed
        for each in self._workers:
            each.end(patience=2 if each in idle else 0)
        self._workers = []

    def run(self, tasks: Sequence[Any]) -> Iterator[Finished]:
        """Yields the indexes and outcomes of tasks as they finish. An outcome may be `Lost`."""
        self._dismiss_busy()
        waiting, suspects = deque(range(len(tasks))), deque[int]()
        finished: list[Finished] = []
        while True:
            self._hand_out(tasks, waiting, suspects)
            yield from finished
            if not any(each.chunk for each in self._workers):
                return
            finished = self._collect(waiting, suspects)

    def serve(self, inbox: Inbox) -> Iterator[Finished]:
        """Like `run`, for tasks that keep arriving."""
        self._dismiss_busy()
        tasks, waiting, suspects = dict[int, Any](), deque[int](), deque[int]()
        while (arrived := inbox.take()) is not None:
            tasks |= arrived
            waiting.extend(arrived)
            self._hand_out(tasks, waiting, suspects)
            for indexes, outcomes in self._collect(waiting, suspects, inbox.bell):
                for index in indexes:
                    del tasks[index]
                yield indexes, outcomes

    def _dismiss_busy(self) -> None:
        """What an abandoned run left them doing must not be taken for this run's tasks."""
        for each in [each for each in self._workers if each.chunk]:
            self._workers.remove(each)
            each.end()

    def _collect(self, waiting: deque[int], suspects: deque[int], *bells: socket.socket) -> list[Finished]:
        busy = [each for each in self._workers if each.chunk]
        ready, finished = wait([*(each.connection for each in busy), *bells], _POLL_S), []
        for each in busy:
            if each.connection in ready:
                finished += self._receive(each, waiting, suspects)
            elif each.process.poll() is not None or self._is_overdue(each):
                finished += self._bury(each, waiting, suspects)
        return finished

    def _hand_out(self, tasks: Sequence[Any] | Mapping[int, Any], waiting: deque[int], suspects: deque[int]) -> None:
        if not (waiting or suspects):
            return
        if self._briefing is None:
            self._size = self._size or available_cores()
            self._briefing = import_path(), ship(self._job, self._functions, self._owner), self._timeout
        size = self._size or 1
        unemployed = len(waiting) + len(suspects) - sum(not each.chunk for each in self._workers)
        vacancies = range(min(size - len(self._workers), unemployed))
        hired = [_Worker(max(1, available_cores() // size), self._job.descriptors) for _ in vacancies]
        self._workers += hired
        for each in hired:
            each.send(self._briefing)
        share = math.ceil(len(waiting) / size)
        for each in self._workers:
            if not each.chunk and (waiting or suspects):
                most = min(each.appetite, max(share, self._job.concurrency if len(waiting) > size else 0), len(waiting))
                each.chunk = [suspects.popleft()] if suspects else [waiting.popleft() for _ in range(most)]
                each.send([tasks[index] for index in each.chunk])

    def _receive(self, each: _Worker, waiting: deque[int], suspects: deque[int]) -> list[Finished]:
        try:
            answer = each.connection.recv()
        except (EOFError, ConnectionResetError):
            return self._bury(each, waiting, suspects)
        if isinstance(answer, Exception):
            raise answer
        if isinstance(answer, str):
            raise BuildError(f"{self._owner}: a worker could not start or go on. No item is held at fault.\n{answer}")
        outcomes, seconds = answer
        self.busy_s += seconds / (self._size or 1)
        done, each.chunk = each.chunk, []
        waiting.extendleft(reversed(done[len(outcomes) :]))
        cut_short = len(outcomes) < len(done)
        each.appetite = min(worker.MAX_CHUNK, 2 * len(outcomes) if cut_short else 4 * each.appetite)
        each.appetite, each.has_worked = max(each.appetite, 4 * self._job.concurrency), True
        return [(done[: len(outcomes)], outcomes)]

    def _is_overdue(self, each: _Worker) -> bool:
        if self._timeout is None:
            return False
        grace = 1 if self._job.concurrency else 0  # an async task gets the chance to time out by itself
        return min(each.running().values(), default=math.inf) + self._timeout + grace < time.monotonic()

    def _bury(self, each: _Worker, waiting: deque[int], suspects: deque[int]) -> list[Finished]:
        """Blame the task that was running. If several were, each runs again alone."""
        overdue = self._is_overdue(each)
        self._workers.remove(each)
        ending = each.end(patience=0 if overdue else 1)
        self._job.salvage([unflushed for _, _, unflushed in each.journal])
        done = {each.chunk[index]: outcome for index, outcome, _ in each.journal}
        running = [task for task in each.running() if task not in done]
        if not (running or done or each.has_worked):
            raise BuildError(
                f"{self._owner}: a worker {ending} outside any item. Check setup= and the memory it needs."
            )
        waiting.extendleft(task for task in reversed(each.chunk) if task not in running and task not in done)
        if len(running) == 1:
            done[running[0]] = Lost.timed_out(self._timeout or 0) if overdue else Lost(f"its worker {ending}")
        else:
            suspects.extend(running)
        return [(list(done), list(done.values()))]


def run_here(job: Job, tasks: Sequence[Any]) -> Iterator[Finished]:
    """Like `WorkerPool.run`, for trusted work too small to be worth starting a process."""
    job.start()
    outcomes = [job.run(task) for task in tasks]
    job.flush()
    yield range(len(tasks)), outcomes
