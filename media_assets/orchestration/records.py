"""Keeping Dagster's record of each set, and so its stale marks, in step with the store."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import dagster as dg

from media_assets.orchestration import display, naming
from media_assets.pipeline.graph import Graph
from media_assets.pipeline.planner import Plan, is_source, what_waits
from media_assets.store.head import Head
from media_assets.transforms.node import Node, Pending

DATA_VERSION, _CODE_VERSION, _INPUT_VERSION = (
    "dagster/data_version",
    "dagster/code_version",
    "dagster/input_data_version",
)
_NEVER_SEEN = "INITIAL"
_REPORTED_AT_ONCE = 8


def data_version(head: Head, name: str) -> str | None:
    """None for what does not exist. A node with no outputs has the version of its progress."""
    if manifest := head.manifest(name):
        return manifest.id
    return head.pointers.progress.get(name)


def own_tags(node: Node, name: str, head: Head, pending: Pending) -> dict[str, str]:
    """A set that still has work waiting must not lose its stale mark, so it is not given today's code version."""
    code = "work waiting" if pending.reason else node.version
    return {DATA_VERSION: data_version(head, name) or "unbuilt", _CODE_VERSION: code}


class Records:
    """The newest event of each of a pipeline's sets in one Dagster instance."""

    def __init__(self, instance: dg.DagsterInstance, graph: Graph) -> None:
        self._instance, self._graph = instance, graph
        self._latest: dict[str, Any] = {}

    def latest(self, name: str) -> dg.AssetMaterialization | None:
        if name not in self._latest:
            event = self._instance.get_latest_materialization_event(naming.asset_key(name))
            self._latest[name] = event and event.asset_materialization
        found: dg.AssetMaterialization | None = self._latest[name]
        return found

    def materialization(
        self, name: str, tags: Mapping[str, str], metadata: display.Metadata
    ) -> dg.AssetMaterialization:
        """For a set that is no step's output: Dagster then leaves it to us to say what it was made from."""
        tags = {**tags, **self._input_tags(self._graph.producers[name])}
        self._latest[name] = event = dg.AssetMaterialization(naming.asset_key(name), metadata=metadata, tags=tags)
        return event

    def missed(self, plan: Plan, head: Head) -> list[Any]:
        """Events for what happened behind Dagster's back: uploads, `accept`, and builds on no instance or another."""
        return [event for events in islice(self._missed(plan, head), _REPORTED_AT_ONCE) for event in events]

    def _missed(self, plan: Plan, head: Head) -> Iterator[list[Any]]:
        # Only while a reader is behind: one that is up to date would be marked stale, and never be run to clear it.
        for name in sorted({name for step in plan if step.pending.reason for name in step.node.upstream}):
            version = data_version(head, name)
            if version and self._is_external(name) and version != self._version_seen(name):
                self._latest[name] = event = dg.AssetObservation(naming.asset_key(name), tags={DATA_VERSION: version})
                yield [event]
        for step in plan:
            if not step.runs and step.node.rebuild != "protected":
                yield from self._unrecorded(step.node, head)

    def _unrecorded(self, node: Node, head: Head) -> Iterator[list[Any]]:
        for name in node.assets:
            seen = (latest.tags if (latest := self.latest(name)) else None) or {}
            fresh = own_tags(node, name, head, Pending()) | self._input_tags(node)
            if data_version(head, name) is None or fresh.items() <= seen.items():
                continue
            pending = Pending() if is_source(node) else what_waits(node, head)
            if pending.reason and seen.get(DATA_VERSION) == fresh[DATA_VERSION]:
                continue
            metadata = display.of_state(head, name, pending, display.contents(head, name, None, latest))
            event = self.materialization(name, own_tags(node, name, head, pending), metadata)
            checked = node.lists_failures and name == node.assets[0]
            yield [event, dg.AssetCheckEvaluation(**display.failures_check(head, name))] if checked else [event]

    def _input_tags(self, node: Node) -> dict[str, str]:
        return {f"{_INPUT_VERSION}/{name}": self._version_seen(name) for name in node.upstream}

    def _is_external(self, name: str) -> bool:
        return name not in self._graph.producers or self._graph.producers[name].rebuild == "protected"

    def _version_seen(self, name: str) -> str:
        if name not in self._latest and self._is_external(name):
            key = naming.asset_key(name)
            records = [
                *self._instance.fetch_materializations(key, limit=1).records,
                *self._instance.fetch_observations(key, limit=1).records,
            ]
            newest = max(records, key=lambda record: record.storage_id, default=None)
            self._latest[name] = newest and (newest.asset_materialization or newest.asset_observation)
        latest = self.latest(name)
        return ((latest and latest.tags) or {}).get(DATA_VERSION, _NEVER_SEEN)
