"""Which input of a node a preview samples, and which it leaves whole."""

import polars as pl

from media_assets.nodes.inputs import Input, MediaSetInput
from media_assets.nodes.node import Node
from media_assets.pipeline.graph import Graph
from media_assets.transforms.engine import Engine
from media_assets.transforms.per_item.node import PerItem
from media_assets.transforms.whole_set import Transform


def main_input(node: Engine) -> tuple[str, Input]:
    """The input that is sampled: the first or, of a function of whole sets, the first media set that it follows."""
    if not isinstance(node, Transform):
        return next(iter(node.inputs.items()))
    whole = node.incremental.snapshot_inputs if node.incremental else frozenset()
    return min(node.inputs.items(), key=lambda each: (each[0] in whole, not isinstance(each[1], MediaSetInput)))


def main_set(node: Node) -> str | None:
    return main_input(node)[1].name if isinstance(node, Engine) and node.inputs else next(iter(node.upstream), None)


def root_set(node: Node, graph: Graph) -> str:
    """Where the line of sampled inputs starts. Nodes with one root see the same paths."""
    name = main_set(node)
    return root_set(graph.producers[name], graph) if name in graph.producers else name or node.assets[0]


def side_sets(node: Node) -> list[str]:
    if not (isinstance(node, Engine) and node.inputs):
        return []
    main = main_input(node)[1]
    looked_in = [side.name for side, _ in node.lookups.values() if side.in_store] if isinstance(node, PerItem) else []
    return [source.name for source in node.inputs.values() if source is not main and source.in_store] + looked_in


def accepted(source: Input) -> pl.Expr:
    counted: pl.Expr | None = getattr(source, "counted", None)
    return pl.lit(True) if counted is None else counted
