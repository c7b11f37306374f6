"""`process_dataframe`: three stages over the rows of a frame, outside any pipeline."""

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from media_assets.compute.backends import cluster_address, cluster_pool
from media_assets.compute.job import Lost, is_async
from media_assets.compute.pool import WorkerPool
from media_assets.compute.shared_file import shared_file
from media_assets.compute.stages import Onward, Stages, StageTask
from media_assets.compute.tensors import as_row, is_done, unstack
from media_assets.compute.work import Demand, Work
from media_assets.dataframes.awaiting import Complete, in_background, is_awaited, plainly
from media_assets.dataframes.context import CLIENTS
from media_assets.dataframes.row_job import RowJob, Stage, dropped
from media_assets.dataframes.sampling import IterPolicy, is_pandas, require_whole, sample_rows
from media_assets.errors import BuildError, InvalidInputError
from media_assets.failures import Failure

_OWNER = "process_dataframe"
Pairs = Sequence[tuple[int, int]]


def process_dataframe(
    df: Any,
    preprocess_func: Callable[..., Any],
    batchprocess_func: Callable[..., Any] | None = None,
    postprocess_func: Callable[..., Any] | None = None,
    rng_seed: int = 0,
    num_iters: int | None = None,
    preprocess_args: Sequence[Any] = (),
    preprocess_kwargs: Mapping[str, Any] | None = None,
    batchprocess_args: Sequence[Any] = (),
    batchprocess_kwargs: Mapping[str, Any] | None = None,
    postprocess_args: Sequence[Any] = (),
    postprocess_kwargs: Mapping[str, Any] | None = None,
    skip_null: bool = False,
    iter_policy: IterPolicy = "sequential",
    resampling_col: str | None = None,
    batch_size: int = 32,
    s3_profile: str | None = None,
    max_concurrency: int = 16,
    context_vars: Mapping[str, Any] | None = None,
    logger: Any = None,
    *,
    workers: int | None = None,
) -> Any:
    """Run a model over a Polars or pandas frame, and give a frame of the same kind with a row for each iteration.

    `preprocess_func(row, iter_id, rng_seed)` gives a dict of tensors. `batchprocess_func(batch)` gets them stacked, in
    this process. `postprocess_func(tensors)` gets its result unstacked, and gives the row.

    Call it plainly or `await` it. `process_dataframe_async` gives a coroutine for `asyncio.run` or `gather`.
    """
    pairs = sample_rows(df, rng_seed, num_iters, iter_policy, resampling_col)
    require_whole(1, batch_size=batch_size, max_concurrency=max_concurrency, workers=1 if workers is None else workers)
    functions = (preprocess_func, batchprocess_func, postprocess_func)
    for function in (preprocess_func, *filter(None, functions[1:])):
        if not callable(function):
            raise InvalidInputError(f"{_OWNER}: a stage is {function!r}. Pass a function.")
    given = context_vars or {}
    portable = {name: value for name, value in given.items() if name not in CLIENTS}
    first = Stage(preprocess_func, preprocess_args, preprocess_kwargs or {}, portable, s3_profile)
    model = last = None
    if batchprocess_func:
        model = Stage(batchprocess_func, batchprocess_args, batchprocess_kwargs or {}, given, s3_profile)
    if postprocess_func:
        last = Stage(postprocess_func, postprocess_args, postprocess_kwargs or {}, portable, s3_profile)

    address, travelling = cluster_address(), (preprocess_func, postprocess_func)

    def work(complete: Complete, cancelled: threading.Event) -> Any:
        with ExitStack() as stack:
            job = RowJob(first, last, bool(model), skip_null, max_concurrency)
            if address:
                sides = cluster_pool(Work(_OWNER, (job,), travelling, Demand(workers, bool(workers))), address)
            else:
                job.memory = stack.enter_context(shared_file())
                sides = WorkerPool(job, _OWNER, functions=travelling, workers=workers)
            if model:
                stack.callback(lambda: complete(model.context.close()))
            run_model = partial(_run_model, model, job, complete, pairs)
            rows = _run(Stages(stack.enter_context(sides), run_model, batch_size, in_order=True), df, pairs, cancelled)
        if logger:
            logger.info(f"{_OWNER}: {len(pairs):,} iterations gave {len(rows):,} rows.")
        return _frame(rows, like=df)

    return in_background(work) if given.get("async") or is_awaited(sys._getframe(1)) else plainly(work)


async def process_dataframe_async(*arguments: Any, **options: Any) -> Any:
    """`process_dataframe` as a coroutine."""
    return await process_dataframe(*arguments, **options)


def _run(stages: Stages, df: Any, pairs: Pairs, cancelled: threading.Event) -> list[dict[str, Any]]:
    row_at = df.iloc.__getitem__ if is_pandas(df) else partial(df.row, named=True)
    tasks = ((row_at(row_id), iter_id, seed) for iter_id, (row_id, seed) in enumerate(pairs))
    rows: list[dict[str, Any] | None] = [None] * len(pairs)
    with _progress_bar() as bar, closing(stages.run(tasks)) as finished:
        shown = bar.add_task("Processing rows", total=len(pairs))
        for indexes, outcomes in finished:
            if cancelled.is_set():
                return []
            for index, outcome in zip(indexes, outcomes, strict=True):
                if isinstance(outcome, Lost):
                    outcome = Failure(outcome.reason, "preprocess or postprocess")
                if isinstance(outcome, Failure):
                    raise _failed(outcome.cause, [index], pairs, outcome.error)
                rows[index] = outcome
            bar.advance(shown, len(indexes))
    return [row for row in rows if row is not None]


def _run_model(model: Stage | None, job: RowJob, complete: Complete, pairs: Pairs, steps: list[StageTask]) -> list[Any]:
    assert model, "without a model no step gets this far"

    async def awaited(batch: dict[str, Any]) -> Any:
        return await model(batch)

    blamed, outcomes = steps, list[Any]()
    try:
        batch = job.exchange.stack([step.onward.parcel for step in steps if step.onward])
        result = complete(awaited(batch)) if is_async(model.function) else model(batch)
        for step, each in zip(steps, unstack(result, len(steps)), strict=True):
            blamed = steps if result is None else [step]
            if each is None:
                dropped(job.skip_null)
                outcomes.append(None)
            elif job.postprocess and not is_done(each):
                outcomes.append(Onward(job.exchange.pack(each, step.region)))
            else:  # copied, since a model may write its next batch into the same array
                outcomes.append(
                    {name: v.copy() if isinstance(v, np.ndarray) else v for name, v in as_row(each).items()}
                )
    except Exception as error:
        iterations = [step.task[1] for step in blamed]
        raise _failed("batchprocess", iterations, pairs, f"{type(error).__name__}: {error}") from error
    return outcomes


def _failed(stage: str, iterations: list[int], pairs: Pairs, error: str) -> BuildError:
    rows = ", ".join(str(pairs[iteration][0]) for iteration in iterations)
    which = f"row {rows} (iteration {iterations[0]})" if len(iterations) == 1 else f"the batch of rows {rows}"
    return BuildError(f"{_OWNER}: {stage} failed on {which}: {error}")


def _progress_bar() -> Progress:
    console = Console(stderr=True)
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        disable=not (console.is_terminal or console.is_jupyter),
        redirect_stdout=False,
        refresh_per_second=4,
    )


def _frame(rows: list[dict[str, Any]], like: object) -> Any:
    if is_pandas(like):
        import pandas

        return pandas.DataFrame([{name: _scalar(value) for name, value in row.items()} for row in rows])
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame([_column(str(name), [_scalar(row.get(name)) for row in rows]) for name in names])


def _scalar(value: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) and not value.ndim else value


def _column(name: str, values: list[Any]) -> pl.Series:
    """Arrays of one shape make an `Array` column, and NumPy numbers keep their type."""
    present = [value for value in values if value is not None]
    forms = {(value.dtype, value.shape) if isinstance(value, np.ndarray | np.number) else None for value in present}
    if len(forms) == 1 and None not in forms:
        places = pl.Series([value is not None for value in values])
        return pl.Series(name, np.stack(present)).gather((places.cum_sum() - 1).set(~places, None))
    try:
        return pl.DataFrame([{name: _native(value)} for value in values], infer_schema_length=None).to_series()
    except (pl.exceptions.PolarsError, TypeError) as error:
        raise InvalidInputError(f"{_OWNER}: column {name!r} cannot be made: {error}. Give it one type.") from error


def _native(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
