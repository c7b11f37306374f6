"""Building a pipeline again and again in one process, with no Dagster run and with workers that stay."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeGuard

from media_assets.compute.warm import WarmPools
from media_assets.errors import MediaAssetsError
from media_assets.exports.export import BaseExport
from media_assets.nodes.node import FIRST_BUILD, Node, Pending, Request
from media_assets.nodes.runner import run
from media_assets.nodes.watched import BRANCH, Watched
from media_assets.pipeline.goal import Goal
from media_assets.pipeline.planner import is_source, reason_to_skip, request_for, what_waits
from media_assets.pipeline.project import Project
from media_assets.pipeline.summary import Summary
from media_assets.sources.folder.local import LocalFolder
from media_assets.sources.folder.source import FolderSource
from media_assets.sources.source import Source, scanning_once
from media_assets.store.head import Head
from media_assets.store.store import Store
from media_assets.store.transaction import Write
from media_assets.transforms.engine import Engine

_FIRST_WAIT_S, _LONGEST_WAIT_S = 30, 3600
_SMALL_ITEMS = 5000


class Listener(NamedTuple):
    progress: Callable[[str, int, int], None]
    built: Callable[[Summary], None]
    trouble: Callable[[str], None]


class _Attempt(NamedTuple):
    """Work that a build left waiting."""

    token: str
    wait_s: float
    due: float


def is_local_folder(node: Node) -> TypeGuard[FolderSource]:
    return isinstance(node, FolderSource) and isinstance(node.folder, LocalFolder)


class Builder:
    """It builds what a sensor would, and holds what a sensor would."""

    def __init__(self, project: Project, store: Store, listener: Listener) -> None:
        self._project, self._store, self._listener = project, store, listener
        self._goal = Goal(automatic=True)
        self._roles = self._goal.roles(project.graph)
        self._attempts: dict[Node, _Attempt] = {}
        head = store.head()
        self._pools, self._watched, self._repository = WarmPools(), Watched(head), head.repository
        self._watched.add(BRANCH)
        self.nodes: list[Node] = [node for node in self._roles if isinstance(node, Source | Engine | BaseExport)]
        self.left = set[Node]()
        """The nodes that a sensor builds for now."""

    def close(self) -> None:
        self._pools.close()
        self._watched.close()

    def leave(self, node: Node) -> None:
        """To the sensor, if there is one."""

    def build(self, sources: Mapping[Node, Node], *, only_after: bool) -> None:
        """`sources` are those to read, each with the copy that reads it. `only_after` keeps to what they change."""
        changed, stopped = set[Node](), set[Node]()
        with self._project.running(), scanning_once():
            for node in self.nodes:
                parents, runnable = self._project.graph.parents(node), sources.get(node, node)
                is_due = node in sources if is_source(node) else not only_after or not changed.isdisjoint(parents)
                try:
                    if not (stopped.isdisjoint(parents) and self.left.isdisjoint(parents)):
                        stopped.add(node)
                    elif is_due and self._may_run(runnable, node, head := self._store.head()):
                        changed.update([node] if self._run(runnable, node, head) else ())
                        if is_source(node):  # the same file may well come or go again
                            del self._attempts[node]
                except Exception as error:
                    stopped.add(node)
                    self.leave(node)
                    known = isinstance(error, MediaAssetsError)
                    self._listener.trouble(str(error) if known else f"{node.name} raised {error!r}")
        self._repository.segments.release_memory()

    def _may_run(self, runnable: Node, node: Node, head: Head) -> bool:
        if reason_to_skip(node, self._roles[node], head) or not all(map(head.manifest, node.upstream)):
            return False
        pending, last = what_waits(runnable, head), self._attempts.get(node)
        repeated = last if last and pending.reason and last.token == pending.token else None
        if not self._takes(node, pending, repeated) or not pending.reason:
            return False
        wait_s = min(2 * repeated.wait_s, _LONGEST_WAIT_S) if repeated else _FIRST_WAIT_S
        self._attempts[node] = _Attempt(pending.token, wait_s, time.monotonic() + wait_s)
        return True

    def _takes(self, node: Node, pending: Pending, repeated: _Attempt | None) -> bool:
        if pending.held:
            self._listener.trouble(f"{node.name}: {(pending.note or '').rstrip('.')}.")
        return not pending.held and not (repeated and time.monotonic() < repeated.due)

    def _run(self, runnable: Node, node: Node, head: Head) -> bool:
        with closing(run(runnable, self._request(node, head))) as increments:
            outcomes = list(increments)
        for name in node.assets if outcomes else ():
            if any(each.changes.get(name) or each.failed for each in outcomes):
                self._listener.built(Summary.of(name, node, outcomes, self._store.head()))
        return bool(outcomes)

    def _request(self, node: Node, head: Head) -> Request:
        return replace(
            request_for(self._roles[node], self._goal, head),
            apply=self._apply,
            report=partial(self._listener.progress, node.name),
            neighbours=self._project.graph.producers.keys(),
            on_wait=self._listener.trouble,
            warm_pools=self._pools,
        )

    def _apply(self, write: Write) -> None:
        manager = self._project.resources.get(f"{write.kind}_io_manager")
        (manager.write if manager else Write.apply)(write)

    def versions(self) -> list[str]:
        head = self._store.head()
        return [node.version_on(head).id for node in self.nodes if isinstance(node, Engine)]


class SharingBuilder(Builder):
    """It builds small changes that follow from local folders. All else is the sensor's, so that it shows as a run."""

    def __init__(self, project: Project, store: Store, listener: Listener) -> None:
        super().__init__(project, store, listener)
        for node in self.nodes:
            # A run records a batched set's increments as partitions.
            follows = not (node.batched or node.looks_outside or self.left.isdisjoint(project.graph.parents(node)))
            self.left.update([node] if follows or is_local_folder(node) else ())
        self.nodes = [node for node in self.nodes if node in self.left]

    def leave(self, node: Node) -> None:
        if node in self.nodes and node not in self.left:
            self.left.add(node)
            self._watched.discard(node.name)
            self._pools.end(node.name)  # the run needs the memory that their models hold
            for child in self._project.graph.children(node):
                self.leave(child)

    def _takes(self, node: Node, pending: Pending, repeated: _Attempt | None) -> bool:
        why = pending.snapshot_reason or ""
        is_redefined = pending.drift or why == FIRST_BUILD or why.startswith("its ")  # as in "its destination changed"
        is_in_trouble = repeated or pending.held or (is_source(node) and pending.note)
        if pending.items > _SMALL_ITEMS or is_redefined or is_in_trouble:
            self.leave(node)
        else:
            self.left.discard(node)
            self._watched.add(node.name)
        return node not in self.left
