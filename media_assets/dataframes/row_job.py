"""The workers' side of `process_dataframe`."""

import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from media_assets.compute.job import Job, is_async
from media_assets.compute.stages import Onward, StageTask
from media_assets.compute.tensors import Exchange, as_row, is_done
from media_assets.dataframes.context import Context
from media_assets.errors import InvalidInputError
from media_assets.failures import Failure


@dataclass
class Stage:
    """One of the user's three functions, with its own arguments."""

    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    context_vars: Mapping[str, Any]
    s3_profile: str | None

    @cached_property
    def context(self) -> Context:
        return Context(self.context_vars, self.s3_profile, is_async(self.function))

    @cached_property
    def _keywords(self) -> Mapping[str, Any]:
        try:
            wants_context = "context_vars" in inspect.signature(self.function).parameters
        except ValueError:  # some built-in functions have no signature
            wants_context = False
        return {"context_vars": self.context, **self.kwargs} if wants_context else self.kwargs

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments, *self.args, **self._keywords)


def dropped(skip_null: bool) -> None:
    """The outcome of a row for which a stage gave None."""
    if not skip_null:
        raise InvalidInputError("It gave None. Pass skip_null=True to drop such rows.")


@dataclass
class RowJob(Job):
    """A task is a row, its iteration and its seed. The final outcome is a dict, None or a failure in some stage."""

    preprocess: Stage
    postprocess: Stage | None
    has_model: bool
    skip_null: bool
    max_concurrency: int

    def __post_init__(self) -> None:
        self._stages = [stage for stage in (self.preprocess, self.postprocess) if stage]
        self.concurrency = self.max_concurrency if any(is_async(stage.function) for stage in self._stages) else 0

    @property
    def exchange(self) -> Exchange:
        return Exchange(self.memory)

    def start(self) -> Any:
        return _nothing() if self.concurrency else None

    async def stop(self) -> None:
        for stage in self._stages:
            await stage.context.close()

    def run(self, step: StageTask) -> Any:
        calls = self._calls(step)
        if self.concurrency:
            return calls
        try:  # with no async function it never suspends, so it needs no event loop
            calls.send(None)
        except StopIteration as end:
            return end.value
        return Failure("It returned an awaitable. Define it with `async def`.", "a stage")

    async def _calls(self, step: StageTask) -> Any:
        stage = "postprocess" if step.onward else "preprocess"
        try:
            if step.onward:
                result = self.exchange.unpack(step.onward.parcel)
            else:
                result = await _awaited(self.preprocess(*step.task))
                if self.has_model and result is not None and not is_done(result):
                    return Onward(self.exchange.pack(result, step.region))
            if self.postprocess and result is not None and not is_done(result):
                stage = "postprocess"
                result = await _awaited(self.postprocess(result))
            return dropped(self.skip_null) if result is None else as_row(result)
        except (Exception, SystemExit) as error:
            return Failure(f"{type(error).__name__}: {error}\n{traceback.format_exc()}", stage)


async def _awaited(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


async def _nothing() -> None:
    return
