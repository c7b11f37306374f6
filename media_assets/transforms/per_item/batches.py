"""`map_batches`: three stages as a per-item transform."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Unpack

from media_assets.compute.job import is_async
from media_assets.compute.work import Work
from media_assets.nodes.node import check_at_least
from media_assets.transforms.per_item.collectors import TableCollector
from media_assets.transforms.per_item.inputs.input import Readable
from media_assets.transforms.per_item.node import PerItem
from media_assets.transforms.per_item.options import ItemOptions, SharedOptions
from media_assets.transforms.per_item.worker.batch_jobs import ModelJob, SidesJob
from media_assets.transforms.per_item.worker.batch_work import BatchWork
from media_assets.transforms.per_item.worker.calling import Calling
from media_assets.transforms.signature import Parameters, check_signature

StageFunction = Callable[..., Any]


class Batches(PerItem[..., Any]):
    def __init__(
        self,
        source: Readable,
        stages: tuple[StageFunction, StageFunction, StageFunction | None],
        batch_size: int,
        schema: Mapping[str, Any] | None,
        given: ItemOptions,
    ) -> None:
        self._stages, self._batch_size = stages, batch_size
        super().__init__("map_batches", stages[0], source, lambda name: TableCollector(name, schema), given, stages[1:])
        self.description = given.get("description") or inspect.getdoc(stages[1])
        check_at_least(1, self.name, batch_size=batch_size or 0)

    def _check_functions(self, name: str) -> list[Parameters]:
        preprocess, batchprocess, postprocess = self._stages
        return [
            check_signature(f"{name}: preprocess", preprocess, "item", keywords=self.options.lookups),
            check_signature(f"{name}: batchprocess", batchprocess, "batch", *(["state"] if self.options.setup else [])),
            check_signature(f"{name}: postprocess", postprocess, "tensors") if postprocess else {},
        ]

    def _work(self, calling: Calling) -> Work:
        preprocess, batchprocess, postprocess = self._stages
        asynchronous = any(map(is_async, filter(None, (preprocess, postprocess))))
        demand, lanes = self.options.spread(asynchronous, on_cluster=bool(calling.remote))
        sides = SidesJob(calling._replace(runs_setup=False, concurrency=lanes))
        model = ModelJob(calling._replace(stage=1, concurrency=int(is_async(batchprocess))), not postprocess)
        return BatchWork(self.name, (sides, model), (), demand, batch_size=self._batch_size)


def map_batches(
    name: str,
    source: Readable,
    *,
    preprocess: StageFunction,
    batchprocess: StageFunction,
    postprocess: StageFunction | None = None,
    batch_size: int = 32,
    schema: Mapping[str, Any] | None = None,
    **options: Unpack[SharedOptions],
) -> Batches:
    """Make a table by running a model over the items of a media set, or the rows of a keyed table.

    `preprocess(item)` gives a dict of tensors. `batchprocess(batch, state)` gets them stacked, in the one process
    where `setup()` made its state. `postprocess(tensors)` gives an item's rows; without it the tensors are the row.
    """
    return Batches(source, (preprocess, batchprocess, postprocess), batch_size, schema, {"name": name, **options})
