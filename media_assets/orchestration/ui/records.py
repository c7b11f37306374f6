"""Keeping Dagster's record of each set, and so its page and its stale mark, in step with the store.

A set's page shows its newest materialization and no observation, so news of a set that exists is a materialization.
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

import dagster as dg

from media_assets.errors import MediaAssetsError
from media_assets.nodes.node import Node, Pending
from media_assets.orchestration import naming, unofficial
from media_assets.orchestration.plain import PlainAsset
from media_assets.orchestration.ui import display, partitions
from media_assets.pipeline.graph import Graph
from media_assets.pipeline.planner import Plan, what_waits
from media_assets.store.documents import Changes
from media_assets.store.head import Head

DATA_VERSION, _CODE_VERSION = "dagster/data_version", "dagster/code_version"
_INPUT_VERSION, _INPUT_EVENT = "dagster/input_data_version", "dagster/input_event_pointer"
_NEVER_SEEN = "INITIAL"
_SECONDS_A_TICK, _COMMITS_SUMMED = 10, 100
_STATUS = ("status", "error", "reason", "note", "backlog")

AssetEvent = dg.AssetMaterialization | dg.AssetObservation


def data_version(head: Head, name: str) -> str | None:
    """None for what does not exist. A node with no outputs has the version of its progress."""
    if manifest := head.manifest(name):
        return manifest.id
    return head.pointers.progress.get(name)


def own_tags(node: Node, name: str, head: Head, pending: Pending) -> dict[str, str]:
    """A set with work waiting keeps a stale mark, which blames the code or the inputs that it has not read."""
    tags = {DATA_VERSION: data_version(head, name) or "unbuilt", _CODE_VERSION: node.version}
    if pending.reason and (progress := head.progress(name)):
        is_rebuilding = progress.staged and progress.staged.version != progress.version
        if pending.drift or is_rebuilding or (pending.snapshot_reason or "").endswith("semantic_version changed"):
            tags[_CODE_VERSION] = "earlier"
        for each, at in progress.positions.items():
            now = head.manifest(each) if each in node.upstream else None
            if now and (at.generation, at.stop) != (now.generation, now.ledger.stop):
                tags[f"{_INPUT_VERSION}/{each}"] = "earlier"
    return tags


class Records:
    """The newest event of what some nodes read and write, as one Dagster instance has it at the first look."""

    def __init__(self, instance: dg.DagsterInstance, graph: Graph, nodes: Iterable[Node]) -> None:
        self._instance, self._graph = instance, graph
        self._names = {naming.asset_key(name): name for node in nodes for name in (*node.assets, *node.upstream)}

    @cached_property
    def _latest(self) -> dict[str, dg.AssetMaterialization]:
        found = unofficial.latest_materializations(self._instance, self._names)
        return {self._names[key]: event for key, event in found.items()}

    def latest(self, name: str) -> dg.AssetMaterialization | None:
        return self._latest.get(name)

    def state(
        self, node: Node, name: str, head: Head, pending: Pending, sizes: Mapping[str, int], error: str | None = None
    ) -> display.Metadata:
        """What a set's page says of the present. `sizes` are those of increments that it does not know yet."""
        known = {**partitions.sizes_on(self.latest(name)), **sizes} if node.batched else {}
        board = partitions.board(node, head, pending.increments, known, bool(error))
        return display.status(pending, error) | board | display.lineage(head, node, name)

    def materialization(
        self, name: str, tags: Mapping[str, str], metadata: display.Metadata
    ) -> dg.AssetMaterialization:
        """For a set that is no step's output: Dagster then leaves it to us to say what it was made from."""
        if node := self._builder(name):
            tags = {**self._input_tags(node), **{f"{_INPUT_EVENT}/{each}": "NULL" for each in node.upstream}, **tags}
        self._latest[name] = event = dg.AssetMaterialization(naming.asset_key(name), metadata=metadata, tags=tags)
        return event

    def news(
        self, node: Node, head: Head, pending: Pending, sizes: Mapping[str, int] = {}, error: str | None = None
    ) -> Iterator[AssetEvent | dg.AssetCheckEvaluation]:
        """An event for each of the node's sets whose page no longer shows how it stands."""
        for name in node.assets if self._builder(node.assets[0]) else ():
            seen, shown = self._tags(name), self._status(name)
            tags, status = self._input_tags(node) | own_tags(node, name, head, pending), display.status(pending, error)
            is_same = seen.get(DATA_VERSION) == tags[DATA_VERSION]
            if not error and (
                (is_same and status == shown and (pending.reason or tags.items() <= seen.items()))
                or ("error" in shown and pending.reason and not pending.held)  # any event would end Dagster's own mark
            ):
                continue
            state = self.state(node, name, head, pending, sizes, error)
            # An automation condition would take a materialization for the build that it is about to ask for.
            is_awaited = is_same and pending.reason and not error and "automation_condition" in node.asset_options
            if is_awaited or (data_version(head, name) is None if not node.outputs else not head.manifest(name)):
                if (error or pending.increments) and status != self._observed(name):
                    yield dg.AssetObservation(naming.asset_key(name), metadata=state)
            else:
                counts = {} if error else _changes_since(head, name, seen.get(DATA_VERSION))
                yield self.materialization(name, tags, self._metadata(head, name, state | counts))
                if node.lists_failures and name == node.assets[0]:  # the page shows no check from before that
                    yield display.failures_check(head, name)

    def missed(self, plan: Plan, head: Head, seen: Mapping[Node, Pending]) -> list[Any]:
        """Events for what happened behind Dagster's back. `seen` is what waits for the nodes that were looked at."""
        found, deadline = [], time.monotonic() + _SECONDS_A_TICK
        for events in self._missed(plan, head, seen):
            found += events
            if time.monotonic() > deadline:  # contact sheets take time, and the next tick goes on from here
                break
        return found

    def _missed(self, plan: Plan, head: Head, seen: Mapping[Node, Pending]) -> Iterator[list[Any]]:
        # Only while a reader is behind: one that is up to date would be marked stale, and never be run to clear it.
        for name in sorted({name for step in plan if step.pending.reason for name in step.node.upstream}):
            version, tags = data_version(head, name), self._tags(name)
            # With a code version, it is some other asset of this instance, which keeps its own record.
            if version and not self._builder(name) and version != tags.get(DATA_VERSION) and _CODE_VERSION not in tags:
                yield [self.materialization(name, {DATA_VERSION: version}, self._metadata(head, name, {}))]
        for step in plan:
            node, name = step.node, step.name
            # A run is about to tell of the rest.
            if not self._builder(name) or (step.runs and len(step.pending.increments) < 2):
                continue
            if node in seen or not node.looks_outside:
                yield list(self.news(node, head, seen.get(node) or what_waits(node, head)))

    def _metadata(self, head: Head, name: str, state: display.Metadata) -> display.Metadata:
        return display.of_state(head, name, state | display.contents(head, name, None, self.latest(name)))

    def _input_tags(self, node: Node) -> dict[str, str]:
        return {f"{_INPUT_VERSION}/{name}": self._tags(name).get(DATA_VERSION, _NEVER_SEEN) for name in node.upstream}

    def _tags(self, name: str) -> Mapping[str, str]:
        return (latest.tags if (latest := self.latest(name)) else None) or {}

    def _status(self, name: str) -> display.Metadata:
        return _status_in(self.latest(name))

    def _observed(self, name: str) -> display.Metadata:
        found = self._instance.fetch_observations(naming.asset_key(name), limit=1).records
        return _status_in(found[0].asset_observation if found else None)

    def _builder(self, name: str) -> Node | None:
        node = self._graph.producers.get(name)
        return None if node is None or node.rebuild == "protected" or isinstance(node, PlainAsset) else node


def _changes_since(head: Head, name: str, version: str | None) -> display.Metadata:
    """What the commits after that version did together. Nothing if it is not a recent one."""
    newest, changes = head.manifest(name), Changes()
    if newest is None or version in (None, newest.id):
        return {}
    with suppress(MediaAssetsError):  # a version may be collected meanwhile
        for manifest in islice(head.ancestry(newest), _COMMITS_SUMMED):
            if manifest.id == version:
                return {"added": changes.added, "changed": changes.changed, "removed": changes.removed}
            changes += manifest.changes
    return {}


def _status_in(event: AssetEvent | None) -> display.Metadata:
    return {key: event.metadata[key].value for key in _STATUS if key in event.metadata} if event else {}
