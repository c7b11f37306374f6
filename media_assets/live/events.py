"""Which paths of some folders have changed. Events may be lost, so they only say where to look."""

import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing

import watchfiles

_GATHER_MS, _LONGEST_MS, _IDLE_MS = 20, 200, 500
_AGAIN_S = 60


def changes(roots: Collection[str], complain: Callable[[str], None]) -> Iterator[set[str]]:
    """Real paths, or none about twice a second. What happens from the first answer on is noted."""
    while True:
        try:
            events = watchfiles.watch(
                *map(os.path.realpath, roots),
                watch_filter=None,
                debounce=_LONGEST_MS,
                step=_GATHER_MS,
                rust_timeout=_IDLE_MS,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            )
            with closing(events):
                yield from ({path for _, path in batch} for batch in events)
        except (OSError, RuntimeError) as error:
            complain(f"There are no file events ({error}), so changes are found by scans alone.")
        for _ in range(_AGAIN_S * 1000 // _IDLE_MS):
            time.sleep(_IDLE_MS / 1000)
            yield set()
