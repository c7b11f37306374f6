"""A pipeline with its store, and the ways in which users name one."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from media_assets.errors import DefinitionError
from media_assets.nodes.node import Node
from media_assets.pipeline import deployment
from media_assets.pipeline.goal import Goal, Strategy
from media_assets.pipeline.graph import Graph
from media_assets.pipeline.planner import Plan, make_plan
from media_assets.store.head import Head
from media_assets.store.store import Store
from media_assets.transforms.engine import Engine
from media_assets.transforms.per_item.node import PerItem
from media_assets.versioning.code import Code
from media_assets.versioning.resources import Resource

RESOURCE = "media_project"
"""A `dagster.Definitions` carries each of its projects in a resource whose key starts with this."""

StoreLike = Store | str | os.PathLike[str] | None
Resources = Mapping[str, Any] | None


@dataclass(frozen=True)
class Project:
    graph: Graph
    store: StoreLike = None
    resources: Mapping[str, Any] = field(default_factory=dict)

    @property
    def _store(self) -> Store:
        """The environment is read now, not when the pipeline was defined."""
        return self.store if isinstance(self.store, Store) else Store(self.store)

    def open_store(self, branch: str | None = None) -> Store:
        if own := deployment.own_branch(branch):
            return deployment.forked(self._store, own)
        return self._store.on_branch(branch) if branch else self._store

    def head(self, branch: str | None = None) -> Head:
        """What `open_store` would show, with nothing written."""
        own = deployment.own_branch(branch)
        return deployment.as_if_forked(self._store, own) if own else self.open_store(branch).head()

    @property
    def code(self) -> list[Code]:
        return [node.code for node in self.graph.nodes if isinstance(node, Engine)]

    def sources(self) -> dict[str, str]:
        """A digest of each file that its code comes from, as that was loaded."""
        return {file: digest for code in self.code for file, digest in code.sources().items()}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around what calls the user's functions in this process."""
        try:
            yield
        finally:
            for code in self.code:
                code.settle()


def projects_in(resources: Mapping[str, Any] | None) -> list[Project]:
    return [each.project for key, each in (resources or {}).items() if key.startswith(RESOURCE)]


def gather(what: Iterable[Any], store: StoreLike, resources: Resources = None) -> tuple[Project, tuple[str, ...]]:
    """The project and the targets. A node or a name is a target; definitions or a list only supply nodes."""
    nodes: list[Node] = []
    targets: list[str] = []
    given = {key: each if isinstance(each, Resource) else Resource(each) for key, each in (resources or {}).items()}
    for_runs: dict[str, Any] = {}
    for each in what:
        if isinstance(each, str):
            targets.append(each)
        elif isinstance(each, Node):
            nodes.append(each)
            targets += each.assets
        elif type(each) in (list, tuple) and all(isinstance(node, Node) for node in each):
            nodes += each
        elif found := [each] if isinstance(each, Project) else projects_in(getattr(each, "resources", None)):
            store = store or found[0].store
            for project in found:
                nodes += project.graph.nodes
                given, for_runs = {**project.graph.resources, **given}, {**project.resources, **for_runs}
        else:
            raise DefinitionError(
                f"{each!r:.100} is not a node, a name, a list of nodes or the result of to_definitions."
            )
    if not nodes:
        raise DefinitionError("No pipeline was given. Pass nodes, or the result of to_definitions.")
    project = Project(Graph(nodes, given), store, for_runs)
    for code in project.code:
        code.review()
    return project, tuple(targets)


def plan(
    *what: Any,
    strategy: Strategy = "smart",
    downstream: bool = False,
    retry_failed: bool = False,
    store: StoreLike = None,
    branch: str | None = None,
    resources: Resources = None,
) -> Plan:
    """What `build` would do with the same arguments. It writes nothing."""
    project, targets = gather(what, store, resources)
    return make_plan(project.graph, project.head(branch), Goal(targets, strategy, downstream, retry_failed))


def accept(*what: Any, store: StoreLike = None, branch: str | None = None, resources: Resources = None) -> list[str]:
    """Adopt today's code for what the named per-item sets already hold, with no calls. Returns those that changed."""
    project, targets = gather(what, store, resources)
    if not targets:
        raise DefinitionError("accept needs a set. Name the one whose new code gives the same results.")
    opened, adopted = project.open_store(branch), []
    for node in map(project.graph.buildable, targets):
        if not isinstance(node, PerItem):
            raise DefinitionError(f"{node.name!r} is not a per-item transform, so it has no recompute to accept.")
        if node.accept(opened.head()):
            adopted.append(node.name)
    return adopted
