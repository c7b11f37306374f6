"""Globals whose value merely differs in each process. They count by the statements that make them."""

import ast
import enum
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from media_assets.versioning.analysis.naming import is_environment, variable_in
from media_assets.versioning.analysis.scope import Scope
from media_assets.versioning.analysis.source import source_of
from media_assets.versioning.analysis.statements import lifetime, returned
from media_assets.versioning.analysis.syntax import chain_of, walk
from media_assets.versioning.secrets import describes_machine, is_secret

_OF_THE_PROCESS = re.compile(
    r"(.*\.)?(mk[ds]?temp|gettempdir|(Named)?Temporary(File|Directory)|getpid|gethostname|getuser|cpu_count"
    r"|(cuda|mps)\.(is_available|device_count))|platform\.node"
)
_OF_THE_MOMENT = re.compile(
    r"(.*\.)?((utc)?now|time(_ns)?|monotonic(_ns)?|perf_counter(_ns)?|uuid[147]|token_(hex|bytes|urlsafe)|urandom"
    r"|random|randint|random\.\w+)|time\.(strf|c|asc|gm|local)time|datetime\.today"
)
_OF_THE_DAY = {"year", "month", "day", "date", "weekday"}
_ITERATES = {"join", "list", "tuple", "enumerate", "zip", "map", "fromkeys", "str", "iter"}


class Volatility(enum.IntEnum):
    NONE = 0
    SECRET = enum.auto()
    ORDER = enum.auto()
    """Only its order varies, since it was made from a set."""
    MOMENT = enum.auto()
    PROCESS = enum.auto()
    """Such as a temporary folder, of which each worker needs its own."""


def volatility(scope: Scope, name: str, above: frozenset[object] = frozenset()) -> Volatility:
    value, statements = scope.namespace.get(name), source_of(scope.namespace).statements
    if is_environment(value):
        return Volatility.PROCESS
    if (key := (id(scope.namespace), name)) in above:
        return Volatility.NONE
    own = (statements[index] for index in lifetime(statements, name, len(statements)))
    binding = [each for each in own if name in each.binds and not each.is_main_guard]
    tests = [node.test for each in binding for node in each.nodes if isinstance(node, ast.If)]
    values = [value for each in binding for value in each.assigned(name)]
    nodes = [node for each in (values and [*values, *tests]) for node in walk(each)]
    found = set(_causes(scope, nodes, above | {key}))
    for statement in statements:
        for imported in (scope.imported(what) for bound, what in statement.imports if bound == name):
            if imported.namespace is not None:
                found.add(volatility(Scope(scope.project, imported.namespace), imported.name, above | {key}))
    if not isinstance(value, str | bytes | PurePath | None):  # the secrets in a container are masked instead
        found.discard(Volatility.SECRET)
    return max(found, default=Volatility.NONE)


def _causes(scope: Scope, nodes: Sequence[ast.AST], above: frozenset[object]) -> Iterator[Volatility]:
    is_rounded = any(isinstance(node, ast.Attribute) and node.attr in _OF_THE_DAY for node in nodes)
    is_sorted = any(isinstance(node, ast.Name) and node.id == "sorted" for node in nodes)
    for node in nodes:
        if (variable := variable_in(node, scope)) and (is_secret(variable) or describes_machine(variable)):
            yield Volatility.SECRET
        if not is_sorted and any(_is_set(each, scope) for each in _iterated(node)):
            yield Volatility.ORDER
        if isinstance(node, ast.Call) and (chain := chain_of(node.func)):
            if _OF_THE_PROCESS.fullmatch(".".join(chain)):
                yield Volatility.PROCESS
            elif _OF_THE_MOMENT.fullmatch(".".join(chain)) and not is_rounded:
                yield Volatility.MOMENT
            for inner, body in scope.called(chain):
                if id(body) not in above:
                    yield from _causes(inner, list(returned(body)), above | {id(body)})
        for found in scope.find(chain_of(node)):
            if found.namespace is not None:
                yield volatility(Scope(scope.project, found.namespace), found.name, above)


def _iterated(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.comprehension(iter=each) | ast.Starred(each) | ast.FormattedValue(each):
            return [each]
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments) if name in _ITERATES:
            return arguments
    return []


def _is_set(node: ast.expr, scope: Scope) -> bool:
    match node:
        case ast.Set() | ast.SetComp() | ast.Call(ast.Name("set" | "frozenset")):
            return True
        case ast.BinOp(left, _, right):
            return _is_set(left, scope) or _is_set(right, scope)
    return any(isinstance(each.value, set | frozenset) for each in scope.find(chain_of(node, through=True)))
