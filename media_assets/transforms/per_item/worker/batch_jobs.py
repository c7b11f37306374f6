"""The workers' side of `map_batches`: the first and last stage in many workers, and the model in one."""

from typing import Any

from media_assets.compute.stages import Onward, StageTask
from media_assets.compute.tensors import Exchange, as_row, is_done, unstack
from media_assets.transforms.per_item.worker.calling import Calling, Lookups, RowsJob, Subject


class _StageJob(RowsJob):
    @property
    def _exchange(self) -> Exchange:
        return Exchange(self.memory)

    def _resume(self, step: StageTask) -> tuple[Subject, Lookups]:
        """The item and its lookups, remembering what `preprocess` looked at."""
        item, lookups = super()._open(step.task)
        if step.onward:
            item._seen, asked = step.onward.note
            for name, lookup in lookups.items():
                lookup._asked = asked[name]
        return item, lookups

    def _pass_on(self, result: Any, step: StageTask, item: Subject, lookups: Lookups, *, is_last: bool) -> Any:
        if result is None or is_last or is_done(result):
            return super()._success(as_row(result) if is_done(result) else result, step.task, item, lookups)
        self._check_fetches(item, lookups)
        parcel = self._exchange.pack(result, step.region)
        return Onward(parcel, (item._seen, {name: lookup._stamps() for name, lookup in lookups.items()}))


class SidesJob(_StageJob):
    _other_stages = (2,)

    def _open(self, task: StageTask) -> tuple[Subject, Lookups]:
        return self._resume(task)

    def _call(self, task: StageTask, item: Subject, lookups: Lookups) -> Any:
        if task.onward and (postprocess := self._stages[2]):
            return postprocess(self._exchange.unpack(task.onward.parcel))
        return super()._call(task, item, lookups)

    def _success(self, result: Any, task: StageTask, item: Subject, lookups: Lookups) -> Any:
        return self._pass_on(result, task, item, lookups, is_last=task.onward is not None)


class ModelJob(_StageJob):
    """A task is a batch of steps. Its outcome is a list of theirs, or one failure for them all."""

    keeps_journal = False

    def __init__(self, calling: Calling, is_last: bool) -> None:
        super().__init__(calling)
        self._is_last = is_last

    def _open(self, task: list[StageTask]) -> tuple[Subject, Lookups]:
        return self._resume(task[0])  # a failure is recorded only once the batch has been narrowed to one

    def _call(self, task: list[StageTask], item: Subject, lookups: Lookups) -> Any:
        return self._function(self._exchange.stack([step.onward.parcel for step in task if step.onward]), *self._state)

    def _success(self, result: Any, task: list[StageTask], item: Subject, lookups: Lookups) -> Any:
        results = zip(unstack(result, len(task)), task, strict=True)
        return [self._pass_on(each, step, *self._resume(step), is_last=self._is_last) for each, step in results]
