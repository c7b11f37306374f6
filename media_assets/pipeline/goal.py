"""What a build is asked for, and which nodes that brings in. It depends on the graph alone."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, get_args

from media_assets.nodes.node import Node, check_option
from media_assets.pipeline.graph import Graph, reach

Strategy = Literal["smart", "non-recursive", "forced", "missing"]


@dataclass(frozen=True)
class Role:
    """Why a node is part of a build."""

    named: bool
    force: bool
    rerun: bool
    only_if_missing: bool


@dataclass(frozen=True)
class SelectedNodes:
    """What a Dagster run selects, outside which nothing is built."""

    nodes: Collection[Node]
    by_name: bool
    """Someone picked just these. Only then, and if it is alone, does a node count as a named target."""


@dataclass(frozen=True)
class Goal:
    """With no targets it is the whole graph. An `automatic` goal, a sensor's or a schedule's, names nothing."""

    targets: tuple[str, ...] = ()
    strategy: Strategy = "smart"
    downstream: bool = False
    retry_failed: bool = False
    automatic: bool = False

    def __post_init__(self) -> None:
        check_option(self.strategy, get_args(Strategy), "The strategy")

    def roles(self, graph: Graph, selected: SelectedNodes | None = None) -> dict[Node, Role]:
        """In build order."""
        named = self._named(graph, selected)
        aims = set(named) | {node for node in self._swept_up(graph, selected) if self._may_sweep(node)}
        involved = aims
        if self.strategy != "non-recursive":
            involved = set(reach(aims, lambda node: filter(self._may_sweep, graph.parents(node))))
        if self.strategy == "missing" and not self.downstream:
            aims = {node for node in aims if node in named or aims.isdisjoint(graph.children(node))}
        return {
            node: Role(
                named=node in named,
                force=self.strategy == "forced",
                rerun=self.strategy in ("non-recursive", "missing"),
                only_if_missing=self.strategy == "missing" and node not in aims,
            )
            for node in graph.nodes
            if node in involved and (selected is None or node in selected.nodes)
        }

    def _may_sweep(self, node: Node) -> bool:
        return node.rebuild == "normal" and (node.is_automatic or not self.automatic)

    def _named(self, graph: Graph, selected: SelectedNodes | None) -> Collection[Node]:
        if self.automatic or self.downstream:
            return ()
        if not self.targets and selected is not None and len(selected.nodes) == 1 and selected.by_name:
            return selected.nodes
        return [graph.buildable(name) for name in self.targets]

    def _swept_up(self, graph: Graph, selected: SelectedNodes | None) -> Collection[Node]:
        if not self.targets:
            return graph.nodes if selected is None else selected.nodes
        if not self.downstream:
            return [graph.buildable(name) for name in self.targets]
        names = [graph.known_name(name) for name in self.targets]
        ends = [graph.producers[name] for name in names if not graph.readers(name)]
        return reach([*ends, *(reader for name in names for reader in graph.readers(name))], graph.children)
