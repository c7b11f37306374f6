"""Workers that decode one thing at a time, and a bounded cache of what they made."""

import asyncio
from collections.abc import Hashable, MutableMapping
from contextlib import AsyncExitStack, suppress

import cachetools
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request

from media_assets.compute.pool import WorkerPool, available_cores
from media_assets.explorer import pictures
from media_assets.failures import TRANSIENT, Failure
from media_assets.store.media.item import Item

_CACHE_BYTES, _CACHE_S, _ENTRY_BYTES = 256 << 20, 3600, 1000
_WORKERS, _PATIENCE_S = 6, 0.5  # a browser makes six requests at once
_ONE_PIXEL = b"GIF89a\1\0\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"


class Decoders:
    """The cache is in memory, so that nothing of a purged item stays on disk."""

    def __init__(self) -> None:
        self._cache: MutableMapping[Hashable, bytes | Failure] = cachetools.TTLCache(
            _CACHE_BYTES, _CACHE_S, getsizeof=_weight
        )
        self._pools = [
            WorkerPool(pictures.Decode(), "The explorer", workers=1, cores=1, timeout=pictures.TIMEOUT_S)
            for _ in range(_WORKERS)
        ]
        self._idle = asyncio.LifoQueue[WorkerPool]()  # so that few of them ever start
        for pool in self._pools:
            self._idle.put_nowait(pool)
        self._cores = asyncio.Semaphore(available_cores())

    async def warm_up(self) -> None:
        task = (pictures.picture, Item.from_bytes(_ONE_PIXEL), "image", 1)
        await asyncio.gather(*(self._run(task) for _ in range(min(available_cores(), _WORKERS))))

    async def decode(self, request: Request, task: pictures.Task) -> bytes | Failure:
        function, item, *arguments = task
        key = (function, item.sha256, *arguments)
        if (outcome := self._cache.get(key)) is None:
            outcome = await self._run(task, request)
            if not (isinstance(outcome, Failure) and outcome.cause == TRANSIENT):
                self._cache[key] = outcome
        return outcome

    async def _run(self, task: pictures.Task, request: Request | None = None) -> bytes | Failure:
        async with AsyncExitStack() as stack:
            # A task waits for a core only so long, since those before it may hang or wait for the network.
            with suppress(TimeoutError):
                await asyncio.wait_for(stack.enter_async_context(self._cores), _PATIENCE_S)
            stack.callback(self._idle.put_nowait, pool := await self._idle.get())
            if request and await request.is_disconnected():  # it was scrolled past
                raise ClientDisconnect
            return await run_in_threadpool(pictures.run_one, pool, task)


def _weight(outcome: bytes | Failure) -> int:
    return len(outcome) + _ENTRY_BYTES
