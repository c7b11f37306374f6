"""Building a pipeline again and again in one process, with no Dagster run and with workers that stay."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from media_assets.compute.warm import WarmPools
from media_assets.errors import MediaAssetsError
from media_assets.exports.export import BaseExport
from media_assets.nodes.node import Node, Request
from media_assets.nodes.runner import run
from media_assets.pipeline.goal import Goal
from media_assets.pipeline.planner import is_source, reason_to_pass_over, request_for, what_waits
from media_assets.pipeline.project import Project
from media_assets.pipeline.summary import Summary
from media_assets.sources.source import Source
from media_assets.store.head import Head
from media_assets.store.store import Store
from media_assets.store.transaction import Write
from media_assets.transforms.engine import Engine

_FIRST_WAIT_S, _LONGEST_WAIT_S = 30, 3600


class Listener(NamedTuple):
    progress: Callable[[str, int, int], None]
    built: Callable[[Summary], None]
    trouble: Callable[[str], None]


class _Attempt(NamedTuple):
    """Work that a build left waiting."""

    token: str
    wait_s: float
    due: float


class Builder:
    """It builds what a sensor would, and holds what a sensor would."""

    def __init__(self, project: Project, store: Store, listener: Listener) -> None:
        self._project, self._store, self._listener = project, store, listener
        self._goal = Goal(automatic=True)
        self._roles = self._goal.roles(project.graph)
        self._attempts: dict[Node, _Attempt] = {}
        self.pools = WarmPools()
        self.nodes = [node for node in self._roles if isinstance(node, Source | Engine | BaseExport)]

    def build(self, sources: Mapping[Node, Node], *, only_after: bool) -> None:
        """`sources` are those to read, each with the copy that reads it. `only_after` keeps to what they change."""
        changed, stopped = set[Node](), set[Node]()
        with self._project.running():
            for node in self.nodes:
                parents, head = self._project.graph.parents(node), self._store.head()
                is_due = node in sources if is_source(node) else not only_after or not changed.isdisjoint(parents)
                if not stopped.isdisjoint(parents):
                    stopped.add(node)
                elif is_due and self._may_run(node, head):
                    try:
                        changed.update([node] if self._run(sources.get(node, node), node, head) else ())
                    except Exception as error:
                        stopped.add(node)
                        known = isinstance(error, MediaAssetsError)
                        self._listener.trouble(str(error) if known else f"{node.name} raised {error!r}")

    def _may_run(self, node: Node, head: Head) -> bool:
        if reason_to_pass_over(node, self._roles[node], head) or not all(map(head.manifest, node.upstream)):
            return False
        if is_source(node):
            return True
        pending, last = what_waits(node, head), self._attempts.get(node)
        is_repeat = last is not None and last.token == pending.token
        if pending.held:
            self._listener.trouble(f"{node.name}: {pending.note}.")
        if pending.held or not pending.reason or (last and is_repeat and time.monotonic() < last.due):
            return False
        wait_s = min(2 * last.wait_s, _LONGEST_WAIT_S) if last and is_repeat else _FIRST_WAIT_S
        self._attempts[node] = _Attempt(pending.token, wait_s, time.monotonic() + wait_s)
        return True

    def _run(self, runnable: Node, node: Node, head: Head) -> bool:
        with closing(run(runnable, self._request(node, head))) as increments:
            outcomes = list(increments)
        for name in node.assets if outcomes else ():
            self._listener.built(Summary.of(name, node, outcomes, self._store.head()))
        return bool(outcomes)

    def _request(self, node: Node, head: Head) -> Request:
        return replace(
            request_for(self._roles[node], self._goal, head),
            apply=self._apply,
            report=partial(self._listener.progress, node.name),
            neighbours=self._project.graph.producers.keys(),
            warm_pools=self.pools,
        )

    def _apply(self, write: Write) -> None:
        manager = self._project.resources.get(f"{write.kind}_io_manager")
        (manager.write if manager else Write.apply)(write)

    def versions(self) -> list[str]:
        head = self._store.head()
        return [node.version_on(head).id for node in self.nodes if isinstance(node, Engine)]
