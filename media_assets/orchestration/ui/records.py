"""Keeping Dagster's record of each set, and so its stale marks, in step with the store."""

import time
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import dagster as dg

from media_assets.nodes.node import Node, Pending
from media_assets.orchestration import naming
from media_assets.orchestration.ui import display
from media_assets.pipeline.graph import Graph
from media_assets.pipeline.planner import Plan, is_source, what_waits
from media_assets.store.head import Head

DATA_VERSION, _CODE_VERSION = "dagster/data_version", "dagster/code_version"
_INPUT_VERSION, _INPUT_EVENT = "dagster/input_data_version", "dagster/input_event_pointer"
_NEVER_SEEN = "INITIAL"
_SECONDS_A_TICK = 10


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
    """The newest event of what some nodes read and write, as one Dagster instance has it at the first look."""

    def __init__(self, instance: dg.DagsterInstance, graph: Graph, nodes: Iterable[Node]) -> None:
        self._instance, self._graph = instance, graph
        self._names = {naming.asset_key(name): name for node in nodes for name in (*node.assets, *node.upstream)}

    @cached_property
    def _latest(self) -> dict[str, dg.AssetMaterialization | None]:
        """In one query, which costs little more than a query for one set does."""
        entries = [record.asset_entry for record in self._instance.get_asset_records(list(self._names))]
        events = {self._names[entry.asset_key]: entry.last_materialization for entry in entries}
        return {name: event.asset_materialization for name, event in events.items() if event}

    def latest(self, name: str) -> dg.AssetMaterialization | None:
        return self._latest.get(name)

    def materialization(
        self, name: str, tags: Mapping[str, str], metadata: display.Metadata
    ) -> dg.AssetMaterialization:
        """For a set that is no step's output: Dagster then leaves it to us to say what it was made from."""
        if node := self._builder(name):
            tags = {**tags, **self._input_tags(node), **{f"{_INPUT_EVENT}/{each}": "NULL" for each in node.upstream}}
        self._latest[name] = event = dg.AssetMaterialization(naming.asset_key(name), metadata=metadata, tags=tags)
        return event

    def missed(self, plan: Plan, head: Head) -> list[Any]:
        """Events for what happened behind Dagster's back: uploads, `accept`, and builds on no instance or another."""
        found, deadline = [], time.monotonic() + _SECONDS_A_TICK
        for events in self._missed(plan, head):
            found += events
            if time.monotonic() > deadline:  # contact sheets take time, and the next tick goes on from here
                break
        return found

    def _missed(self, plan: Plan, head: Head) -> Iterator[list[Any]]:
        # Only while a reader is behind: one that is up to date would be marked stale, and never be run to clear it.
        for name in sorted({name for step in plan if step.pending.reason for name in step.node.upstream}):
            version, seen = data_version(head, name), self._tags(name)
            # With a code version, it is some other asset of this instance, which keeps its own record.
            if version and not self._builder(name) and version != seen.get(DATA_VERSION) and _CODE_VERSION not in seen:
                yield [self.materialization(name, {DATA_VERSION: version}, self._metadata(head, name, Pending()))]
        for step in plan:
            if not step.runs and step.node.rebuild != "protected":
                yield from self._unrecorded(step.node, head)

    def _unrecorded(self, node: Node, head: Head) -> Iterator[list[Any]]:
        for name in node.assets:
            seen = self._tags(name)
            fresh = own_tags(node, name, head, Pending()) | self._input_tags(node)
            if data_version(head, name) is None or fresh.items() <= seen.items():
                continue
            pending = Pending() if is_source(node) else what_waits(node, head)
            if pending.reason and seen.get(DATA_VERSION) == fresh[DATA_VERSION]:
                continue
            event = self.materialization(name, own_tags(node, name, head, pending), self._metadata(head, name, pending))
            checked = node.lists_failures and name == node.assets[0]
            yield [event, display.failures_check(head, name)] if checked else [event]

    def _metadata(self, head: Head, name: str, pending: Pending) -> display.Metadata:
        return display.of_state(head, name, pending, display.contents(head, name, None, self.latest(name)))

    def _input_tags(self, node: Node) -> dict[str, str]:
        return {f"{_INPUT_VERSION}/{name}": self._tags(name).get(DATA_VERSION, _NEVER_SEEN) for name in node.upstream}

    def _tags(self, name: str) -> Mapping[str, str]:
        return (latest.tags if (latest := self.latest(name)) else None) or {}

    def _builder(self, name: str) -> Node | None:
        node = self._graph.producers.get(name)
        return None if node is None or node.rebuild == "protected" else node
