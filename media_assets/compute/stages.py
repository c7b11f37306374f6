"""Three overlapping stages: workers preprocess and postprocess single tasks while a model works on batches."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from queue import SimpleQueue
from typing import Any, NamedTuple

from media_assets.compute.dispatch import Dispatcher, Finished
from media_assets.compute.inbox import Inbox


class Onward(NamedTuple):
    """The outcome of a stage that is not a task's last. Any other outcome ends the task."""

    parcel: bytes
    note: Any = None


class StageTask(NamedTuple):
    """A task on its way. No other in flight has its `slot`. `onward` is None before the first stage."""

    slot: int
    task: Any
    onward: Onward | None = None

    @property
    def region(self) -> int:
        """Where its next parcel goes. The model's input stays intact, in case the batch is tried again."""
        return 2 * self.slot + (self.onward is not None)


@dataclass
class Stages:
    """`sides` runs the first and last stage of each `StageTask`. `model` runs in the caller's thread."""

    sides: Dispatcher[Any]
    model: Callable[[list[StageTask]], list[Any]]
    batch_size: int
    in_order: bool
    """Whether batches hold the same tasks every time. If so, one slow task holds up the model."""

    def run(self, tasks: Iterable[Any]) -> Generator[Finished, None, None]:
        # A batch in the model, one ready and one on its way, and enough besides to keep every worker busy.
        flight = _Flight(tasks, 3 * self.batch_size + 4 * self.sides.capacity, self.in_order)
        with _served(self.sides) as (inbox, results):
            inbox.put(flight.admit())
            while flight.steps:
                if results.empty() and (batch := flight.next_batch(self.batch_size)):
                    flight.advance(batch, self.model([flight.steps[index] for index in batch]))
                elif isinstance(result := results.get(), BaseException):
                    raise result
                else:
                    flight.advance(*result)
                inbox.put(flight.admit())
                yield flight.take_finished()


class _Flight:
    """The tasks that have begun and not ended."""

    def __init__(self, tasks: Iterable[Any], window: int, in_order: bool) -> None:
        self._source, self._exhausted, self._in_order = enumerate(tasks), False, in_order
        self._free = list(range(window))
        self.steps: dict[int, StageTask] = {}
        self._preprocessing: dict[int, None] = {}
        self._queue: deque[int] = deque()
        """Who is next for the model."""
        self._for_sides: dict[int, StageTask] = {}
        self._finished: dict[int, Any] = {}

    def admit(self) -> dict[int, StageTask]:
        """Begin what there is room for, and give the steps that the workers should take next."""
        for index, task in islice(self._source, len(self._free)):
            self.steps[index] = self._for_sides[index] = StageTask(self._free.pop(), task)
            self._preprocessing[index] = None
            if self._in_order:
                self._queue.append(index)
        self._exhausted = self._exhausted or bool(self._free)
        steps, self._for_sides = self._for_sides, {}
        return steps

    def advance(self, indexes: Iterable[int], outcomes: Iterable[Any]) -> None:
        for index, outcome in zip(indexes, outcomes, strict=True):
            step, is_first = self.steps[index], self.steps[index].onward is None
            self._preprocessing.pop(index, None)
            if not isinstance(outcome, Onward):
                self._free.append(self.steps.pop(index).slot)
                self._finished[index] = outcome
                if is_first and self._in_order:
                    self._queue.remove(index)
                continue
            self.steps[index] = StageTask(step.slot, step.task, outcome)
            if not is_first:
                self._for_sides[index] = self.steps[index]
            elif not self._in_order:
                self._queue.append(index)

    def next_batch(self, size: int) -> list[int]:
        """A full batch, or the last one, or nothing yet."""
        batch = list(islice(self._queue, size))
        is_whole = len(batch) == size or (self._exhausted and not self._preprocessing)
        if not is_whole or any(index in self._preprocessing for index in batch):
            return []
        return [self._queue.popleft() for _ in batch]

    def take_finished(self) -> Finished:
        finished, self._finished = self._finished, {}
        return list(finished), list(finished.values())


@contextmanager
def _served(pool: Dispatcher[Any]) -> Iterator[tuple[Inbox, SimpleQueue[Finished | BaseException]]]:
    """A thread keeps the workers fed while the caller is busy with the model."""
    results: SimpleQueue[Finished | BaseException] = SimpleQueue()

    def serve() -> None:
        try:
            for finished in pool.serve(inbox):
                results.put(finished)
        except BaseException as error:
            results.put(error)

    with closing(Inbox()) as inbox:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield inbox, results
        finally:
            inbox.put(None)
            thread.join()
