"""A limit on how often calls begin, shared by all workers."""

import fcntl
import os
import re
import struct
import time
from typing import NamedTuple

from media_assets.errors import DefinitionError

_SECONDS = {"s": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600, "day": 86_400}
_MOMENT = struct.Struct("d")


def interval_s(rate: object, owner: str) -> float:
    """The seconds between two calls at a rate such as "10/s"."""
    match = re.fullmatch(rf" *(\d+(?:\.\d+)?) */ *({'|'.join(_SECONDS)}) *", str(rate))
    if not (match and float(match[1])):
        raise DefinitionError(f"{owner}: rate={rate!r} cannot be used. Give one like '10/s', '600/min' or '5/h'.")
    return _SECONDS[match[2]] / float(match[1])


class Pace(NamedTuple):
    """Calls are spaced evenly. A shared file holds the moment from which the next may begin."""

    descriptor: int
    interval_s: float

    def delay(self) -> float:
        """Zero if a call may begin now, which takes the turn. Otherwise, how long to wait before asking again."""
        return self._take(ahead=False)

    def book(self) -> float:
        """Take the next turn, ahead of all who wait, and say how long it is until then."""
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
