"""Getting a result for each item: from the cache where one holds, else by calling the function."""

import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from media_assets.compute.job import Lost
from media_assets.compute.work import Pool
from media_assets.failures import CRASH, FUNCTION, TRANSIENT, Failure
from media_assets.nodes.node import Budget
from media_assets.store.documents import READ
from media_assets.store.head import Head, failure_rows
from media_assets.store.rows.keys import Keys
from media_assets.store.rows.portions import PORTION_BYTES, WEIGHT
from media_assets.store.rows.results import HAS_ID
from media_assets.store.rows.segments import KEY, LARGE_ROWS, RESULT, Segments
from media_assets.store.transaction import Transaction
from media_assets.transforms.observation import Observation
from media_assets.transforms.per_item.collectors import Collector
from media_assets.transforms.per_item.inputs.dependencies import LOOKUPS, Dependencies
from media_assets.transforms.per_item.inputs.subjects import VALUES
from media_assets.transforms.per_item.results import TO_LOAD, Answers, ResultCache, rows_of
from media_assets.transforms.per_item.worker.calling import LONGEST_WAIT_S, VERDICTS

NOT_TRIED = "It was not tried, because the build stopped."
# This many failures in a row may be an outage. The number doubles each time that they prove to be the items' own.
_SUSPICIOUS = 10
_ANSWER = (KEY, "seen", LOOKUPS, "shape", READ)
# Results are committed this often, so a killed build loses seconds of calls however large its increment is.
_CHECKPOINT_S, _CHECKPOINT_CALLS, _CHECKPOINT_BYTES = 5.0, LARGE_ROWS, PORTION_BYTES
_ONE_WEIGHED_IN = 16
# Equal bytes are tried once. What the function then turns out to look at decides how many of the rest need a call.
_ROUNDS = (["sha256"], ["sha256", "mime", "metadata"], [KEY])


@dataclass
class Resolved:
    """All keyed by input path."""

    may_unload: bool = False
    """Whether rows beyond the first portion stay in the store until they are asked for."""
    answered: list[pl.DataFrame] = field(default_factory=list)
    loaded: list[pl.DataFrame] = field(default_factory=list)
    _unloaded: list[pl.DataFrame] = field(default_factory=list)
    ids: list[pl.DataFrame] = field(default_factory=list)
    """Of the heavy results."""
    movable: list[pl.DataFrame] = field(default_factory=list)
    """The entries of those among them that were kept just now."""
    weight: float = 0
    failures: dict[str, Failure] = field(default_factory=dict)
    calls: int = 0
    successes: int = 0
    reused: int = 0

    def add(self, entries: pl.DataFrame, rows: Iterable[pl.DataFrame], *, is_new: bool = False) -> None:
        self.answered.append(entries.select(_ANSWER))
        if (heavy := entries.drop(VALUES, strict=False).filter(HAS_ID, pl.col("count") > 0)).height:
            self.ids.append(heavy.select(KEY, RESULT))
            self.movable += [heavy] if is_new else []
        self.weight += float(entries[WEIGHT].sum())
        if self.may_unload and self.weight > PORTION_BYTES:
            self._unloaded.append(entries.select(KEY, *TO_LOAD))
        else:
            self.loaded += rows

    def unloaded(self) -> list[pl.DataFrame]:
        return [pl.concat(self._unloaded)] if self._unloaded else []

    def rows(self, files: Segments, calls: pl.Series | None = None) -> Iterator[pl.DataFrame]:
        """Of all calls, or of some. The frames may differ in their columns."""

        def wanted(frame: pl.DataFrame) -> pl.DataFrame:
            return frame if calls is None else frame.filter(Keys(calls).filter)

        yield from map(wanted, self.loaded)
        for entries in self.unloaded():
            yield from rows_of(files, wanted(entries))

    def answers(self) -> pl.DataFrame:
        return pl.concat([pl.DataFrame(schema=dict.fromkeys(_ANSWER, pl.String)), *self.answered])

    def failed(self) -> pl.DataFrame:
        return failure_rows(self.failures)


@dataclass
class Resolver:
    """Lasts for one build."""

    head: Head
    pool: Pool
    collector: Collector
    on_progress: Callable[[int], None]
    max_failures: int | None
    observation: Observation
    budget: Budget
    calls: int = 0
    failures: int = 0
    first_failure: tuple[str, Failure] | None = None
    known_bad: frozenset[str] = frozenset()
    """The hashes of what had failed before this build. That it fails again, say at a new path, is no sign of a bug."""
    waiting: frozenset[str] = frozenset()
    """The hashes of what was tried without a verdict. It comes last, so that it cannot block what was never tried."""
    built: Callable[[list[str]], pl.DataFrame | None] = lambda failed: None
    """An item, other than the given ones, that succeeded in an earlier build."""
    stopped: str | None = None
    """Why no more calls are made. What is left waits for the next build."""
    _last_success: pl.DataFrame | None = None
    _in_a_row: int = 0
    _suspicious: int = _SUSPICIOUS

    @property
    def over_limit(self) -> bool:
        return self.max_failures is not None and self.failures > self.max_failures

    def resolve(self, wanted: pl.DataFrame, cache: ResultCache, into: Resolved, *, judge: bool = True) -> None:
        """With `judge`, a run of failures is put to the test of an outage."""
        if self.waiting:
            wanted = wanted.sort(pl.col("sha256").is_in(self.waiting), maintain_order=True)
        for alike in _ROUNDS:
            if wanted.is_empty() or self.over_limit:
                return
            found = cache.find(self.head, wanted)
            if not found.is_empty():
                into.add(found, rows_of(self.head.repository.segments, found))
                into.reused += found.height
                wanted = wanted.filter(~Keys(found[KEY]).filter)
            compared = wanted.with_columns(cache.likeness(self.head, wanted))
            first = compared.select((pl.struct(alike) if alike[1:] else pl.col(alike)).is_first_distinct()).to_series()
            left = wanted.filter(first)
            while not (left.is_empty() or self.stopped or self.over_limit):
                left = self._keep_meanwhile(left, cache, into)
                is_suspicious = self._in_a_row >= self._suspicious or (self._in_a_row and not into.successes)
                if judge and is_suspicious and not (self.stopped or self.over_limit):
                    left = self._judge(left, cache, into)
            into.failures |= dict.fromkeys(left[KEY], Failure(NOT_TRIED, TRANSIENT))
            wanted = wanted.filter(~first)

    def _judge(self, left: pl.DataFrame, cache: ResultCache, into: Resolved) -> pl.DataFrame:
        """If an item that has worked fails too, the failures are not the items' own. Returns what is still untried."""
        count, successes = self._in_a_row, into.successes
        known = self.built(list(into.failures)) if self._last_success is None else self._last_success
        if not self.budget.allowed(1):
            works = False
        elif known is not None:
            self.budget.spent += 1
            outcomes = [each for _, outcomes in self.pool.run(_tasks(known, cache)) for each in outcomes]
            works = type(outcomes[0]) is tuple
        else:  # nothing has worked yet, so the item least like those that failed stands in
            self._keep_meanwhile(left.tail(1), cache, into)
            left, works = left.head(-1), into.successes > successes
        self._in_a_row, self._suspicious = 0, self._suspicious * (2 if count >= self._suspicious else 1)
        if not works:
            calls = f"the last {count:,} calls" if into.successes else f"all {count:,} calls" if count > 1 else "a call"
            self.stopped = (
                f"{calls} failed, which looks like a bug, an outage or a missing key. Those items keep their "
                "outputs, and the next build tries them again"
            )
            unjudged = {key: each for key, each in into.failures.items() if each.cause not in VERDICTS}
            into.failures |= {key: each._replace(cause=TRANSIENT) for key, each in unjudged.items()}
        return left

    def _keep_meanwhile(self, wanted: pl.DataFrame, cache: ResultCache, into: Resolved) -> pl.DataFrame:
        """Another thread commits each checkpoint, so that the workers are not kept waiting. Returns the untried."""
        keeping: Future[None] | None = None
        tried: list[int] = []
        allowed = wanted.head(self.budget.allowed(wanted.height))
        if wanted.height and allowed.is_empty():
            self.stopped = self.budget.refusal
            return wanted
        with ThreadPoolExecutor(1) as keeper:
            for successes in self._call(allowed, cache, into, tried):
                if keeping and (successes or keeping.done()):
                    keeping.result()
                if successes:
                    keeping = keeper.submit(self._keep, wanted, successes, cache, into)
        if keeping:
            keeping.result()
        return wanted.clear() if len(tried) == wanted.height else wanted.filter(~pl.int_range(pl.len()).is_in(tried))

    def _call(
        self, wanted: pl.DataFrame, cache: ResultCache, into: Resolved, tried: list[int]
    ) -> Iterator[dict[int, Any]]:
        """Yields the successes of each checkpoint, and none in between."""
        successes: dict[int, Any] = {}
        due, size = time.monotonic() + _CHECKPOINT_S, 0
        try:
            for indexes, outcomes in self.pool.run(_tasks(wanted, cache)):
                self.observation.take(self.pool.take_reports())
                for index, outcome in zip(indexes, outcomes, strict=True):
                    if type(outcome) is tuple:
                        successes[index] = outcome
                        into.successes += 1
                        if 0 < self._in_a_row < self._suspicious:
                            self._in_a_row = 0
                    else:
                        key, sha256 = wanted[KEY][index], wanted["sha256"][index]
                        into.failures[key] = self._count_failure(key, sha256, outcome, cache.dependencies)
                tried += indexes
                self.calls += len(outcomes)
                self.budget.spent += len(outcomes)
                into.calls += len(outcomes)
                self.on_progress(into.calls + into.reused)
                if self.over_limit or self.stopped or self._in_a_row >= self._suspicious:
                    self.pool.wind_down()
                size += _likely_bytes(outcomes)
                is_due = size >= _CHECKPOINT_BYTES or time.monotonic() > due
                if len(successes) >= _CHECKPOINT_CALLS or (successes and is_due):
                    ready, successes, due, size = successes, {}, time.monotonic() + _CHECKPOINT_S, 0
                    yield ready
                else:
                    yield {}
        except (Exception, KeyboardInterrupt):
            yield successes  # they were paid for
            raise
        yield successes

    def _count_failure(self, key: str, sha256: str, failure: Failure | Lost, dependencies: Dependencies) -> Failure:
        if isinstance(failure, Lost):
            cause = TRANSIENT if failure.is_blameless else CRASH
            failure = Failure(f"The call was lost: {failure.reason}.", cause, lookups=dependencies.unknown)
        self.failures += 1
        self._in_a_row += failure.cause == TRANSIENT or (failure.cause not in VERDICTS and sha256 not in self.known_bad)
        if failure.retry_after > LONGEST_WAIT_S:
            self.stopped = f"a server asks for a wait of {failure.retry_after:,.0f} s. Build again after that"
        if self.first_failure is None or (self.first_failure[1].cause in VERDICTS and failure.cause not in VERDICTS):
            self.first_failure = key.partition("\0")[0], failure  # a row's key goes on after its path
        return failure

    def _keep(self, wanted: pl.DataFrame, successes: dict[int, Any], cache: ResultCache, into: Resolved) -> None:
        order = sorted(successes)
        seen, traces, shapes, results = (tuple(successes[each][part] for each in order) for part in range(4))
        every = wanted.select(KEY, "sha256", "mime", "metadata", pl.selectors.by_name(VALUES, require_all=False))
        every = every[order].with_columns(
            _texts(traces).alias(LOOKUPS),
            seen=_texts(seen),
            shape=_texts(shapes),
            count=pl.Series(list(map(len, results)), dtype=pl.Int64),
        )
        transaction, answers = Transaction(self.head.refreshed()), []
        for group, rows in self.collector.framed(list(zip(shapes, results, strict=True)), transaction):
            answered = every if len(group) == every.height else every[group]
            if isinstance(rows, pl.DataFrame):
                keys = answered.select(pl.col(KEY).repeat_by("count").explode(empty_as_null=False))
                answers.append(Answers(answered, rows.with_columns(keys)))
            else:
                key, failure = answered[KEY][0], Failure(f"InvalidInputError: {rows}", FUNCTION, "", traces[group[0]])
                self.failures, into.failures[key] = self.failures + 1, failure
                self.first_failure = self.first_failure or (key.partition("\0")[0], failure)
        entries = [cache.keep(transaction, each) for each in answers]
        if entries:
            with self.observation.record.saving(transaction):
                transaction.commit()
            self.head = transaction.head
        for kept, each in zip(entries, answers, strict=True):
            into.add(kept, [each.rows], is_new=True)
        # One that gave nothing may have returned before it reached what is out of order.
        self._last_success = wanted.slice(order[every["count"].arg_max() or 0], 1)


def _tasks(wanted: pl.DataFrame, cache: ResultCache) -> Sequence[Any]:
    tasks, pins = cache.subjects.tasks(wanted), cache.dependencies.pins
    return [(task, pins) for task in tasks] if pins else tasks


def _likely_bytes(outcomes: Sequence[Any]) -> int:
    sample = outcomes[::_ONE_WEIGHED_IN]
    return len(pickle.dumps(sample)) * len(outcomes) // len(sample) if sample else 0


def _texts(values: tuple[str | None, ...]) -> pl.Series:
    """They are usually all alike."""
    if values.count(values[0]) == len(values):
        return pl.repeat(values[0], len(values), dtype=pl.String, eager=True)
    return pl.Series(values, dtype=pl.String)
