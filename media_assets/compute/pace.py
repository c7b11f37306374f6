"""A limit on how often calls begin, shared by all workers."""

import fcntl
import os
import re
import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from media_assets.compute.shared_file import shared_file
from media_assets.errors import DefinitionError

_SECONDS = {"s": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600, "day": 86_400}
_MOMENT = struct.Struct("d")


def interval_s(rate: object, owner: str) -> float:
    """The seconds between two calls at a rate such as "10/s"."""
    match = re.fullmatch(rf" *(\d+(?:\.\d+)?) */ *({'|'.join(_SECONDS)}) *", str(rate))
    if not (match and float(match[1])):
        raise DefinitionError(f"{owner}: rate={rate!r} cannot be used. Give one like '10/s', '600/min' or '5/h'.")
    return _SECONDS[match[2]] / float(match[1])


class Pace(ABC):
    """Calls are spaced evenly."""

    descriptor: int | None = None
    """An open file that it needs in a worker."""

    @abstractmethod
    def delay(self) -> float:
        """Zero if a call may begin now, which takes the turn. Otherwise, how long to wait before asking again."""

    @abstractmethod
    def book(self) -> float:
        """Take the next turn, ahead of all who wait, and say how long it is until then."""


@contextmanager
def paced(interval_s: float | None) -> Iterator[Pace | None]:
    """For the workers of one machine."""
    if interval_s is None:
        yield None
    else:
        with shared_file() as clock:
            yield _FilePace(clock, interval_s)


class _FilePace(Pace):
    """A shared file holds the moment from which the next call may begin."""

    descriptor: int

    def __init__(self, descriptor: int, interval_s: float) -> None:
        self.descriptor, self.interval_s = descriptor, interval_s

    def delay(self) -> float:
        return self._take(ahead=False)

    def book(self) -> float:
        return self._take(ahead=True)

    def _take(self, *, ahead: bool) -> float:
        fcntl.lockf(self.descriptor, fcntl.LOCK_EX)  # the system frees it if this worker dies
        try:
            (due,) = _MOMENT.unpack(os.pread(self.descriptor, _MOMENT.size, 0) or _MOMENT.pack(0))
            now = time.monotonic()
            if ahead or due <= now:
                os.pwrite(self.descriptor, _MOMENT.pack(max(due, now) + self.interval_s), 0)
            return float(max(0, due - now))
        finally:
            fcntl.lockf(self.descriptor, fcntl.LOCK_UN)
