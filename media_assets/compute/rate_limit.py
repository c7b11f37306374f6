"""A limit on how often calls begin, shared by all workers."""

import fcntl
import mmap
import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from media_assets.compute.shared_file import shared_file
from media_assets.errors import DefinitionError

_SECONDS = {"s": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600, "day": 86_400}


def interval_s(rate: object, owner: str) -> float:
    """The seconds between two calls at a rate such as "10/s"."""
    match = re.fullmatch(rf" *(\d+(?:\.\d+)?) */ *({'|'.join(_SECONDS)}) *", str(rate))
    if not (match and float(match[1])):
        raise DefinitionError(f"{owner}: rate={rate!r} cannot be used. Give one like '10/s', '600/min' or '5/h'.")
    return _SECONDS[match[2]] / float(match[1])


class RateLimiter(ABC):
    """Calls are spaced evenly."""

    descriptor: int | None = None
    """An open file that it needs in a worker."""
    is_limited = True
    """Whether there is a rate. Without one, calls wait only during a hold."""

    @abstractmethod
    def hold(self, seconds: float) -> None:
        """Let no call begin for this long."""

    @abstractmethod
    def delay(self) -> float:
        """Zero if a call may begin now, which takes the turn. Otherwise, how long to wait before asking again."""

    @abstractmethod
    def book(self) -> float:
        """Take the next turn, ahead of all who wait, and say how long it is until then."""


@contextmanager
def rate_limited(interval_s: float | None) -> Iterator[RateLimiter]:
    """For the workers of one machine."""
    with shared_file() as clock:
        os.ftruncate(clock, 8)
        yield _FileLimiter(clock, interval_s or 0)


class _FileLimiter(RateLimiter):
    """A shared file holds the moment from which the next call may begin."""

    descriptor: int

    def __init__(self, descriptor: int, interval_s: float) -> None:
        self.descriptor, self.interval_s, self.is_limited = descriptor, interval_s, bool(interval_s)

    def delay(self) -> float:
        if not (self.is_limited or self._due[0]):
            return 0
        with self._locked() as now:
            wait = max(0, self._due[0] - now)
            self._due[0] = self._due[0] if wait else now + self.interval_s if self.is_limited else 0
            return wait

    def book(self) -> float:
        with self._locked() as now:
            wait = max(0, self._due[0] - now)
            self._due[0] = now + wait + self.interval_s
            return wait

    def hold(self, seconds: float) -> None:
        with self._locked() as now:
            self._due[0] = max(self._due[0], now + seconds)

    @cached_property
    def _due(self) -> "memoryview[float]":
        return memoryview(mmap.mmap(self.descriptor, 8)).cast("d")

    @contextmanager
    def _locked(self) -> Iterator[float]:
        fcntl.lockf(self.descriptor, fcntl.LOCK_EX)  # the system frees it if this worker dies
        try:
            yield time.monotonic()
        finally:
            fcntl.lockf(self.descriptor, fcntl.LOCK_UN)
