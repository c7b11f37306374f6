"""How one machine runs `map_batches`. On a cluster each actor does so, and tensors never leave their node."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

from media_assets.compute.job import Lost
from media_assets.compute.pool import Finished, WorkerPool
from media_assets.compute.rate_limit import RateLimiter
from media_assets.compute.shared_file import shared_file
from media_assets.compute.stages import Stages, StageTask
from media_assets.compute.work import Pool, Work
from media_assets.transforms.per_item.worker.calling import is_transient

# Each crash loads the model again. This many in a row are unlikely to be the items' fault, so halving stops.
_MOST_CRASHES = 20


@dataclass(frozen=True)
class BatchWork(Work):
    """Its jobs are the sides and the model."""

    batch_size: int = 1

    # The stages run dry at the end of each chunk, so chunks are long.
    slice_s: ClassVar[float] = 5

    @property
    def grain(self) -> int:
        return 4 * self.batch_size

    @property
    def workers_per_actor(self) -> int:
        cores = math.ceil(self.demand.cpus)
        return min(cores, self.demand.workers or cores)

    @contextmanager
    def open(self, workers: int | None, limiter: RateLimiter | None, cores: int | None = None) -> Iterator[Pool]:
        sides, model = self.jobs
        with shared_file() as memory:
            sides.memory, model.memory, model.limiter = memory, memory, limiter
            with self._workers_for(sides, workers, cores) as many, self._workers_for(model, 1, cores) as one:
                yield _Batching(many, one, self.batch_size)


class _Batching:
    """The three stages as one pool. The model has a process to itself, so that its crash costs one item too."""

    def __init__(self, sides: WorkerPool, model: WorkerPool, batch_size: int) -> None:
        self._sides, self._model, self._batch_size = sides, model, batch_size
        self._crashes = 0

    @property
    def busy_s(self) -> float:
        return self._sides.busy_s + self._model.busy_s

    def take_reports(self) -> list[Any]:
        return self._sides.take_reports() + self._model.take_reports()

    def run(self, tasks: Sequence[Any], within_s: float = math.inf) -> Iterator[Finished]:
        stages = Stages(self._sides, self._narrowed, self._batch_size, in_order=False)
        self._deadline = time.monotonic() + within_s
        return stages.run(self._whole_batches(tasks))

    def wind_down(self) -> None:
        self._deadline = 0

    def _whole_batches(self, tasks: Sequence[Any]) -> Iterator[Any]:
        for start in range(0, len(tasks), self._batch_size):
            yield from tasks[start : start + self._batch_size]
            if time.monotonic() > self._deadline:
                return

    def _narrowed(self, steps: list[StageTask]) -> list[Any]:
        """A batch that fails is halved until the items at fault stand alone."""
        (outcome,) = (outcome for _, outcomes in self._model.run([steps]) for outcome in outcomes)
        self._crashes = self._crashes + 1 if isinstance(outcome, Lost) else 0
        if isinstance(outcome, list):
            return outcome
        if len(steps) > 1 and self._crashes >= _MOST_CRASHES:
            return [outcome._replace(is_blameless=True)] * len(steps)
        if len(steps) == 1 or is_transient(outcome):
            return [outcome] * len(steps)
        half = len(steps) // 2
        return self._narrowed(steps[:half]) + self._narrowed(steps[half:])
