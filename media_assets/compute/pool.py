"""Worker processes that survive their tasks: a crash or a hang costs the one task that caused it."""

import math
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from media_assets.compute import worker
from media_assets.compute.dispatch import POLL_S, Dispatcher, Worker
from media_assets.compute.dispatch import Finished as Finished
from media_assets.compute.job import Job, Lost, Report, WorkerBrokenError
from media_assets.compute.journal import entries_in
from media_assets.compute.shipping import import_path, ship
from media_assets.errors import BuildError

THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")
# Otherwise glibc gives each item's buffers back to the kernel, and faults them in again for the next.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}
_QUOTAS = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])
_FROM_OUTSIDE = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGHUP)


class WorkerKilledError(BuildError):
    """A signal ended a worker before it had begun any task."""


def available_cores() -> int:
    """Within the affinity mask and the container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for files in _QUOTAS:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", each).read_text() for each in files).split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


class _Process(Worker):
    def __init__(self, threads: int, inherited: tuple[int, ...]) -> None:
        super().__init__()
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
                env=dict.fromkeys(THREAD_SETTINGS, str(threads)) | _KEEP_FREED_MEMORY | os.environ,
            )
        os.close(lifeline)
        self.connection = Connection(ours.detach())
        self.has_worked = False
        self.journal: list[Any] = []

    def send(self, message: object) -> None:
        with suppress(OSError):  # a dead worker shows when its answer is awaited
            self.connection.send(message)

    def ask_to_exit(self) -> None:
        self.send(None)

    def running(self) -> dict[int, float]:
        """The tasks in progress, and when each began."""
        return {task: began for task, began in zip(self.chunk, self._began, strict=False) if began}

    def longest_running_since(self) -> float:
        return min(filter(None, self._began[: len(self.chunk)].tolist()), default=math.inf)

    def end(self, patience: float = 0) -> str:
        """Stop it and whatever it started, and say how it ended."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        code = self.process.wait()
        self.journal = entries_in(self._notes.fileno())
        self._notes.close()
        self.connection.close()
        os.close(self._lifeline)
        if code == -signal.SIGKILL:
            return "was killed, perhaps for want of memory"
        return f"died: {signal.strsignal(-code)}" if code < 0 else f"exited with code {code}"


class WorkerPool(Dispatcher[_Process]):
    def __init__(
        self,
        job: Job,
        owner: str,
        *,
        functions: Sequence[object] = (),
        workers: int | None = None,
        timeout: float | None = None,
        cores: int | None = None,
    ) -> None:
        """The workers share `cores`, which by default are all that this process may use."""
        super().__init__(job.concurrency)
        self._job, self._owner, self._functions = job, owner, functions
        self._size, self._timeout, self._cores = workers, timeout, cores

    @property
    def size(self) -> int:
        self._size = self._size or self._cores or available_cores()
        return self._size

    @cached_property
    def _setup(self) -> tuple[list[str], bytes, float | None]:
        return import_path(), ship(self._job, self._functions, self._owner), self._timeout

    def _start_workers(self, count: int) -> list[_Process]:
        setup, threads = self._setup, max(1, (self._cores or available_cores()) // self.size)
        started = [_Process(threads, self._job.descriptors) for _ in range(count)]
        for each in started:
            each.send(setup)
        return started

    def _collect(self, *wakeups: socket.socket) -> list[Finished]:
        busy = [each for each in self._workers if each.chunk]
        ready, finished = wait([*(each.connection for each in busy), *wakeups], POLL_S), []
        for each in busy:
            if each.connection in ready:
                finished += self._receive(each)
            elif each.process.poll() is not None or self._is_overdue(each):
                finished += self._handle_death(each)
        return finished

    def _receive(self, each: _Process) -> list[Finished]:
        try:
            answer = each.connection.recv()
        except (EOFError, ConnectionResetError):
            return self._handle_death(each)
        if isinstance(answer, Report):
            self._reports.append(answer.content)
            return []
        if isinstance(answer, WorkerBrokenError):
            return self._handle_death(each, f"could not go on after {answer}")
        if isinstance(answer, Exception):
            raise answer
        if isinstance(answer, str):
            raise BuildError(f"{self._owner}: a worker could not start or go on. No item is held at fault.\n{answer}")
        outcomes, seconds = answer
        done, each.has_worked = each.chunk, True
        self._settle(each, done[len(outcomes) :], seconds)
        return [(done[: len(outcomes)], outcomes)]

    def _is_overdue(self, each: _Process) -> bool:
        if self._timeout is None:
            return False
        grace = 1 if self._job.concurrency else 0  # an async task gets the chance to time out by itself
        return each.longest_running_since() + self._timeout + grace < time.monotonic()

    def _handle_death(self, each: _Process, cause: str | None = None) -> list[Finished]:
        """Blame the task that was running. If several were, each runs again alone."""
        overdue = self._is_overdue(each)
        self._workers.remove(each)
        ending = each.end(patience=0 if overdue else 1)
        ending, is_killed = (cause, False) if cause else (ending, each.process.returncode in _FROM_OUTSIDE)
        self._job.salvage([unflushed for _, _, unflushed in each.journal])
        done = {each.chunk[at]: one for first, outcomes, _ in each.journal for at, one in enumerate(outcomes, first)}
        running = [task for task in each.running() if task not in done]
        if not (running or done or each.has_worked):
            raise (WorkerKilledError if is_killed else BuildError)(
                f"{self._owner}: a worker {ending} outside any item. Check setup= and the memory it needs."
            )
        self._waiting.extendleft(task for task in reversed(each.chunk) if task not in running and task not in done)
        if len(running) == 1:
            crashed = Lost(f"its worker {ending}", is_killed)
            done[running[0]] = Lost.timed_out(self._timeout or 0) if overdue else crashed
        else:
            self._suspects.extend(running)
        return [(list(done), list(done.values()))]


def run_here(job: Job, tasks: Sequence[Any]) -> Iterator[Finished]:
    """Like `WorkerPool.run`, for trusted work too small to be worth starting a process."""
    job.start()
    outcomes = [job.run(task) for task in job.ahead(tasks)]
    job.flush()
    yield range(len(tasks)), outcomes
