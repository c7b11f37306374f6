"""Blocking work that may be called plainly or awaited, and that itself has coroutines to run."""

import asyncio
import dis
import inspect
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any, TypeVar

_T = TypeVar("_T")
Complete = Callable[[Coroutine[Any, Any, Any]], Any]
"""Runs a coroutine to its end, on the same event loop each time."""
BlockingWork = Callable[[Complete, threading.Event], _T]
"""It stops soon after the event is set."""


def is_awaited(caller: FrameType) -> bool:
    """Whether `caller` awaits the call that it is making, or returns it to one that does.

    A running event loop does not tell: a notebook has one, and its plain calls want a plain result.
    """
    following = (each.opname for each in dis.get_instructions(caller.f_code) if each.offset > caller.f_lasti)
    step = next(following, None)
    is_passed_on = step == "RETURN_VALUE" and not caller.f_code.co_flags & inspect.CO_COROUTINE
    return is_awaited(caller.f_back) if is_passed_on and caller.f_back else step == "GET_AWAITABLE"


def plainly(work: BlockingWork[_T]) -> _T:
    """Its coroutines get a thread of their own, since this one may be inside an event loop already."""
    runner = asyncio.Runner()
    with ThreadPoolExecutor(1) as thread:
        try:
            return work(lambda coroutine: thread.submit(runner.run, coroutine).result(), threading.Event())
        finally:
            thread.submit(runner.close)


async def in_background(work: BlockingWork[_T]) -> _T:
    """Its coroutines run on the caller's loop, which the caller's clients belong to."""
    loop, cancelled = asyncio.get_running_loop(), threading.Event()
    try:
        return await asyncio.to_thread(
            work, lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop).result(), cancelled
        )
    finally:
        cancelled.set()
