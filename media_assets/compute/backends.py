"""Where a job runs."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from media_assets.compute.job import Job
from media_assets.compute.pool import Finished, WorkerPool


class Pool(Protocol):
    @property
    def busy_s(self) -> float:
        """Seconds spent on tasks so far, divided among the workers, without their start-up."""

    def run(self, tasks: Sequence[Any]) -> Iterator[Finished]:
        """Yields the indexes and outcomes of tasks as they finish. An outcome may be `Lost`."""


def open_pool(
    job: Job, owner: str, *, functions: Sequence[object] = (), workers: int | None = None, timeout: float | None = None
) -> AbstractContextManager[Pool]:
    """`functions` are the user's, whose modules must travel. A job with `descriptors` cannot leave this machine."""
    return WorkerPool(job, owner, functions=functions, workers=workers, timeout=timeout)
