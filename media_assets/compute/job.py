"""What a worker pool runs."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from media_assets.compute.rate_limit import RateLimiter


class Job(ABC):
    """Sent to each worker once. An exception ends the whole run, so report a task's failure as its outcome."""

    concurrency = 0
    """Above zero, `start` and `run` return awaitables and this many tasks run at once in each worker."""

    keeps_journal = False
    """Whether finished tasks outlive their worker, for a few microseconds each. Otherwise they run again."""

    most_chunk_bytes = math.inf
    """With `keeps_journal`: a chunk is cut short once its journal is this long."""

    memory: int | None = None
    """The descriptor of a file that the workers share."""

    limiter: RateLimiter | None = None
    """How often tasks may begin. Waiting for a turn does not count toward a task's timeout."""

    report: Callable[[Any], None]
    """In a worker: sends a message that reaches the pool before any later outcome does."""

    @property
    def descriptors(self) -> tuple[int, ...]:
        """Open files that each worker gets, under the same numbers."""
        return tuple(
            each for each in (self.memory, self.limiter.descriptor if self.limiter else None) if each is not None
        )

    def start(self) -> Any:
        """Set up, once per worker."""
        return None

    async def stop(self) -> None:
        """With `concurrency`: close what belongs to the worker's event loop."""
        return

    def close(self) -> None:
        """Undo `start`, or as much of it as was done, unless the worker is killed."""
        return

    def ahead(self, tasks: Sequence[Any]) -> Iterable[Any]:
        """Without `concurrency`: the tasks as they are about to run, which is the chance to prepare for later ones."""
        return tasks

    @abstractmethod
    def run(self, task: Any) -> Any: ...

    def unflushed(self) -> Any:
        """With `keeps_journal`: what the last task left for `flush` to write."""
        return None

    def salvage(self, unflushed: list[Any]) -> None:
        """Do a dead worker's `flush`. It runs in the pool's own process, without `start`."""
        return

    def flush(self) -> None:
        """Make the outcomes so far durable, before they are reported."""
        return


class WorkerBrokenError(Exception):
    """A task has left its process unable to run others. The pool treats that as a crash, with this as the cause."""


class Report(NamedTuple):
    content: Any


class Lost(NamedTuple):
    """The outcome of a task that killed its worker or ran out of time."""

    reason: str
    is_killed: bool = False
    """Whether a signal that may have come from outside ended the worker."""
    is_blameless: bool = False
    """Whether the task is only out of luck, so that it should wait for another build."""

    @classmethod
    def timed_out(cls, seconds: float) -> "Lost":
        return cls(f"it took more than {seconds:g} s. Raise timeout= if that is normal")


def is_async(function: Callable[..., Any]) -> bool:
    candidates = (function, type(function).__call__)
    return any(inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each) for each in candidates)
