"""Handing tasks to workers in chunks, wherever the workers are."""

import math
import socket
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat, starmap
from typing import Any, Generic, Self, TypeVar

from media_assets.compute.frame_tasks import FrameTasks
from media_assets.compute.inbox import Inbox
from media_assets.compute.worker import MAX_CHUNK

Finished = tuple[Sequence[int], Sequence[Any]]

EXIT_S = 2.0
POLL_S = 0.1
_FIRST_CHUNK = 1024
# Chunks shrink toward the end of a run so that the workers finish together, but not to less work than this.
_LEAST_CHUNK_S = 0.01


class Worker(ABC):
    is_ready = True
    """Whether it can be given a chunk yet."""

    def __init__(self) -> None:
        self.chunk: list[int] = []
        self.chunk_size, self.least = _FIRST_CHUNK, 0

    @abstractmethod
    def send(self, tasks: Sequence[Any]) -> None: ...

    @abstractmethod
    def ask_to_exit(self) -> None:
        """Begin a clean exit, so that the user's files and clients are closed."""

    @abstractmethod
    def end(self, patience: float = 0) -> object:
        """Stop it and whatever it started."""


_W = TypeVar("_W", bound=Worker)


class Dispatcher(ABC, Generic[_W]):
    """Workers start when there is work for them and stay until the pool closes."""

    def __init__(self, concurrency: int, grain: int = 1) -> None:
        """Each worker runs `concurrency` tasks at once. Chunks are whole multiples of `grain` tasks."""
        self._concurrency, self._grain = concurrency, grain
        self._workers: list[_W] = []
        self._waiting = deque[int]()
        self._suspects = deque[int]()
        """Tasks that must each run alone."""
        self.busy_s, self._deadline = 0.0, math.inf
        self._reports = deque[Any]()
        self.exit_s = EXIT_S
        """How long an idle worker may take to end."""

    def take_reports(self) -> list[Any]:
        return [self._reports.popleft() for _ in range(len(self._reports))]

    @property
    @abstractmethod
    def size(self) -> int:
        """The most workers that there may be."""

    @abstractmethod
    def _start_workers(self, count: int) -> list[_W]: ...

    @abstractmethod
    def _collect(self, *wakeups: socket.socket) -> list[Finished]:
        """Wait a moment for answers or a wakeup, and deal with the workers that have answered or died."""

    @property
    def capacity(self) -> int:
        """How many tasks can run at once."""
        return self.size * max(1, self._concurrency)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        idle = {each for each in self._workers if each.is_ready and not each.chunk}
        for each in idle:
            each.ask_to_exit()
        for each in self._workers:
            each.end(patience=self.exit_s if each in idle else 0)
        self._workers = []

    def run(self, tasks: Sequence[Any], within_s: float = math.inf) -> Iterator[Finished]:
        """Yields the indexes and outcomes of tasks as they finish. An outcome may be `Lost`.

        Tasks that still wait after `within_s` are left out.
        """
        self._reset()
        self._waiting.extend(range(len(tasks)))
        self._deadline = time.monotonic() + within_s
        finished: list[Finished] = []
        while True:
            self._hand_out(tasks)
            yield from finished
            if not (self._waiting or self._suspects or any(each.chunk for each in self._workers)):
                return
            finished = self._collect()
            if time.monotonic() > self._deadline:
                self._waiting.clear()

    def wind_down(self) -> None:
        self._deadline = 0

    def serve(self, inbox: Inbox) -> Iterator[Finished]:
        """Like `run`, for tasks that keep arriving."""
        self._reset()
        tasks: dict[int, Any] = {}
        while (arrived := inbox.take()) is not None:
            tasks |= arrived
            self._waiting.extend(arrived)
            self._hand_out(tasks)
            for indexes, outcomes in self._collect(inbox.wakeup):
                for index in indexes:
                    del tasks[index]
                yield indexes, outcomes

    def _reset(self) -> None:
        """What an abandoned run left behind must not be taken for this run's tasks."""
        self._waiting.clear()
        self._suspects.clear()
        for each in [each for each in self._workers if each.chunk]:
            self._workers.remove(each)
            each.end()

    def _hand_out(self, tasks: Sequence[Any] | Mapping[int, Any]) -> None:
        waiting, suspects, grain = self._waiting, self._suspects, self._grain
        if not (waiting or suspects):
            return
        size = self.size
        wanted = math.ceil(len(waiting) / grain) + len(suspects) - sum(not each.chunk for each in self._workers)
        if (missing := min(size - len(self._workers), wanted)) > 0:
            self._workers += self._start_workers(missing)
        share = math.ceil(len(waiting) / size)
        for each in self._workers:
            if each.is_ready and not each.chunk and (waiting or suspects):
                most = min(each.chunk_size, max(share, each.least, self._concurrency if len(waiting) > size else 0))
                most = min(math.ceil(most / grain) * grain, len(waiting))
                each.chunk = [suspects.popleft()] if suspects else list(starmap(waiting.popleft, repeat((), most)))
                each.send(tasks.chunk(each.chunk) if isinstance(tasks, FrameTasks) else [tasks[i] for i in each.chunk])

    def _settle(self, each: _W, undone: Sequence[int], seconds: float) -> None:
        """A worker has answered for its chunk, but for the tasks that it had no time to begin."""
        self.busy_s += seconds / self.size
        self._waiting.extendleft(reversed(undone))
        done = len(each.chunk) - len(undone)
        each.least = int(done * _LEAST_CHUNK_S / seconds) if seconds > _LEAST_CHUNK_S else each.least
        chunk_size = min(MAX_CHUNK, 2 * done if undone else 4 * each.chunk_size)
        each.chunk, each.chunk_size = [], max(chunk_size, 4 * self._concurrency, 1)
