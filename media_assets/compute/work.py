"""What a transform asks of a pool, in terms that hold on one machine and on a cluster."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

from media_assets.compute.dispatch import EXIT_S, Finished
from media_assets.compute.job import Job
from media_assets.compute.pool import WorkerPool
from media_assets.compute.rate_limit import RateLimiter
from media_assets.versioning.project import Codebase

ADDRESS_VARIABLE = "MEDIA_ASSETS_RAY_ADDRESS"


class Pool(Protocol):
    @property
    def busy_s(self) -> float:
        """Seconds spent on tasks so far, divided among the workers, without their start-up."""

    def take_reports(self) -> list[Any]:
        """What workers have reported since the last time."""

    def wind_down(self) -> None:
        """Let the current run end with the tasks that have begun."""

    def run(self, tasks: Sequence[Any], within_s: float = math.inf) -> Iterator[Finished]:
        """Yields the indexes and outcomes of tasks as they finish. An outcome may be `Lost`."""


class Demand(NamedTuple):
    """How many worker processes, and what each actor reserves on a cluster."""

    workers: int | None = None
    """The most that there may be."""
    insists: bool = False
    """Whether to ask a cluster for that many even if it has no room for them now."""
    cpus: float = 1
    gpus: float = 0


@dataclass(frozen=True)
class Work:
    """Jobs, and how one machine runs them. On a cluster each actor is such a machine."""

    owner: str
    jobs: tuple[Job, ...]
    functions: Sequence[object]
    """The user's, whose modules must travel."""
    demand: Demand
    timeout: float | None = None
    interval_s: float | None = None
    """Between the beginnings of two calls of the last job, across all workers."""
    project: Codebase = Codebase()  # noqa: RUF009  (immutable)
    """Its modules travel to a cluster."""
    exit_s: float = EXIT_S

    slice_s: ClassVar[float] = 1
    """How long an actor works before it reports."""

    @property
    def grain(self) -> int:
        """The fewest tasks that are worth sending to an actor."""
        return 1

    @property
    def workers_per_actor(self) -> int:
        return 1

    @contextmanager
    def open(self, workers: int | None, limiter: RateLimiter | None, cores: int | None = None) -> Iterator[Pool]:
        self.jobs[-1].limiter = limiter
        with self._workers_for(self.jobs[0], workers, cores) as pool:
            yield pool

    def _workers_for(self, job: Job, workers: int | None, cores: int | None) -> WorkerPool:
        pool = WorkerPool(job, self.owner, functions=self.functions, workers=workers, timeout=self.timeout, cores=cores)
        pool.exit_s = self.exit_s
        return pool
