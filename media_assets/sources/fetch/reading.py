"""Reading many files into the store, an increment at a time."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

import polars as pl

from media_assets.compute.frame_tasks import FrameTasks
from media_assets.compute.job import Lost
from media_assets.compute.pool import Finished, WorkerPool, run_here
from media_assets.failures import UNREADABLE, Failure
from media_assets.sources.fetch.local_files import ReadFiles
from media_assets.sources.fetch.origin import Keeping
from media_assets.store.media import items
from media_assets.store.objects.storage import Storage
from media_assets.store.rows.keys import is_ascending
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import FULL_ROWS, KEY

UNREAD: Schema = {KEY: pl.String(), "at": pl.String(), "stamp": pl.String(), "size": pl.Int64(), "held": pl.String()}
"""`at` is where the file is, and `held` the hash of what the store has for it."""
FETCHED: Schema = {"stamp": pl.String(), "mime": pl.String(), "sha1": pl.String(), **items.BLOB}
_INCREMENT_BYTES = 4 << 30
_LONG_INGEST_FILES, _LONG_INCREMENT_FILES = 1_000_000, FULL_ROWS // 2
_WORTH_WORKERS_FILES, _WORTH_WORKERS_BYTES = 5_000, 128 << 20


class Batch(NamedTuple):
    """What was `asked` for in one increment, and how it went."""

    asked: pl.DataFrame
    read: pl.DataFrame
    failures: dict[str, Failure]
    last: bool


class Reader(ABC):
    increment_files: int

    @abstractmethod
    def _run(self, parts: Sequence[pl.DataFrame]) -> Iterator[Finished]:
        """The numbers, counted through all parts, and outcomes of files. A part is durable once all its files came."""

    @abstractmethod
    def _close(self) -> None: ...

    def batches(
        self, unread: pl.DataFrame, report: Callable[[int, int], None], *, at_once: bool = False
    ) -> Generator[Batch, None, None]:
        """There is always at least one."""
        parts = [unread] if at_once else self._increments(unread)
        try:
            outcomes = _in_order(self._run(parts), lambda done: report(done, unread.height))
            for part in parts:
                read, failures = _tabulated(part[KEY], list(islice(outcomes, part.height)))
                yield Batch(part, read if is_ascending(read[KEY]) else read.sort(KEY), failures, part is parts[-1])
        finally:
            self._close()

    def _files_an_increment(self, total: int) -> int:
        return self.increment_files

    def _increments(self, unread: pl.DataFrame) -> list[pl.DataFrame]:
        files = self._files_an_increment(unread.height)
        cost = (pl.col("size").fill_null(0) / _INCREMENT_BYTES).clip(lower_bound=1 / files)
        numbered = unread.with_columns(increment=(cost.cum_sum() - cost / 2).floor())
        return numbered.partition_by("increment", include_key=False, maintain_order=True) or [unread]


def _in_order(finished: Iterator[Finished], report: Callable[[int], None]) -> Iterator[Any]:
    early, due = dict[int, Any](), 0
    for indexes, outcomes in finished:
        early.update(zip(indexes, outcomes, strict=True))
        report(due + len(early))
        while due in early:
            yield early.pop(due)
            due += 1


def _tabulated(keys: pl.Series, outcomes: Sequence[Any]) -> tuple[pl.DataFrame, dict[str, Failure]]:
    failures: dict[str, Failure] = {}
    if set(map(type, outcomes)) - {tuple}:
        for key, outcome in zip(keys, outcomes, strict=True):
            if type(outcome) is not tuple:
                failures[key] = Failure(outcome.reason, UNREADABLE) if isinstance(outcome, Lost) else outcome
        keys = keys.filter([type(outcome) is tuple for outcome in outcomes])
        outcomes = [outcome for outcome in outcomes if type(outcome) is tuple]
    read = pl.DataFrame([list(map(itemgetter(n), outcomes)) for n in range(len(FETCHED))], schema=FETCHED, orient="col")
    return read.insert_column(0, keys), failures


class LocalReader(Reader):
    increment_files = 50_000

    def __init__(self, owner: str, storage: Storage, keeping: Keeping, readable_at: float) -> None:
        self._owner, self._storage, self._keeping, self._readable_at = owner, storage, keeping, readable_at
        self._workers = ExitStack()

    def _run(self, parts: Sequence[pl.DataFrame]) -> Iterator[Finished]:
        """All parts are one run, so that the workers go on while a part is committed."""
        time.sleep(max(0.0, self._readable_at - time.monotonic()))
        unread = pl.concat(parts)["at", "stamp", "size", "held"]
        size = int(unread["size"].sum())
        job = ReadFiles(self._storage, self._keeping, size)
        if unread.height < _WORTH_WORKERS_FILES and size < _WORTH_WORKERS_BYTES:
            yield from run_here(job, unread.rows())
        else:
            yield from self._workers.enter_context(WorkerPool(job, self._owner)).run(FrameTasks(unread))

    def _files_an_increment(self, total: int) -> int:
        """In a long ingest, so many that the store need not merge their listings."""
        return _LONG_INCREMENT_FILES if total >= _LONG_INGEST_FILES else self.increment_files

    def _close(self) -> None:
        self._workers.close()
