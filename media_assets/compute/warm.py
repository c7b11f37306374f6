"""Pools that outlast a build, so that the next one finds its workers and their models ready."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from media_assets.compute.work import Pool


class WarmPools:
    def __init__(self) -> None:
        self._pools: dict[str, tuple[str, ExitStack, Pool]] = {}

    @contextmanager
    def lend(self, owner: str, version: str, start: Callable[[], AbstractContextManager[Pool]]) -> Iterator[Pool]:
        """A pool is ended for a new version, and after an error, which may have lost what its workers reported."""
        if owner in self._pools and self._pools[owner][0] != version:
            self.end(owner)
        if owner not in self._pools:
            self._pools[owner] = version, (stack := ExitStack()), stack.enter_context(start())
        try:
            yield self._pools[owner][2]
        except BaseException:
            self.end(owner)
            raise

    def end(self, owner: str) -> None:
        if owner in self._pools:
            self._pools.pop(owner)[1].close()

    def close(self) -> None:
        while self._pools:
            self._pools.popitem()[1][1].close()
