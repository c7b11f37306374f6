"""What a worker pool runs."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple


class Job(ABC):
    """Sent to each worker once. An exception ends the whole run, so report a task's failure as its outcome."""

    concurrency = 0
    """Above zero, `start` and `run` return awaitables and this many tasks run at once in each worker."""

    keeps_journal = False
    """Whether finished tasks outlive their worker, for a few microseconds each. Otherwise they run again."""

    def start(self) -> Any:
        """Set up, once per worker."""
        return None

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


class Lost(NamedTuple):
    """The outcome of a task that killed its worker or ran out of time."""

    reason: str

    @classmethod
    def timed_out(cls, seconds: float) -> "Lost":
        return cls(f"it took more than {seconds:g} s. Raise timeout= if that is normal")
