"""Waiting for a cluster to start a first worker: never silently, and not for ever if it cannot."""

import logging
import math
import os
import time
from contextlib import suppress

from media_assets.compute.work import Demand
from media_assets.errors import BuildError, InvalidInputError

_WAIT_VARIABLE = "MEDIA_ASSETS_RAY_WAIT"
_DEFAULT_WAIT_S, _REMIND_S = 600, 60

_log = logging.getLogger("media_assets")


class CapacityWait:
    def __init__(self, owner: str, demand: Demand) -> None:
        self._owner, self._request = owner, f"cpus={demand.cpus:g} and gpus={demand.gpus:g}"
        self._patience_s = _patience_s()
        self.rest()

    def rest(self) -> None:
        """A worker is there, or none is needed."""
        self._no_room_since: float | None = None
        self._spoke_at = time.monotonic()

    def keep(self, has_room: bool) -> None:
        """Tasks wait and no worker is there. Without room, only an autoscaler can help."""
        now = time.monotonic()
        if has_room:
            self._no_room_since = None
        elif self._no_room_since is None:
            self._no_room_since, self._spoke_at = now, -math.inf
        elif now - self._no_room_since > self._patience_s:
            raise BuildError(
                f"{self._owner}: no node of the Ray cluster has {self._request} for one worker, and none came in "
                f"{self._patience_s:g} s. Ask for less, add such a node, or raise {_WAIT_VARIABLE}."
            )
        if now - self._spoke_at > _REMIND_S:
            self._spoke_at = now
            why = "other work holds them" if has_room else f"no node has them. Giving it {self._patience_s:g} s"
            _log.warning("%s waits for a worker with %s: %s.", self._owner, self._request, why)


def _patience_s() -> float:
    setting = os.environ.get(_WAIT_VARIABLE) or str(_DEFAULT_WAIT_S)
    with suppress(ValueError):
        if float(setting) >= 0:
            return float(setting)
    raise InvalidInputError(f"{_WAIT_VARIABLE} is {setting!r}. Set it to a number of seconds.")
