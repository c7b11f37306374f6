"""What a sensor remembers between ticks: when it scanned, and what it has tried."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import msgspec
from msgspec import Struct

from media_assets.pipeline.planner import Step, what_waits
from media_assets.store.head import Head
from media_assets.store.storage import new_id
from media_assets.transforms.node import Node, Pending

RETRIES = 3
# A source that was too slow to scan in a tick is scanned by its run, this many scan budgets apart at least.
_SLOW_SCAN_SPACING = 5
_RECHECK_SLOW_S = 3600


class Attempt(Struct):
    """`token` is None for a node that ran because something upstream did."""

    token: str | None
    items: int
    count: int
    at: float
    launch: str


class Memory(Struct):
    scanned: dict[str, float] = {}
    slow: dict[str, float] = {}
    attempts: dict[str, Attempt] = {}


class Watch:
    """One tick. `look` answers the planner, holding back work that keeps failing."""

    def __init__(
        self,
        cursor: str | None,
        head: Head,
        *,
        scan_budget: float,
        backoff: float = 0,
        has_failed: Callable[[str], bool] = bool,
    ) -> None:
        self.memory = msgspec.json.decode(cursor, type=Memory) if cursor else Memory()
        self._head, self._budget, self._backoff, self._has_failed = head, scan_budget, backoff, has_failed
        self._now = time.time()

    @property
    def cursor(self) -> str:
        return msgspec.json.encode(self.memory).decode()

    def look(self, node: Node) -> Pending:
        name, attempts = node.assets[0], self.memory.attempts
        pending = what_waits(node, self._head) if node.scan_every is None else self._scan(node, node.scan_every)
        if pending is None:
            return Pending()
        if pending.reason is None:
            attempts.pop(name, None)
            return pending
        if missing := [upstream for upstream in node.upstream if self._head.manifest(upstream) is None]:
            return Pending(note=f"it waits for {missing[0]!r} to exist", snapshot_reason=pending.snapshot_reason)
        attempt = attempts.get(name)
        if attempt and attempt.token is None and self._has_failed(attempt.launch):
            attempt.token, attempt.items = pending.token, pending.items
        if attempt is None or attempt.token != pending.token or pending.items < attempt.items:
            attempts.pop(name, None)
            return pending
        wait = attempt.at + self._backoff * 2 ** (attempt.count - 1) - self._now
        if attempt.count > RETRIES:
            note = (
                f"{attempt.count} runs did not get further ({pending.reason}); it waits for a change or a manual build"
            )
        elif wait > 0:
            note = f"the last run did not finish its work; it is tried again in {wait:.0f} s"
        else:
            return pending
        return replace(pending, reason=None, note=note, increments={})

    def launching(self, steps: Iterable[Step]) -> str:
        """Note that these are about to run. Returns an id for the launch."""
        launch, attempts = new_id()[:12], self.memory.attempts
        for step in steps:
            earlier, pending = attempts.get(step.name), step.pending
            if pending.reason and earlier and earlier.token == pending.token:
                earlier.count, earlier.at = earlier.count + 1, self._now
            else:
                token = pending.token if pending.reason else None
                attempts[step.name] = Attempt(token, pending.items, 1, self._now, launch)
        return launch

    def _scan(self, node: Node, every: float) -> Pending | None:
        """None when it is not time to scan."""
        name, memory = node.assets[0], self.memory
        slow = self._now - memory.slow.get(name, 0) < _RECHECK_SLOW_S
        left = self._now + self._budget - time.time()
        if self._now - memory.scanned.get(name, 0) < max(every, slow * _SLOW_SCAN_SPACING * self._budget):
            return None
        if not slow and left < self._budget / 2:
            return None  # earlier sources used this tick up; they are not due at the next
        memory.scanned[name] = self._now
        if not slow:
            scanner = ThreadPoolExecutor(1)
            try:
                return scanner.submit(what_waits, node, self._head).result(left)
            except TimeoutError:
                memory.slow[name] = self._now
            finally:
                scanner.shutdown(wait=False)
        return Pending("it is too big to scan in a tick, so its run scans it", token=str(self._now))
