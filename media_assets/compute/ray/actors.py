"""What runs in Ray's processes. Their arguments and answers are bytes, which Ray's head has no need to unpickle."""

import math
import pickle
import warnings
from contextlib import ExitStack
from typing import Any

import cloudpickle
import ray

from media_assets.compute.pool import WorkerKilledError
from media_assets.compute.rate_limit import rate_limited
from media_assets.compute.ray.code import release
from media_assets.compute.ray.rate_limit import Clock, relayed
from media_assets.compute.ray.setup import ActorSetup
from media_assets.errors import MediaAssetsError


class MediaAssetsWorker:
    """Runs chunks on a local pool, so that a task's crash or hang is seen and blamed as it is on one machine."""

    def __init__(self) -> None:
        self._closing = ExitStack()

    def start(self, expected_release: str, setup: bytes, clock: Any) -> bytes:
        """False, pickled, if this node has another release, which could not even read the setup."""
        if release() != expected_release:
            return pickle.dumps(False)
        told: ActorSetup = pickle.loads(setup)
        self._work = work = told.adopt()
        limiter = self._closing.enter_context(
            relayed(lambda *asked: ray.get(clock.take.remote(*asked))) if clock else rate_limited(None)
        )
        self._pool = self._closing.enter_context(
            work.open(work.workers_per_actor, limiter, math.ceil(work.demand.cpus))
        )
        return pickle.dumps(True)

    def run(self, tasks: bytes) -> bytes:
        """The outcomes by position, their seconds, the reports, and any error that ends the build."""
        outcomes: dict[int, Any] = {}
        was_busy_s, chunk, fatal = self._pool.busy_s, pickle.loads(tasks), None
        try:
            for finished in self._pool.run(chunk, self._work.slice_s):
                outcomes.update(zip(*finished, strict=True))
        except WorkerKilledError as error:
            return pickle.dumps(str(error))
        except MediaAssetsError as error:
            if not 0 < len(outcomes) < len(chunk):
                return pickle.dumps(error)
            fatal = error
        return bytes(cloudpickle.dumps((outcomes, self._pool.busy_s - was_busy_s, self._pool.take_reports(), fatal)))

    def stop(self) -> None:
        self._closing.close()


class MediaAssetsClock(Clock):
    def __init__(self, interval_s: float) -> None:
        with warnings.catch_warnings(action="ignore"):  # Ray warns of its own call to a deprecated property
            super().__init__(interval_s, ray.get_runtime_context().was_current_actor_reconstructed)
