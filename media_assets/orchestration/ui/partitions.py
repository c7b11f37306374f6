"""Telling Dagster about increments: each is a partition of a companion asset, and a row in a table on the set."""

from collections.abc import Iterable, Mapping, Sequence

import dagster as dg
import polars as pl

from media_assets.limits import PARTITIONS
from media_assets.nodes.node import Node, Outcome
from media_assets.orchestration import naming
from media_assets.orchestration.ui import display

_KEYS_AT_ONCE = 200
_DONE_SHOWN = 20


def add_keys(instance: dg.DagsterInstance, node: Node, keys: Iterable[str]) -> bool:
    """Whether any of them was new. Past the limit the oldest keys make room: the store keeps the history."""
    name, keys = str(naming.increments_partitions(node).name), list(keys)
    known = dict.fromkeys(instance.get_dynamic_partitions(name) if keys else ())
    new = [key for key in keys if key not in known]
    for start in range(0, len(new), _KEYS_AT_ONCE):
        instance.add_dynamic_partitions(name, new[start : start + _KEYS_AT_ONCE])
    if (excess := len(known) + len(new) - PARTITIONS.value) > 0:
        wanted = set(keys)
        for key in [key for key in known if key not in wanted][:excess]:
            instance.delete_dynamic_partition(name, key)
    return bool(new)


def announce(instance: dg.DagsterInstance, node: Node, waiting: Mapping[str, int]) -> list[dg.AssetObservation]:
    """Make the waiting increments launchable, and show them if that is news."""
    return [observation(node, board((), waiting))] if add_keys(instance, node, waiting) else []


def board(outcomes: Sequence[Outcome], waiting: Mapping[str, int], error: str | None = None) -> display.Metadata:
    """Dagster's own marks cannot tell a failed increment from a waiting one, and show no counts.

    `error` is that of the first waiting increment.
    """
    rows = [(each.partition, "done", each.items) for each in outcomes[-_DONE_SHOWN:] if each.partition]
    rows += [(key, "failed" if error and not n else "waiting", items) for n, (key, items) in enumerate(waiting.items())]
    table = pl.DataFrame(rows, schema=["increment", "status", "items"], orient="row")
    return ({"increments": display.table(table)} if rows else {}) | ({"error": error} if error else {})


def observation(node: Node, metadata: display.Metadata) -> dg.AssetObservation:
    return dg.AssetObservation(naming.asset_key(node.assets[0]), metadata=metadata)


def materialization(node: Node, outcome: Outcome) -> dg.AssetMaterialization:
    counts = {name: getattr(outcome, name) for name in ("items", "processed", "reused", "failed")}
    return dg.AssetMaterialization(naming.increments_key(node), partition=outcome.partition, metadata=counts)
