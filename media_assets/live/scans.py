"""When a source is scanned. A folder is scanned in a thread, so that its events need not wait."""

import math
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

from media_assets.nodes.node import Node
from media_assets.sources.folder.source import FolderSource
from media_assets.store.store import Store

QUIET_S = 2
_LONGEST_PUT_OFF_S = 600
_IDLE_SHARE, _BUSY_SHARE, _LONGEST_REST_S = 0.003, 0.25, 3600


class Scans:
    def __init__(self, source: Node, store: Store) -> None:
        self._source, self._store = source, store
        self._running: Future[Node] | None = None
        self._due = self._quiet_at = self._cost_s = 0.0
        self._put_off_until = math.inf

    @property
    def is_running(self) -> bool:
        return self._running is not None

    def soon(self) -> None:
        self._due = min(self._due, time.monotonic() + QUIET_S + self._cost_s / _BUSY_SHARE)

    def after_a_pause(self) -> None:
        """For deletions. But those that never pause do not put the scan off for ever."""
        self._put_off_until = min(self._put_off_until, time.monotonic() + _LONGEST_PUT_OFF_S)
        self._due = self._quiet_at = min(time.monotonic() + QUIET_S, self._put_off_until)

    def poll(self, *, has_events: bool) -> Node | None:
        """Starts a scan if one is due. Once that has ended, returns the node that builds from it."""
        now = time.monotonic()
        if self._running is None and now >= self._due:
            self._running, self._due = Future(), math.inf
            threading.Thread(target=self._scan, args=[self._running], daemon=True).start()
        if self._running is None or not self._running.done():
            return None
        scanned, self._running = self._running.result(), None
        if now < self._quiet_at:  # it has seen only some of the deletions, and the guard judges them together
            return None
        rest_s = min(self._cost_s / _IDLE_SHARE, _LONGEST_REST_S) if has_events else 0
        self._due = min(self._due, now + max(self._source.scan_every or 0, rest_s, QUIET_S))
        self._put_off_until = math.inf
        return scanned

    def _scan(self, result: Future[Node]) -> None:
        began, scanned = (time.monotonic(), time.process_time()), self._source
        with suppress(Exception):  # the build meets it again, and reports it
            if isinstance(scanned, FolderSource):
                scanned = scanned.as_seen(self._store.head())
        self._cost_s = min(time.monotonic() - began[0], time.process_time() - began[1])
        result.set_result(scanned)
