"""Getting a result for each item: from the cache where one holds, else by calling the function."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import polars as pl

from media_assets.compute.allocation import rare_collections
from media_assets.compute.frame_tasks import FrameTasks
from media_assets.compute.job import Lost
from media_assets.compute.work import Pool
from media_assets.store import items
from media_assets.store.head import FAILURE_COLUMNS, Head
from media_assets.store.keys import Keys
from media_assets.store.segments import KEY, LARGE_ROWS
from media_assets.store.transaction import Transaction
from media_assets.transforms.calling import DECODER, TRANSIENT, Failure
from media_assets.transforms.dependencies import LOOKUPS, Dependencies
from media_assets.transforms.destinations import Destination
from media_assets.transforms.observation import Observation
from media_assets.transforms.results import Answers, ResultCache

CRASH = "crash"
ROW = "row"
"""The column that holds a pickled row, where the items are the rows of a table."""
_ANSWER = (KEY, "seen", LOOKUPS, "shape")
# Results are committed this often, so a killed build loses seconds of calls however large its increment is.
_CHECKPOINT_S, _CHECKPOINT_CALLS = 5.0, LARGE_ROWS
# Equal bytes are tried once. What the function then turns out to look at decides how many of the rest need a call.
_ROUNDS = (["sha256"], ["sha256", "mime", "metadata"], [KEY])


@dataclass
class Resolved:
    """All keyed by input path."""

    answered: list[pl.DataFrame] = field(default_factory=list)
    rows: list[pl.DataFrame] = field(default_factory=list)
    failures: list[tuple[str | None, ...]] = field(default_factory=list)
    calls: int = 0
    reused: int = 0

    def answers(self) -> pl.DataFrame:
        return pl.concat([pl.DataFrame(schema=dict.fromkeys(_ANSWER, pl.String)), *self.answered])

    def failed(self) -> pl.DataFrame:
        return pl.DataFrame(
            self.failures, schema={KEY: pl.String(), **FAILURE_COLUMNS, LOOKUPS: pl.String()}, orient="row"
        )


@dataclass
class Resolver:
    """Lasts for one build."""

    head: Head
    pool: Pool
    destination: Destination
    commit: Callable[[Transaction], None]
    on_progress: Callable[[int], None]
    max_failures: int | None
    observation: Observation
    calls: int = 0
    failures: int = 0
    verdicts: int = 0
    known_bad: frozenset[str] = frozenset()
    """The hashes of what had failed before this build. That it fails again, say at a new path, is no sign of a bug."""
    repeats: int = 0
    first_failure: tuple[str, Failure] | None = None

    @property
    def over_limit(self) -> bool:
        return self.max_failures is not None and self.failures > self.max_failures

    @rare_collections()
    def resolve(self, wanted: pl.DataFrame, cache: ResultCache, into: Resolved) -> None:
        for alike in _ROUNDS:
            if wanted.is_empty() or self.over_limit:
                return
            found = cache.find(self.head, wanted)
            if not found.is_empty():
                into.answered.append(found.select(_ANSWER))
                into.rows += cache.rows(self.head, found)
                into.reused += found.height
                wanted = wanted.filter(~Keys(found[KEY]).filter)
            first = wanted.select((pl.struct(alike) if alike[1:] else pl.col(alike)).is_first_distinct()).to_series()
            self._keep_meanwhile(wanted.filter(first), cache, into)
            wanted = wanted.filter(~first)

    def _keep_meanwhile(self, wanted: pl.DataFrame, cache: ResultCache, into: Resolved) -> None:
        """Another thread commits each checkpoint, so that the workers are not kept waiting."""
        keeping: Future[None] | None = None
        with ThreadPoolExecutor(1) as keeper:
            for successes in self._call(wanted, cache.dependencies, into):
                if keeping and (successes or keeping.done()):
                    keeping.result()
                if successes:
                    keeping = keeper.submit(self._keep, wanted, successes, cache, into)
        if keeping:
            keeping.result()

    def _call(self, wanted: pl.DataFrame, dependencies: Dependencies, into: Resolved) -> Iterator[dict[int, Any]]:
        """Yields the successes of each checkpoint, and none in between."""
        successes: dict[int, Any] = {}
        due = time.monotonic() + _CHECKPOINT_S
        for indexes, outcomes in self.pool.run(_tasks(wanted, dependencies)):
            self.observation.take(self.pool.take_reports())
            for index, outcome in zip(indexes, outcomes, strict=True):
                if type(outcome) is tuple:
                    successes[index] = outcome
                else:
                    key, sha256 = wanted[KEY][index], wanted["sha256"][index]
                    into.failures.append(self._count_failure(key, sha256, outcome, dependencies))
            self.calls += len(outcomes)
            into.calls += len(outcomes)
            self.on_progress(into.calls + into.reused)
            if self.over_limit:
                break
            if len(successes) >= _CHECKPOINT_CALLS or (successes and time.monotonic() > due):
                yield successes
                successes, due = {}, time.monotonic() + _CHECKPOINT_S
            else:
                yield {}
        yield successes

    def _count_failure(
        self, key: str, sha256: str, failure: Failure | Lost, dependencies: Dependencies
    ) -> tuple[str | None, ...]:
        if isinstance(failure, Lost):
            cause = TRANSIENT if failure.is_blameless else CRASH
            failure = Failure(f"The call was lost: {failure.reason}.", "", cause, dependencies.unknown)
        self.failures += 1
        self.repeats += failure.cause != TRANSIENT and sha256 in self.known_bad
        self.verdicts += failure.cause == DECODER
        if self.first_failure is None or (self.first_failure[1].cause == DECODER and failure.cause != DECODER):
            self.first_failure = key.partition("\0")[0], failure  # a row's key goes on after its path
        return key, *failure

    def _keep(self, wanted: pl.DataFrame, successes: dict[int, Any], cache: ResultCache, into: Resolved) -> None:
        order = sorted(successes)
        seen, traces, shapes, results = zip(*map(successes.get, order), strict=True)
        answered = wanted[KEY, "sha256", "mime", "metadata"][order].with_columns(
            _texts(traces).alias(LOOKUPS),
            seen=_texts(seen),
            shape=_texts(shapes),
            count=pl.Series(list(map(len, results)), dtype=pl.Int64),
        )
        transaction = Transaction(self.head.refreshed())
        rows = self.destination.frame(list(chain.from_iterable(results)), shapes, transaction)
        rows = rows.with_columns(answered.select(pl.col(KEY).repeat_by("count").explode(empty_as_null=False)))
        cache.keep(transaction, Answers(answered, rows))
        with self.observation.record.saving(transaction):
            self.commit(transaction)
        self.head = transaction.head
        into.answered.append(answered.select(_ANSWER))
        into.rows.append(rows)


def _tasks(wanted: pl.DataFrame, dependencies: Dependencies) -> Sequence[Any]:
    tasks = wanted[KEY, ROW].rows() if ROW in wanted.columns else FrameTasks(wanted[list(items.HANDLE)])
    return [(task, dependencies.pins) for task in tasks] if dependencies.pins else tasks


def _texts(values: tuple[str | None, ...]) -> pl.Series:
    """They are usually all alike."""
    if values.count(values[0]) == len(values):
        return pl.repeat(values[0], len(values), dtype=pl.String, eager=True)
    return pl.Series(values, dtype=pl.String)
