"""Progress lines for long steps."""

import time
from collections.abc import Callable
from datetime import timedelta

_EVERY_S = 10.0


class ProgressLog:
    def __init__(self, name: str, log: Callable[[str], object]) -> None:
        self._name, self._log = name, log
        self._began = self._last = time.monotonic()

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        if now - self._last >= _EVERY_S and 0 < done < total:
            self._last, rate = now, done / (now - self._began)
            left = timedelta(seconds=round((total - done) / rate))
            self._log(f"{self._name}: {done:,} of {total:,} items, {rate:,.1f} a second, about {left} left")
