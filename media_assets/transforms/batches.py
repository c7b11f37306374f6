"""`map_batches`: three stages as a per-item transform."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Unpack

from media_assets.compute.backends import Pool
from media_assets.compute.job import is_async
from media_assets.compute.pool import Finished, WorkerPool
from media_assets.compute.shared_file import shared_file
from media_assets.compute.stages import Stages, Step
from media_assets.compute.tensors import Exchange
from media_assets.store.storage import Storage
from media_assets.transforms.batch_jobs import ModelJob, SidesJob
from media_assets.transforms.calling import is_transient
from media_assets.transforms.destinations import TableDestination
from media_assets.transforms.item_options import ItemOptions, SharedOptions, check_signature
from media_assets.transforms.node import Node, check_at_least
from media_assets.transforms.per_item import PerItem

Function = Callable[..., Any]


class _Batching:
    """The three stages as one pool. The model has a process to itself, so that its crash costs one item too."""

    def __init__(self, sides: WorkerPool, model: WorkerPool, batch_size: int) -> None:
        self._sides, self._model, self._batch_size = sides, model, batch_size

    @property
    def busy_s(self) -> float:
        return self._sides.busy_s + self._model.busy_s

    def run(self, tasks: Sequence[Any]) -> Iterator[Finished]:
        return Stages(self._sides, self._narrowed, self._batch_size, in_order=False).run(tasks)

    def _narrowed(self, steps: list[Step]) -> list[Any]:
        """A batch that fails is halved until the items at fault stand alone."""
        (outcome,) = (outcome for _, outcomes in self._model.run([steps]) for outcome in outcomes)
        if isinstance(outcome, list):
            return outcome
        if len(steps) == 1 or is_transient(outcome):
            return [outcome] * len(steps)
        half = len(steps) // 2
        return self._narrowed(steps[:half]) + self._narrowed(steps[half:])


class Batches(PerItem[..., Any]):
    def __init__(
        self,
        source: Node | str,
        stages: tuple[Function, Function, Function | None],
        batch_size: int,
        schema: Mapping[str, Any] | None,
        given: ItemOptions,
    ) -> None:
        self._stages, self._batch_size = stages, batch_size
        super().__init__(
            "map_batches", stages[0], source, lambda name: TableDestination(name, schema), given, stages[1:]
        )
        self.description = inspect.getdoc(stages[1])
        check_at_least(1, self.name, batch_size=batch_size or 0)

    def _check_functions(self, name: str) -> None:
        preprocess, batchprocess, postprocess = self._stages
        check_signature(f"{name}: preprocess", preprocess, "item", keywords=self.options.lookups)
        check_signature(f"{name}: batchprocess", batchprocess, "batch", *(["state"] if self.options.setup else []))
        if postprocess:
            check_signature(f"{name}: postprocess", postprocess, "tensors")

    @contextmanager
    def _pool(self, storage: Storage) -> Iterator[Pool]:
        options, (preprocess, batchprocess, postprocess) = self.options, self._stages
        workers, lanes = options.spread(any(map(is_async, filter(None, (preprocess, postprocess)))))
        functions = (*self._stages, options.setup)
        with shared_file() as memory, self._pace() as pace:
            first = self._calling(storage, preprocess, lanes)
            second = self._calling(storage, batchprocess, int(is_async(batchprocess)), options.setup, pace)
            sides, model = (
                SidesJob(first, Exchange(memory), postprocess),
                ModelJob(second, Exchange(memory), not postprocess),
            )
            with (
                WorkerPool(sides, self.name, functions=functions, workers=workers, timeout=options.timeout) as many,
                WorkerPool(model, self.name, functions=functions, workers=1, timeout=options.timeout) as one,
            ):
                yield _Batching(many, one, self._batch_size)


def map_batches(
    name: str,
    source: Node | str,
    *,
    preprocess: Function,
    batchprocess: Function,
    postprocess: Function | None = None,
    batch_size: int = 32,
    schema: Mapping[str, Any] | None = None,
    **options: Unpack[SharedOptions],
) -> Batches:
    """Make a table by running a model over the items of a media set, or the rows of a per-item table.

    `preprocess(item)` gives a dict of tensors. `batchprocess(batch, state)` gets them stacked, in the one process
    where `setup()` made its state. `postprocess(tensors)` gives an item's rows; without it the tensors are the row.
    """
    return Batches(source, (preprocess, batchprocess, postprocess), batch_size, schema, {"name": name, **options})
