"""Where work runs: on this machine's cores, or on the Ray cluster that the environment names."""

import importlib.util
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from media_assets.compute.dispatch import Dispatcher
from media_assets.compute.rate_limit import rate_limited
from media_assets.compute.work import ADDRESS_VARIABLE, Pool, Work
from media_assets.errors import MissingExtraError

_stays_local = ContextVar("stays_local", default=False)


def cluster_address() -> str | None:
    return None if _stays_local.get() else os.environ.get(ADDRESS_VARIABLE, "").strip() or None


@contextmanager
def locally() -> Iterator[None]:
    """Within it, no work goes to a cluster."""
    token = _stays_local.set(True)
    try:
        yield
    finally:
        _stays_local.reset(token)


@contextmanager
def open_pool(work: Work, address: str | None) -> Iterator[Pool]:
    pool: Pool
    if address:
        with cluster_pool(work, address) as pool:
            yield pool
    else:
        with rate_limited(work.interval_s) as limiter, work.open(work.demand.workers, limiter) as pool:
            yield pool


def cluster_pool(work: Work, address: str) -> Dispatcher[Any]:
    """It imports Ray and connects only once there is a task."""
    if importlib.util.find_spec("ray") is None:
        raise MissingExtraError.needed_for(f"{work.owner}: {ADDRESS_VARIABLE} is set, and a cluster", "ray")
    from media_assets.compute.ray.pool import ClusterPool

    return ClusterPool(work, address)
