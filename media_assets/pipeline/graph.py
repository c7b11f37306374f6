"""The nodes of a pipeline and how they depend on each other."""

import graphlib
from collections.abc import Callable, Iterable, Iterator, Mapping

from media_assets.errors import DefinitionError
from media_assets.nodes.node import Node, defined_name
from media_assets.store.names import did_you_mean
from media_assets.versioning.resources import Resource


class Graph:
    """The given nodes and those that they were given as inputs. A name that none of them produces is external."""

    def __init__(self, nodes: Iterable[Node], resources: Mapping[str, Resource] = {}) -> None:
        self.producers: dict[str, Node] = {}
        self.resources = resources
        defined = reach((node.original or node for node in nodes), lambda node: filter(None, node.upstream.values()))
        found = [node.with_resources(resources) for node in defined]
        for node in found:
            node.validate()
            for name in node.assets:
                if (other := self.producers.setdefault(name, node)) is not node:
                    raise DefinitionError(f"{other!r} and {node!r} both produce {name!r}. Rename one of them.")
        try:
            self.nodes = list(graphlib.TopologicalSorter({node: self.parents(node) for node in found}).static_order())
        except graphlib.CycleError as error:
            cycle = " -> ".join(node.assets[0] for node in error.args[1])
            raise DefinitionError(f"These sets depend on each other: {cycle}. Remove one of the inputs.") from None
        self._readers: dict[str, list[Node]] = {}
        for node in self.nodes:
            if node.writes_outside:
                node.validate_after(reach(self.parents(node), self.parents))
            for name in node.upstream:
                self._readers.setdefault(name, []).append(node)

    def parents(self, node: Node) -> list[Node]:
        return [self.producers[name] for name in node.upstream if name in self.producers]

    def children(self, node: Node) -> list[Node]:
        return [child for name in node.outputs for child in self.readers(name)]

    def readers(self, name: str) -> list[Node]:
        return self._readers.get(name, [])

    def known_name(self, name: str) -> str:
        """The canonical name of a set that is produced or read here."""
        name, known = defined_name(name), [*self.producers, *self._readers]
        if name not in known:
            raise DefinitionError(
                f"This pipeline has no set {name!r}.{did_you_mean(name, known) or ' It has: ' + ', '.join(known[:20])}"
            )
        return name

    def buildable(self, name: str) -> Node:
        node = self.producers.get(self.known_name(name))
        if node is None:
            raise DefinitionError(f"{name!r} is not produced by this pipeline. Build it in the project that owns it.")
        if node.rebuild == "protected":
            raise DefinitionError(f"{name!r} is protected, so it is never built. Change its rebuild= to build it.")
        return node


def reach(start: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """`start` and all that can be reached from it."""
    return list(_walk(list(start), neighbours))


def _walk(queue: list[Node], neighbours: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    seen: set[Node] = set()
    for node in queue:
        if node not in seen:
            seen.add(node)
            queue += neighbours(node)
            yield node
