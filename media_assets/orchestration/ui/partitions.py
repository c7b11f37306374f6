"""Telling Dagster about increments: each is a partition of a companion asset, and a row in a table on the set."""

from collections.abc import Iterable, Mapping
from typing import Any

import dagster as dg
import polars as pl

from media_assets.limits import PARTITIONS
from media_assets.nodes.node import Node, Outcome
from media_assets.nodes.partition_keys import PartitionKey
from media_assets.orchestration import naming
from media_assets.orchestration.ui import display
from media_assets.store.head import Head

_KEYS_AT_ONCE = 200
_DONE_SHOWN = 20


def add_keys(instance: dg.DagsterInstance, node: Node, keys: Iterable[str]) -> None:
    """Make increments launchable. Past the limit the oldest keys make room: the store keeps the history."""
    name, keys = str(naming.increments_partitions(node).name), list(keys)
    known = dict.fromkeys(instance.get_dynamic_partitions(name) if keys else ())
    new = [key for key in keys if key not in known]
    for start in range(0, len(new), _KEYS_AT_ONCE):
        instance.add_dynamic_partitions(name, new[start : start + _KEYS_AT_ONCE])
    if (excess := len(known) + len(new) - PARTITIONS.value) > 0:
        wanted = set(keys)
        for key in [key for key in known if key not in wanted][:excess]:
            instance.delete_dynamic_partition(name, key)


def board(
    node: Node, head: Head, waiting: Mapping[str, int], sizes: Mapping[str, object], has_failed: bool
) -> display.Metadata:
    """Dagster's own marks cannot tell a failed increment from a waiting one. `sizes` has those of some done ones."""
    rows = [(key, "done", sizes.get(key)) for key in _done(node, head, next(iter(waiting), None))]
    rows += [
        (key, "failed" if has_failed and not n else "waiting", size) for n, (key, size) in enumerate(waiting.items())
    ]
    table = pl.DataFrame(
        [(*row[:2], None if row[2] is None else str(row[2])) for row in rows],
        ["increment", "status", "items"],
        orient="row",
    )
    return {"increments": display.table(table)} if rows else {}


def sizes_on(event: dg.AssetMaterialization | None) -> dict[str, object]:
    table: Any = event and event.metadata.get("increments")
    return {str(row.data["increment"]): row.data["items"] for row in table.records} if table else {}


def _done(node: Node, head: Head, first_waiting: str | None) -> list[str]:
    """The last ones since the newest snapshot began. One that is due has none."""
    if first_waiting:
        following = PartitionKey.parse(first_waiting)
    elif node.batched and (progress := head.progress(node.assets[0])) and progress.series:
        following = PartitionKey(head.branch, head.pointers.incarnation, progress.series, progress.increments + 1)
    else:
        return []
    return [str(following.later(-back)) for back in range(min(following.number - 1, _DONE_SHOWN), 0, -1)]


def materialization(node: Node, outcome: Outcome) -> dg.AssetMaterialization:
    counts = {name: getattr(outcome, name) for name in ("items", "processed", "reused", "failed")}
    return dg.AssetMaterialization(naming.increments_key(node), partition=outcome.partition, metadata=counts)
