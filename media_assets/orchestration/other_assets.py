"""How Dagster assets that are not sets stand. Only a Dagster instance knows that."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import NamedTuple

import dagster as dg

_VERSION, _IS_DECLARED = "dagster/data_version", "dagster/data_version_is_user_provided"
_asked: ContextVar[dg.DagsterInstance | None] = ContextVar("asked", default=None)


class Change(NamedTuple):
    version: str
    at: float


@contextmanager
def asking(instance: dg.DagsterInstance | None) -> Iterator[None]:
    """Within it, this instance is asked in place of the one in `$DAGSTER_HOME`."""
    before = _asked.get()
    _asked.set(instance)
    try:
        yield
    finally:
        _asked.set(before)  # a resource may be torn down in another context, where a token is refused


@lru_cache(maxsize=32)
def instance_at(home: str | None, thread: int) -> dg.DagsterInstance:
    """One for each thread, because an instance in memory locks out a second writer."""
    return dg.DagsterInstance.get() if home else dg.DagsterInstance.ephemeral()


def last_change(key: dg.AssetKey) -> Change | None:
    """By its newest materialization or observation. None if there is no record of either."""
    home = os.environ.get("DAGSTER_HOME")
    if not (instance := _asked.get() or (instance_at(home, threading.get_ident()) if home else None)):
        return None
    records = [*instance.fetch_materializations(key, 1).records, *instance.fetch_observations(key, 1).records]
    if not (newest := max(records, key=lambda record: record.timestamp, default=None)):
        return None
    event = newest.asset_observation or newest.asset_materialization
    tags = (event.tags if event and not event.partition else None) or {}
    # A version that Dagster derives stands for the code and the inputs, and stays when the world outside changes.
    is_declared = newest.asset_observation or tags.get(_IS_DECLARED)
    return Change((is_declared and tags.get(_VERSION)) or str(newest.timestamp), newest.timestamp)
