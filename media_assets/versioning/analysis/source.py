"""The source of loaded code. A file is read once for each import, since it may be edited afterwards."""

import ast
import linecache
import sys
import tokenize
import warnings
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType

from media_assets.versioning.analysis import syntax
from media_assets.versioning.analysis.statements import Statement
from media_assets.versioning.analysis.syntax import Outline
from media_assets.versioning.project import Codebase, Namespace


class SourceText:
    def __init__(self, *texts: str, may_differ: bool = False, is_history: bool = False) -> None:
        """A history is a notebook's cells, some of which may have failed."""
        self.texts, self._may_differ, self.is_history = texts, may_differ, is_history
        self.defined: list[str] = []
        """The transforms that running it has made."""
        self._outlines: dict[CodeType, Outline | None] = {}

    @cached_property
    def tree(self) -> ast.Module:
        return ast.Module([statement for text in self.texts for statement in _parse(text)], [])

    @cached_property
    def statements(self) -> list[Statement]:
        return [Statement(node) for node in self.tree.body]

    @cached_property
    def literals(self) -> set[object]:
        return {node.value for node in ast.walk(self.tree) if isinstance(node, ast.Constant)}

    @cached_property
    def digest(self) -> str:
        return syntax.outline_statement(ast.If(ast.Constant(1), self.tree.body, []), lambda _: False).text

    def outline(self, code: CodeType) -> Outline | None:
        if code not in self._outlines:
            node = self._function(code)
            self._outlines[code] = syntax.outline_function(node, code) if node else None
        return self._outlines[code]

    @cache  # noqa: B019  (sources stay for as long as the process)
    def class_named(self, qualname: str) -> ast.ClassDef | None:
        nodes: list[ast.AST] = [self.tree]
        for name in qualname.replace(".<locals>", "").split("."):
            inside = (each for node in nodes for child in node.body for each in syntax.walk(child))  # type: ignore[attr-defined]
            nodes = [
                e for e in inside if isinstance(e, ast.ClassDef | syntax.Function) and getattr(e, "name", "") == name
            ]
        # Which of several is loaded cannot be told from a file.
        is_clear = len(nodes) == 1 or (nodes and self.is_history)
        return nodes[-1] if is_clear and isinstance(nodes[-1], ast.ClassDef) else None

    @cached_property
    def _functions(self) -> dict[tuple[int, str], list[syntax.Function]]:
        found: dict[tuple[int, str], list[syntax.Function]] = {}
        for node in ast.walk(self.tree):
            if isinstance(node, syntax.Function):
                line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
                found.setdefault((line, getattr(node, "name", "<lambda>")), []).append(node)
        return found

    @cached_property
    def _compiled(self) -> set[CodeType]:
        with warnings.catch_warnings(action="ignore"):
            return set(syntax.codes_in(compile(self.tree, "", "exec", dont_inherit=True)))

    def _function(self, code: CodeType) -> syntax.Function | None:
        nodes = self._functions.get((code.co_firstlineno, code.co_name), [])
        if len(nodes) > 1:  # lambdas on one line: the smallest whose body holds all the instructions
            spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if a and b and c is not None and d]
            nodes = [node for node in nodes if spans and _holds(node.body, spans)][-1:]  # type: ignore[arg-type]
        return nodes[0] if nodes and (not self._may_differ or code in self._compiled) else None


_LOADED: dict[int, tuple[Namespace, object, SourceText]] = {}


def source_of(namespace: Namespace) -> SourceText:
    """Empty where there is none."""
    mark = len(namespace["_ih"]) if "_ih" in namespace else id(namespace.get("__spec__"))  # a reload makes a new spec
    if _LOADED.get(id(namespace), (None, None))[1] != mark:
        _LOADED[id(namespace)] = {"kept": (namespace, namespace.get("__spec__"))}, mark, _read(namespace)
    return _LOADED[id(namespace)][2]


def keep_sources(project: Codebase) -> None:
    _keep_sources(project, len(sys.modules))


@lru_cache(1)
def _keep_sources(project: Codebase, loaded: int) -> None:
    for module in project.modules():
        source_of(vars(module))


def outline_of(function: FunctionType) -> Outline:
    code, source = function.__code__, source_of(function.__globals__)
    if source.is_history:
        source = _cell("".join(linecache.getlines(code.co_filename)))
    return source.outline(code) or syntax.outline_bytecode(code)


def _read(namespace: Namespace) -> SourceText:
    loader, file = namespace.get("__loader__"), namespace.get("__file__")
    if "_ih" in namespace:
        return SourceText(*namespace["_ih"], is_history=True)
    if not file and namespace.get("__name__") == "__main__" and "-c" in sys.orig_argv[:-1]:
        return SourceText(sys.orig_argv[sys.orig_argv.index("-c") + 1], may_differ=True)
    is_plain = loader is None or type(loader) is SourceFileLoader  # other loaders rewrite code, as pytest's does
    with suppress(Exception):
        if not is_plain and hasattr(loader, "get_source"):
            return SourceText(loader.get_source(namespace["__name__"]) or "")  # type: ignore[union-attr]
        with tokenize.open(str(file)) as text:
            return SourceText(text.read(), may_differ=is_plain)
    return SourceText()


@lru_cache(256)
def _cell(text: str) -> SourceText:
    return SourceText(text)


@lru_cache(1024)
def _parse(text: str) -> list[ast.stmt]:
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(text).body
    return []


def _holds(node: ast.expr, spans: list[tuple[tuple[int, int], tuple[int, int]]]) -> bool:
    first, last = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
    inside = [first <= start and end <= last for start, end in spans]
    return any(inside) and sum(inside) >= len(inside) - 1  # its return may span the whole lambda
