"""The step's connection to Ray. It lasts as long as the process, since making one takes seconds."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ray
import tenacity

from media_assets.compute.ray.actors import MediaAssetsClock, MediaAssetsWorker
from media_assets.compute.work import ADDRESS_VARIABLE, Demand
from media_assets.errors import BuildError, MediaAssetsError

# A large answer stays on its node until it is fetched, and can be lost with it.
_LOSSES = (ray.exceptions.RayActorError, ray.exceptions.NodeDiedError, ray.exceptions.ObjectLostError)

_lock = threading.Lock()
_connected_to: str | None = None


class Cluster:
    """Ray's calls, with our errors. If the program has called `ray.init` itself, that connection is used."""

    def __init__(self, address: str, owner: str) -> None:
        global _connected_to
        self._address, self._owner = address, owner
        with _lock, self._failing():
            if _connected_to and not (_connected_to == address and _is_alive()):
                _connected_to = None
                ray.shutdown()
            if not ray.is_initialized():
                _connect(address)
                _connected_to = address
            self._worker_class = ray.remote(MediaAssetsWorker)

    def room_for(self, demand: Demand) -> int:
        """How many actors the nodes could hold if they ran nothing else."""
        with self.reaching():
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        needs = {name: amount for name, amount in (("CPU", demand.cpus), ("GPU", demand.gpus)) if amount}
        return sum(int(min(node.get(name, 0) / amount for name, amount in needs.items()) + 1e-6) for node in nodes)

    def share(self, data: bytes) -> Any:
        with self.reaching():
            return ray.put(data)

    def start_worker(self, demand: Demand) -> Any:
        with self.reaching():
            return self._worker_class.options(num_cpus=demand.cpus, num_gpus=demand.gpus).remote()

    def start_clock(self, interval_s: float) -> Any:
        with self.reaching():
            undying = {"num_cpus": 0, "max_restarts": -1, "max_task_retries": -1}
            return ray.remote(MediaAssetsClock).options(**undying).remote(interval_s)

    def kill(self, actor: Any) -> None:
        with suppress(BuildError), self.reaching():  # Ray ends the actors of a connection that is gone
            ray.kill(actor)

    def verdict_on(self, error: BaseException) -> tuple[str, bool]:
        """How an actor was lost, and whether for want of memory. It raises if the error is no such loss."""
        if isinstance(error, ray.exceptions.OutOfMemoryError):
            return "was killed by Ray for want of memory", True
        is_broken = getattr(error, "actor_init_failed", False) or isinstance(error, ray.exceptions.RayTaskError)
        if isinstance(error, _LOSSES) and not is_broken:
            return "was lost, or its node was", False
        raise self._failed(error) from error

    @contextmanager
    def reaching(self) -> Iterator[None]:
        with self._failing():
            if not ray.is_initialized():  # or the next call would start a cluster on this machine
                raise ConnectionError("the connection was lost")
            yield

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except MediaAssetsError:
            raise
        except Exception as error:
            raise self._failed(error) from error

    def _failed(self, error: BaseException) -> BuildError:
        return BuildError(
            f"{self._owner}: the Ray cluster at {self._address} cannot be used. No item is held at fault. Check that "
            "it is up, and that every node has this Python, this Ray and this media_assets. To build on this machine, "
            f"unset {ADDRESS_VARIABLE}.\n{type(error).__name__}: {error}"
        )


def _is_alive() -> bool:
    with suppress(Exception):
        return bool(ray.is_initialized() and ray.nodes())
    return False


# The head starts a process for each client, and gives up on one that is slow to start.
@tenacity.retry(
    retry=tenacity.retry_if_exception_type(ConnectionAbortedError),
    before_sleep=lambda _: ray.shutdown(),
    stop=tenacity.stop_after_attempt(3),
    reraise=True,
)
def _connect(address: str) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    handler = signal.getsignal(signal.SIGTERM)  # Ray replaces it, and a run is cancelled through it
    try:
        ray.init(address, logging_level=logging.ERROR)
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
