"""Globals whose value merely differs in each process, or is a secret. They count by the statements that make them."""

import ast
import enum
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from media_assets.versioning.analysis.naming import is_environment, variable_in
from media_assets.versioning.analysis.scope import Scope
from media_assets.versioning.analysis.source import source_of
from media_assets.versioning.analysis.statements import lifetime, returned
from media_assets.versioning.analysis.syntax import chain_of, walk
from media_assets.versioning.secrets import describes_machine, is_credentials, is_secret

_OF_THE_PROCESS = re.compile(
    r"(.*\.)?(mk[ds]?temp|gettempdir|(Named)?Temporary(File|Directory)|getpid|gethostname|getuser|cpu_count"
    r"|(cuda|mps)\.(is_available|device_count))|platform\.node"
)
_OF_THE_MOMENT = re.compile(
    r"(.*\.)?((utc)?now|time(_ns)?|monotonic(_ns)?|perf_counter(_ns)?|uuid[147]|token_(hex|bytes|urlsafe)|urandom"
    r"|random|randint|random\.\w+)|time\.(strf|c|asc|gm|local)time|datetime\.today"
)
_OF_THE_DAY = {"year", "month", "day", "date", "weekday"}
_FORMAT_OF_A_DAY = re.compile(r"([^%]*%[aAbBdDeFjmUwWxyY])+[^%]*")
_ITERATES = {"join", "list", "tuple", "enumerate", "zip", "map", "fromkeys", "str", "iter"}


class Cause(enum.IntEnum):
    NONE = 0
    ORDER = enum.auto()
    """Only its order varies, as when it was made from a set."""
    MOMENT = enum.auto()
    SECRET = enum.auto()
    PROCESS = enum.auto()
    """Such as a temporary folder, of which each worker needs its own."""


class Volatility(NamedTuple):
    cause: Cause = Cause.NONE
    entries: frozenset[object] = frozenset()
    """If there are any, only these keys or attributes of the value vary."""


class Volatilities:
    def __init__(self) -> None:
        self._known: dict[tuple[int, str], Volatility] = {}

    def of(self, scope: Scope, name: str) -> Volatility:
        if (key := (id(scope.namespace), name)) not in self._known:
            self._known[key] = Volatility()  # for a name that its own statement uses
            self._known[key] = self._work_out(scope, name)
        return self._known[key]

    def _work_out(self, scope: Scope, name: str) -> Volatility:
        if is_environment(scope.namespace.get(name)):
            return Volatility(Cause.PROCESS)
        statements, causes = source_of(scope.namespace).statements, dict[object, Cause]()
        for statement in (statements[index] for index in lifetime(statements, name, len(statements))):
            for found in (scope.imported(what) for bound, what in statement.imports if bound == name):
                if found.namespace is not None:
                    return self.of(Scope(scope.project, found.namespace), found.name)
            tests = [node.test for node in statement.nodes if isinstance(node, ast.If)]
            for entry, value in (
                () if statement.is_main_guard else _entries(statement.nodes, statement.assigned(name), name)
            ):
                nodes = [node for each in (value, *tests) for node in walk(each)]
                causes[entry] = max((causes.get(entry, Cause.NONE), *self._causes(scope, nodes, frozenset())))
            if (
                any(chain[-1:] == ("shuffle",) for chain in statement.effects.orders)
                and (name,) in statement.effects.touches
            ):
                causes[None] = max(causes.get(None, Cause.NONE), Cause.ORDER)
        entries = frozenset(() if causes.get(None) else (entry for entry, cause in causes.items() if cause))
        return Volatility(max(causes.values(), default=Cause.NONE), entries)

    def _causes(self, scope: Scope, nodes: Sequence[ast.AST], above: frozenset[int]) -> Iterator[Cause]:
        yield from _own_causes(nodes)
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        is_sorted = any(
            "sort" in "".join(chain_of(each.func, through=True)[-1:]) and not each.keywords for each in calls
        )
        parts = {node.value for node in nodes if isinstance(node, ast.Attribute | ast.Subscript)}
        for node in nodes:
            if (variable := variable_in(node, scope)) and (is_secret(variable) or describes_machine(variable)):
                yield Cause.SECRET
            if not is_sorted and any(_is_set(each, scope, nodes) for each in _iterated(node)):
                yield Cause.ORDER
            for inner, body in scope.called(chain_of(node.func)) if isinstance(node, ast.Call) else ():
                if id(body) not in above:
                    yield from self._causes(inner, list(returned(body)), above | {id(body)})
            for found in scope.find(chain_of(node.value if isinstance(node, ast.Subscript) else node)):
                if found.namespace is not None and node not in parts:
                    cause, entries = self.of(Scope(scope.project, found.namespace), found.name)
                    key = found.rest[0] if found.rest else getattr(getattr(node, "slice", None), "value", None)
                    yield cause if not entries or key is None or key in entries else Cause.NONE


def varies_by_itself(value: ast.expr) -> bool:
    """Whether an expression, or a factory that it names, asks for the moment or the process."""
    keywords = (each for each in ast.walk(value) if isinstance(each, ast.keyword))
    factories = [ast.Call(each.value, [], []) for each in keywords if each.arg == "default_factory"]
    return any(_own_causes([*ast.walk(value), *factories]))


def _own_causes(nodes: Sequence[ast.AST]) -> Iterator[Cause]:
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    is_rounded = names & _OF_THE_DAY or any(map(_FORMAT_OF_A_DAY.fullmatch, texts))
    calls = [".".join(chain_of(node.func)) for node in nodes if isinstance(node, ast.Call)]
    if any(map(_OF_THE_PROCESS.fullmatch, calls)):
        yield Cause.PROCESS
    if any(map(_OF_THE_MOMENT.fullmatch, calls)) and not is_rounded:
        yield Cause.MOMENT
    if calls and any("." in each and is_credentials(each) for each in texts):
        yield Cause.SECRET


def _entries(nodes: list[ast.AST], assigned: Iterator[ast.expr], name: str) -> Iterator[tuple[object, ast.expr]]:
    """What a statement puts in a name: each key or attribute with its expression, or None for the whole."""
    for value in assigned:
        match value:
            case ast.Dict(keys, values):
                yield from (
                    (getattr(key, "value", None) if isinstance(key, ast.Constant) else None, each)
                    for key, each in zip(keys, values, strict=True)
                )
            case ast.Call(ast.Name(callee) as function, [], keywords) if keywords and (
                callee == "dict" or callee[0].isupper()
            ):
                yield None, ast.Call(function, [], [])
                yield from ((each.arg, each.value) for each in keywords)
            case _:
                yield None, value
    for node in nodes:
        match node:
            case ast.Assign(
                [ast.Subscript(ast.Name(holder), ast.Constant(key)) | ast.Attribute(ast.Name(holder), key)]
            ) if holder == name:
                yield key, node.value


def _iterated(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.comprehension(iter=each) | ast.Starred(each) | ast.FormattedValue(each):
            return [each]
        case ast.Call(ast.Attribute(attr="unique")):
            return [ast.Set([])]
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments) if name in {*_ITERATES, "sorted"}:
            return arguments
    return []


def _is_set(node: ast.expr, scope: Scope, nodes: Sequence[ast.AST]) -> bool:
    match node:
        case ast.Set() | ast.SetComp() | ast.Call(ast.Name("set" | "frozenset")):
            return True
        case ast.BinOp(left, _, right):
            return _is_set(left, scope, nodes) or _is_set(right, scope, nodes)
    chain = chain_of(node, through=True)
    local = (each.value for each in nodes if isinstance(each, ast.Assign) and chain_of(each.targets[0]) == chain)
    return any(_is_set(each, scope, ()) for each in local) or any(
        isinstance(e.value, set | frozenset) for e in scope.find(chain)
    )
