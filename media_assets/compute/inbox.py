"""Handing tasks to a pool that another thread drives."""

import socket
from contextlib import suppress
from queue import SimpleQueue
from typing import Any


class Inbox:
    def __init__(self) -> None:
        self._arrivals: SimpleQueue[dict[int, Any] | None] = SimpleQueue()
        self.wakeup, self._rope = socket.socketpair()
        self.wakeup.setblocking(False)
        self._rope.setblocking(False)

    def put(self, tasks: dict[int, Any] | None) -> None:
        """Tasks by index, or None to stop."""
        self._arrivals.put(tasks)
        with suppress(BlockingIOError):  # it is ringing already
            self._rope.send(b".")

    def take(self) -> dict[int, Any] | None:
        with suppress(BlockingIOError):
            self.wakeup.recv(4096)
        arrived: dict[int, Any] = {}
        while not self._arrivals.empty():
            if (tasks := self._arrivals.get()) is None:
                return None
            arrived |= tasks
        return arrived

    def close(self) -> None:
        self.wakeup.close()
        self._rope.close()
