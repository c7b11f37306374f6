"""Telling Dagster about increments: each is a partition of a companion asset."""

from collections.abc import Iterator, Mapping

import dagster as dg

from media_assets.orchestration import naming
from media_assets.transforms.node import Node, Outcome

_KEYS_AT_ONCE = 200
# An event costs milliseconds, so only the next few waiting increments get one.
_OBSERVED = 50


def add_keys(instance: dg.DagsterInstance, node: Node, keys: list[str]) -> list[str]:
    """Returns those that are new."""
    name = str(naming.increments_partitions(node).name)
    known = set(instance.get_dynamic_partitions(name)) if keys else set()
    new = [key for key in keys if key not in known]
    for start in range(0, len(new), _KEYS_AT_ONCE):
        instance.add_dynamic_partitions(name, new[start : start + _KEYS_AT_ONCE])
    return new


def announce(instance: dg.DagsterInstance, node: Node, waiting: Mapping[str, int]) -> Iterator[dg.AssetObservation]:
    for key in add_keys(instance, node, list(waiting))[:_OBSERVED]:
        yield observation(node, key, "waiting", waiting[key])


def observation(node: Node, key: str, status: str, items: int, **more: str) -> dg.AssetObservation:
    metadata: dict[str, str | int] = {"status": status, "items": items, **more}
    return dg.AssetObservation(naming.increments_key(node), partition=key, metadata=metadata)


def materialization(node: Node, outcome: Outcome) -> dg.AssetMaterialization:
    counts = {
        "items": outcome.items,
        "processed": outcome.processed,
        "reused": outcome.reused,
        "failed": outcome.failed,
    }
    metadata: dict[str, str | int] = {"status": "done", **counts}
    return dg.AssetMaterialization(naming.increments_key(node), partition=outcome.partition, metadata=metadata)
