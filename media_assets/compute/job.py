"""What a worker pool runs."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple


class Job(ABC):
    """Sent to each worker once. An exception ends the whole run, so report a task's failure as its outcome."""

    concurrency = 0
    """Above zero, `start` and `run` return awaitables and this many tasks run at once in each worker."""

    def start(self) -> Any:
        """Set up, once per worker."""
        return None

    @abstractmethod
    def run(self, task: Any) -> Any: ...

    def flush(self) -> None:
        """Make the outcomes so far durable, before they are reported."""
        return


class Lost(NamedTuple):
    """The outcome of a task that killed its worker or ran out of time."""

    reason: str

    @classmethod
    def timed_out(cls, seconds: float) -> "Lost":
        return cls(f"it took more than {seconds:g} s. Raise timeout= if that is normal")
