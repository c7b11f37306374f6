"""Reading many files into the store, an increment at a time."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from media_assets.compute.allocation import collector_paused
from media_assets.compute.job import Lost
from media_assets.compute.pool import Finished, WorkerPool, run_here
from media_assets.sources.local_files import ReadFiles
from media_assets.sources.origin import UNREADABLE, Keeping, Problem
from media_assets.store import items
from media_assets.store.schema import Schema
from media_assets.store.segments import KEY
from media_assets.store.storage import Storage

UNREAD: Schema = {KEY: pl.String(), "at": pl.String(), "stamp": pl.String(), "size": pl.Int64(), "held": pl.String()}
"""`at` is where the file is, and `held` the hash of what the store has for it."""
FETCHED: Schema = {"stamp": pl.String(), "mime": pl.String(), "sha1": pl.String(), **items.BLOB}
_INCREMENT_BYTES = 4 << 30
_WORTH_WORKERS_FILES, _WORTH_WORKERS_BYTES = 5_000, 128 << 20


class Batch(NamedTuple):
    """What was `asked` for in one increment, and how it went."""

    asked: pl.DataFrame
    read: pl.DataFrame
    problems: dict[str, Problem]
    last: bool


class Reader(ABC):
    increment_files: int

    @abstractmethod
    def _run(self, unread: pl.DataFrame) -> Iterator[Finished]:
        """The row numbers and outcomes of files as they finish. Their bytes are durable once it is exhausted."""

    @abstractmethod
    def _close(self) -> None: ...

    def batches(
        self, unread: pl.DataFrame, report: Callable[[int, int], None], *, at_once: bool = False
    ) -> Generator[Batch, None, None]:
        """There is always at least one."""
        parts, done = [unread] if at_once else self._increments(unread), 0
        try:
            for part in parts:
                rows: list[pl.DataFrame] = [pl.DataFrame(schema={KEY: pl.String(), **FETCHED})]
                problems: dict[str, Problem] = {}
                for indexes, outcomes in self._run(part) if part.height else ():
                    rows.append(_tabulated(part[KEY].gather(list(indexes)), outcomes, problems))
                    report(done := done + len(outcomes), unread.height)
                yield Batch(part, pl.concat(rows).sort(KEY), problems, part is parts[-1])
        finally:
            self._close()

    def _increments(self, unread: pl.DataFrame) -> list[pl.DataFrame]:
        cost = (pl.col("size").fill_null(0) / _INCREMENT_BYTES).clip(lower_bound=1 / self.increment_files)
        numbered = unread.with_columns(increment=(cost.cum_sum() - cost / 2).floor())
        return numbered.partition_by("increment", include_key=False, maintain_order=True) or [unread]


@collector_paused()
def _tabulated(keys: pl.Series, outcomes: Sequence[Any], problems: dict[str, Problem]) -> pl.DataFrame:
    if set(map(type, outcomes)) != {tuple}:
        for key, outcome in zip(keys, outcomes, strict=True):
            if type(outcome) is not tuple:
                problems[key] = Problem(outcome.reason, UNREADABLE) if isinstance(outcome, Lost) else outcome
        keys = keys.filter([type(outcome) is tuple for outcome in outcomes])
        outcomes = [outcome for outcome in outcomes if type(outcome) is tuple]
    return pl.DataFrame(list(zip(*outcomes, strict=True)), schema=FETCHED, orient="col").insert_column(0, keys)


class LocalReader(Reader):
    increment_files = 50_000

    def __init__(self, owner: str, storage: Storage, keeping: Keeping, readable_at: float) -> None:
        self._job, self._readable_at = ReadFiles(storage, keeping), readable_at
        self._pool = WorkerPool(self._job, owner)

    def _run(self, unread: pl.DataFrame) -> Iterator[Finished]:
        time.sleep(max(0.0, self._readable_at - time.monotonic()))
        tasks = unread.select("at", "stamp", "size", "held").rows()
        small = unread.height < _WORTH_WORKERS_FILES and unread["size"].sum() < _WORTH_WORKERS_BYTES
        return run_here(self._job, tasks) if small else self._pool.run(tasks)

    def _close(self) -> None:
        self._pool.__exit__()
