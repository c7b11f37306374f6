"""How sensors and schedules look at a pipeline: within a time limit, and holding back work that keeps failing."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import msgspec
from msgspec import Struct

from media_assets.nodes.node import Node, Pending
from media_assets.nodes.watched import is_watched
from media_assets.pipeline.planner import PlanStep, what_waits
from media_assets.store.head import Head
from media_assets.store.objects.storage import new_id

RETRIES = 3
UNSCANNED = "it is too big to scan in a tick, so its run scans it"
# A source that was too slow to scan in a tick is scanned by its run, this many scan budgets apart at least.
_SLOW_SCAN_SPACING = 5
_RECHECK_SLOW_S = 3600


class Scanner:
    """Asks nodes what waits. Those that look outside the store share `budget` seconds."""

    def __init__(self, head: Head, budget: float) -> None:
        self._head, self._deadline = head, time.monotonic() + budget
        self.seen: dict[Node, Pending] = {}
        """What each node said."""

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def look(self, node: Node) -> Pending:
        pending = self._scan(node) if node.looks_outside else what_waits(node, self._head)
        self.seen[node] = pending
        missing = [name for name in node.upstream if self._head.manifest(name) is None]
        if missing and pending.reason:
            return Pending(note=f"it waits for {missing[0]!r} to exist", snapshot_reason=pending.snapshot_reason)
        return pending

    def _scan(self, node: Node) -> Pending:
        if self.seconds_left <= 0:
            return Pending(UNSCANNED)
        scanner = ThreadPoolExecutor(1)
        try:
            return scanner.submit(what_waits, node, self._head).result(self.seconds_left)
        except TimeoutError:
            return Pending(UNSCANNED)
        finally:
            scanner.shutdown(wait=False)


class Attempt(Struct):
    """`token` is None for a node that ran because something upstream did."""

    token: str | None
    items: int
    count: int
    at: float
    launch: str
    drift: str = ""


class Memory(Struct):
    """What a sensor remembers between ticks, by node."""

    scanned: dict[str, float] = {}
    slow: dict[str, float] = {}
    notes: dict[str, str | None] = {}
    attempts: dict[str, Attempt] = {}
    drifts: dict[str, str] = {}
    """Changes of version that a run did not find: the sensor's files or variables are not the runs'."""
    code: str = ""

    @classmethod
    def in_cursor(cls, cursor: str | None) -> "Memory":
        try:
            return msgspec.json.decode(cursor or "{}", type=cls)
        except msgspec.DecodeError:  # the UI lets people edit it
            return cls()


class Poll:
    """One tick of a sensor. `look` answers the planner."""

    def __init__(
        self,
        cursor: str | None,
        head: Head,
        *,
        code: str,
        scan_budget: float,
        backoff: float,
        has_failed: Callable[[str], bool],
        has_succeeded: Callable[[str], bool],
    ) -> None:
        self._memory = Memory.in_cursor(cursor)
        if self._memory.code != code:  # a reload may be what the failed runs needed
            self._memory.code, self._memory.attempts = code, {}
        self._head, self._has_succeeded = head, has_succeeded
        self._scanner, self._budget = Scanner(head, scan_budget), scan_budget
        self._backoff, self._has_failed, self._now = backoff, has_failed, time.time()

    @property
    def cursor(self) -> str:
        return msgspec.json.encode(self._memory).decode()

    @property
    def seen(self) -> dict[Node, Pending]:
        """What waits for each node that was looked at, whether or not it is held back."""
        return {node: pending for node, pending in self._scanner.seen.items() if pending.reason != UNSCANNED}

    def look(self, node: Node) -> Pending:
        name, memory = node.assets[0], self._memory
        if is_watched(self._head, node.name):
            memory.attempts.pop(name, None)
            memory.notes.pop(name, None)
            waiting = self._scanner.seen[node] = Pending() if node.looks_outside else what_waits(node, self._head)
            return Pending(note=waiting.reason and "the watcher is building it")
        if not node.looks_outside:
            return self._unless_stuck(name, self._as_runs_see_it(node, self._scanner.look(node)))
        slow = self._now - memory.slow.get(name, 0) < _RECHECK_SLOW_S
        due = self._now - memory.scanned.get(name, 0) >= max(
            node.scan_every or 0, slow * _SLOW_SCAN_SPACING * self._budget
        )
        # A source that has waited longer is owed the next tick's budget first.
        if not due or (not slow and self._budget and self._scanner.seconds_left < self._budget / 2):
            return Pending(note=memory.notes.get(name))
        memory.scanned[name] = self._now
        pending = Pending(UNSCANNED) if slow else self._as_runs_see_it(node, self._scanner.look(node))
        if pending.reason == UNSCANNED:
            memory.slow[name] = memory.slow[name] if slow else self._now
            pending = replace(pending, token=f"slow since {memory.slow[name]}")
            if (attempt := memory.attempts.get(name)) and not self._has_failed(attempt.launch):
                del memory.attempts[name]
        pending = self._unless_stuck(name, pending)
        memory.notes[name] = pending.note
        return pending

    def launching(self, steps: Iterable[PlanStep]) -> str:
        """Note that these are about to run. Returns an id for the launch."""
        launch, attempts = new_id()[:12], self._memory.attempts
        for step in steps:
            earlier, pending = attempts.get(step.name), step.pending
            token = pending.token if pending.reason else None
            count = earlier.count + 1 if earlier and token is not None and earlier.token == token else 1
            attempts[step.name] = Attempt(token, pending.items, count, self._now, launch, pending.drift)
        return launch

    def _as_runs_see_it(self, node: Node, pending: Pending) -> Pending:
        name, drifts = node.assets[0], self._memory.drifts
        attempt = self._memory.attempts.get(name)
        if pending.drift and attempt and attempt.drift == pending.drift and self._has_succeeded(attempt.launch):
            drifts[name] = pending.drift
        if drifts.get(name) == pending.drift:
            built = node.pending_as_built(self._head)
            self._scanner.seen[node] = built
            return replace(built, note=built.note or f"here {pending.reason}, but a run did not recompute it")
        drifts.pop(name, None)
        return replace(pending, held=False) if pending.lacks else pending  # the run holds it, if it lacks that too

    def _unless_stuck(self, name: str, pending: Pending) -> Pending:
        attempts = self._memory.attempts
        attempt = attempts.get(name)
        if attempt and attempt.token is None and self._has_failed(attempt.launch):
            attempt.token, attempt.items = pending.token, pending.items
        if not pending.reason or attempt is None or attempt.token != pending.token or pending.items < attempt.items:
            attempts.pop(name, None)
            return pending
        wait = attempt.at + self._backoff * 2 ** (attempt.count - 1) - self._now
        if attempt.count > RETRIES:
            note = f"{attempt.count} runs got no further ({pending.reason}); it waits for a change or a manual build"
        elif wait > 0:
            note = f"the last run did not finish its work; it is tried again in {wait:.0f} s"
        else:
            return pending
        return replace(pending, reason=None, note=note, increments={})
