"""`rate=` on a cluster. One actor holds the clock, and each worker asks it through its own actor."""

import os
import random
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Client, Listener

from media_assets.compute.rate_limit import RateLimiter

# Turns are given out this far ahead, so that the network's delay costs none and a retry has little to queue behind.
_HORIZON_S = 1.0

Turn = tuple[bool, float]
"""Whether one was granted, and the seconds until it comes or until it is worth asking again."""


class Clock:
    def __init__(self, interval_s: float, is_restarted: bool = False) -> None:
        """After a restart it cannot know which turns are taken, so it skips those that may be."""
        self._interval_s = interval_s
        self._due = time.monotonic() + (_HORIZON_S + interval_s if is_restarted else 0)

    def take(self, ahead: bool, hold_s: float = 0) -> Turn:
        """With `hold_s`, it takes no turn and lets nobody else for that long."""
        now = time.monotonic()
        if hold_s:
            self._due = max(self._due, now + hold_s)
            return False, hold_s
        wait = max(0.0, self._due - now)
        if wait > _HORIZON_S and not ahead:
            return False, wait - random.uniform(0, _HORIZON_S)  # so that those who wait do not all ask at once
        self._due = now + wait + self._interval_s
        return True, wait


class _RelayedLimiter(RateLimiter):
    def __init__(self, socket_path: str) -> None:
        self._socket_path, self._has_turn, self._not_before = socket_path, False, 0.0

    def delay(self) -> float:
        if not self._has_turn and time.monotonic() >= self._not_before:
            self._has_turn, wait = self._ask(ahead=False)
            self._not_before = time.monotonic() + wait
        wait = self._not_before - time.monotonic()
        if self._has_turn and wait <= 0:
            self._has_turn = False
            return 0
        return max(wait, 1e-6)

    def book(self) -> float:
        return self._ask(ahead=True)[1]

    def hold(self, seconds: float) -> None:
        self._ask(ahead=False, hold_s=seconds)

    def _ask(self, *, ahead: bool, hold_s: float = 0) -> Turn:
        with Client(self._socket_path) as relay:
            relay.send((ahead, hold_s))
            turn: Turn = relay.recv()
        return turn


@contextmanager
def relayed(take: Callable[[bool, float], Turn]) -> Iterator[RateLimiter]:
    """A limiter for this actor's workers, which are not Ray's processes and cannot call the clock themselves."""

    def relay() -> None:
        while True:
            with listener.accept() as worker, suppress(Exception):  # the worker sees the connection close
                worker.send(take(*worker.recv()))

    with tempfile.TemporaryDirectory() as folder, Listener(path := os.path.join(folder, "turns")) as listener:
        threading.Thread(target=relay, daemon=True).start()
        yield _RelayedLimiter(path)
