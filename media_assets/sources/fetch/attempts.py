"""Doing one thing to many paths, where one path's trouble does not stop the others."""

from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from typing import TypeVar

from media_assets.errors import TransientError
from media_assets.failures import TRANSIENT, Failure
from media_assets.sources.fetch.downloads import CONCURRENCY, FetchError

_WATCH_S, _SLOW_CALL_S = 0.025, 0.00025
_Result = TypeVar("_Result")


def each(
    act: Callable[[str], _Result], paths: Collection[str], failures: dict[str, Failure], *, waits: bool = False
) -> dict[str, _Result]:
    """More threads double the cost of a quick call, so they join in only if `act` `waits`, or once it proves slow."""
    if not paths:
        return {}
    results: dict[str, _Result] = {}
    waiting = iter(paths)

    def work() -> None:  # a future for each path would cost as much as a small file does
        for path in waiting:
            try:
                results[path] = act(path)
            except FetchError as refusal:
                failures[path] = refusal.failure
            except TransientError as error:
                failures[path] = Failure(str(error), TRANSIENT)

    with ThreadPoolExecutor(CONCURRENCY) as threads:
        try:
            lanes, done = [threads.submit(work)], 0
            while not waits and wait(lanes, _WATCH_S).not_done:
                before, done = done, len(results)
                waits = done - before < _WATCH_S / _SLOW_CALL_S
            if waits:
                lanes += [threads.submit(work) for _ in range(min(len(paths), CONCURRENCY) - 1)]
            for lane in as_completed(lanes):
                lane.result()
        finally:
            deque(waiting, maxlen=0)  # after an error, the other threads find nothing left
    return results
