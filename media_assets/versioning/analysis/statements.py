"""What a top-level statement, or the body of a function, does to the names around it."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from media_assets.versioning.analysis.syntax import Chain, Function, chain_of, imports_in, walk

_FILLS = {"append", "extend", "add", "update", "setdefault", "insert", "appendleft"}
_ONLY_LOOKS = {"print", "pprint", "display", "repr", "len", "debug", "info", "warning", "error"}
_SETS_UP = re.compile(r"(set|add|register|use|enable|disable|configure)([_A-Z]\w*|context|locale)?|\w*seed\w*")
_CONTAINERS = {"dict", "list", "set", "defaultdict", "OrderedDict", "Counter", "deque"}


class Effects:
    def __init__(self, nodes: Iterable[ast.AST]) -> None:
        self.stores: list[Chain] = []
        """Attributes and elements that are assigned, and names that are declared global."""
        self.orders: list[Chain] = []
        """What is called for its effect alone."""
        self.touches: list[Chain] = []
        """What is handed to such a call, or has a method called."""
        self.calls: list[Chain] = []
        self.passes: list[tuple[Chain, list[Chain]]] = []
        """What is called, and the names in its arguments."""
        for node in nodes:
            match node:
                case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                    self.stores.append(chain_of(node, through=True))
                case ast.Global(names):
                    self.stores += [(name,) for name in names]
                case ast.Expr(ast.Call(function, arguments, keywords)):
                    self.orders.append(chain_of(function, through=True))
                    if _ONLY_LOOKS.isdisjoint(self.orders[-1][-1:]):
                        self.touches += [chain_of(each) for each in (*arguments, *(k.value for k in keywords))]
                case ast.Call(function, arguments, keywords):
                    self.calls.append(chain_of(function, through=True))
                    given = (chain_of(part) for each in (*arguments, *keywords) for part in walk(each))
                    self.passes.append((self.calls[-1], list(filter(None, given))))
                    self.touches.append(self.calls[-1][:-1])

    @property
    def fills(self) -> list[Chain]:
        return [*self.stores, *(each[:-1] for each in self.calls if _FILLS.intersection(each[-1:]))]

    @property
    def settings(self) -> list[Chain]:
        """What may change a library's own state, as `mimetypes.add_type(…)` does."""
        return [*self.fills, *(each for each in self.orders if each and _SETS_UP.fullmatch(each[-1]))]


class Statement:
    def __init__(self, node: ast.stmt) -> None:
        self.node, self.nodes = node, list(walk(node))
        self.is_main_guard = isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
        self.is_definition = isinstance(node, Function | ast.ClassDef)
        self.imports = [] if self.is_definition else [each for node in self.nodes for each in imports_in(node)]
        stored = _stored(self.nodes)
        self.temporary = _stored(each for node in self.nodes for target in _targets(node) for each in ast.walk(target))
        defined = {
            each.name for each in self.nodes if isinstance(each, Function | ast.ClassDef) and hasattr(each, "name")
        }
        local = _stored(e for node in self.nodes if isinstance(node, ast.comprehension) for e in ast.walk(node.target))
        self.binds: set[str] = {node.name} if self.is_definition else stored - local | defined  # type: ignore[attr-defined]
        self.binds |= {name for name, _ in self.imports}
        self.always_binds = not isinstance(node, ast.If | ast.Try | ast.For | ast.While | ast.Match | ast.AugAssign)

    @cached_property
    def effects(self) -> Effects:
        return Effects(self.nodes)

    def assigned(self, name: str) -> Iterator[ast.expr]:
        """The expressions that it assigns to a name."""
        for node in () if self.is_definition else self.nodes:
            match node:
                case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                    yield from (value for at, value in enumerate(values) if chain_of(targets[at]) == (name,))
                case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value) if name in _stored(walk(node)):
                    yield value

    @property
    def lines(self) -> range:
        first = min(each.lineno for each in (self.node, *getattr(self.node, "decorator_list", ())))
        return range(first, (self.node.end_lineno or first) + 1)


def lifetime(statements: Sequence[Statement], name: str, at: int) -> range:
    """The statements during which a name has the value that the one numbered `at` finds."""
    rebinding = [index for index, each in enumerate(statements) if name in each.binds and each.always_binds]
    first = max((each for each in rebinding if each < at), default=0)
    return range(first, min((each for each in rebinding if each >= at), default=len(statements)))


def is_empty(node: ast.AST | None) -> bool:
    """Whether an expression gives None, zero or an empty container."""
    match node:
        case ast.Constant(value):
            return not value
        case ast.Dict([]) | ast.List([]):
            return True
        case ast.Call(function, arguments, []) if _CONTAINERS.intersection(chain := chain_of(function)):
            return not arguments or "defaultdict" in chain
    return False


def returned(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The parts of a function's body that make its result, or the attributes of its object."""
    assignments = [node for node in nodes if isinstance(node, ast.Assign | ast.AnnAssign) and node.value]
    results: list[ast.AST] = [node for node in nodes if isinstance(node, ast.Return)]
    results += [node for node in assignments if any(isinstance(each, ast.Attribute) for each in _assigned(node))]
    for result in results:
        parts = list(ast.walk(result))
        names = {each.id for each in parts if isinstance(each, ast.Name)}
        results += [e for e in assignments if e not in results and names & _stored(ast.walk(e))]
        yield from parts


def _assigned(node: ast.Assign | ast.AnnAssign) -> list[ast.expr]:
    return node.targets if isinstance(node, ast.Assign) else [node.target]


def _stored(nodes: Iterable[ast.AST]) -> set[str]:
    return {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}


def _targets(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.For | ast.comprehension):
        yield node.target
    elif isinstance(node, ast.withitem) and node.optional_vars:
        yield node.optional_vars
