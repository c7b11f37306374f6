"""What a piece of code says, apart from its layout and from the version of Python that compiled it."""

import ast
import dis
from collections.abc import Callable, Container, Iterator
from types import CodeType
from typing import Any, NamedTuple

from media_assets.versioning.digest import digest

Chain = tuple[str, ...]
"""A name and the attributes after it: `a.b.c`."""
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_NO_MEANING = {"ctx", "kind", "type_comment", "annotation", "returns", "simple"}
_TAKES_CODE = {"setup", "preprocess", "batchprocess", "postprocess"}


class Import(NamedTuple):
    module: str
    """With its leading dots."""
    path: Chain
    """From the module to what the name stands for. For `import a.b`, which binds `a`, it is ("",)."""


class Outline(NamedTuple):
    text: str
    """A digest in which the outer names are only numbered, so that renaming one changes nothing."""
    uses: list[Chain]
    imports: dict[str, list[Import]]
    nodes: list[ast.AST]
    """All that the digest covers."""


def chain_of(node: ast.AST, *, through: bool = False) -> Chain:
    """Empty for any other expression. With `through`, calls and subscripts on the way are skipped."""
    match node:
        case ast.Name(name):
            return (name,)
        case ast.Attribute(value, name) if before := chain_of(value, through=through):
            return (*before, name)
        case ast.Call(inner) | ast.Subscript(inner) if through:
            return chain_of(inner, through=True)
    return ()


def imports_in(node: ast.AST) -> Iterator[tuple[str, Import]]:
    if isinstance(node, ast.Import):
        for each in node.names:
            yield each.asname or each.name.partition(".")[0], Import(each.name, () if each.asname else ("",))
    elif isinstance(node, ast.ImportFrom):
        for each in node.names:
            yield each.asname or each.name, Import("." * node.level + (node.module or ""), (each.name,))


def walk(node: ast.AST) -> Iterator[ast.AST]:
    """What runs when a statement does, which leaves out the bodies of the functions that it defines."""
    yield node
    for field, value in ast.iter_fields(node):
        if field != "body" or not isinstance(node, Function):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from walk(child)


def outline_function(node: Function, code: CodeType) -> Outline:
    """Its name, decorators and defaults are left out: the loaded function has what came of them."""
    outer = {each.argval for each in _instructions(code) if each.opname.endswith(("_GLOBAL", "LOAD_NAME"))}
    parameters = ast.arguments(**{**dict(ast.iter_fields(node.args)), "defaults": [], "kw_defaults": []})
    body = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else _without_docstring(node.body)
    return _Dump(outer | set(code.co_freevars)).outline([isinstance(node, ast.AsyncFunctionDef), parameters, body])


def outline_class(node: ast.ClassDef) -> Outline:
    """Of its methods only the decorators, since the loaded class has the methods."""
    methods = sorted((each for each in node.body if isinstance(each, Function)), key=lambda each: each.name)
    rest = [each for each in node.body if not isinstance(each, Function)]
    decorators = [[each.name, each.decorator_list] for each in methods]
    return _Dump().outline(
        [node.decorator_list, ast.ClassDef(node.name, node.bases, node.keywords, rest, []), decorators]
    )


def outline_statement(node: ast.stmt, is_ours: Callable[[Chain], bool]) -> Outline:
    """A transform's options are left out, but for those that take code, and so is the body of a function."""
    if isinstance(node, ast.ClassDef):
        return outline_class(node)
    is_function = isinstance(node, Function)
    return _Dump(is_ours=is_ours).outline([node.decorator_list, node.args] if is_function else [node])  # type: ignore[attr-defined]


def outline_bytecode(code: CodeType) -> Outline:
    """For code that has no source. It changes with layout and with Python, and an imported module counts whole."""
    uses: list[Chain] = []
    imports, steps, is_chain = dict[str, list[Import]](), [], False
    for each in _instructions(code):
        if is_chain and each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            uses[-1] += (each.argval,)
        elif is_chain := each.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF"):
            uses.append((each.argval,))
        elif each.opname == "IMPORT_NAME":
            paths = [(), *((name,) for inner in codes_in(code) for name in inner.co_names)]
            imports[f"<{each.argval}>"] = [Import(dots + each.argval, path) for dots in ("", ".") for path in paths]
            uses.append((f"<{each.argval}>",))
        value = sorted(map(repr, each.argval)) if isinstance(each.argval, frozenset) else each.argval
        steps.append((each.opname, None if isinstance(value, CodeType) else value))
    shapes = [(c.co_varnames, c.co_argcount, c.co_flags & 0x3AC, c.co_exceptiontable) for c in codes_in(code)]
    constants = [value for c in codes_in(code) for value in c.co_consts if isinstance(value, str | tuple)]
    named: list[ast.AST] = [ast.Expr(ast.Constant(each)) for each in constants if isinstance(each, str)]
    return Outline(digest(steps, shapes, constants), [*uses, *((name,) for name in code.co_freevars)], imports, named)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from codes_in(each)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    return (each for inner in codes_in(code) for each in dis.get_instructions(inner) if each.opname != "EXTENDED_ARG")


def _without_docstring(body: list[ast.stmt]) -> list[ast.stmt]:
    return [each for each in body if not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant))]


class _Dump:
    """`ast.dump` differs between versions of Python. With no `outer`, every name may be an outer one."""

    def __init__(self, outer: Container[str] | None = None, is_ours: Callable[[Chain], bool] = lambda _: False) -> None:
        self._outer, self._is_ours = outer, is_ours
        self._numbers: dict[str, int] = {}
        self._uses: dict[Chain, None] = {}
        self._nodes: list[ast.AST] = []

    def outline(self, parts: list[Any]) -> Outline:
        text, imports = digest(self._dump(parts)), dict[str, list[Import]]()
        for name, imported in (each for node in self._nodes for each in imports_in(node)):
            imports.setdefault(name, []).append(imported)
        uses = [each for each in self._uses if self._outer is None or each[0] in self._outer or each[0] in imports]
        return Outline(text, uses, imports, self._nodes)

    def _dump(self, node: Any, *, in_class: bool = False) -> object:
        if isinstance(node, list):
            return [self._dump(each, in_class=in_class) for each in node]
        if not isinstance(node, ast.AST):
            return node
        if isinstance(node, ast.Call) and self._is_ours(chain_of(node.func)):
            return self._dump([node.func, [each for each in node.keywords if each.arg in _TAKES_CODE]])
        self._nodes.append(node)
        if chain := chain_of(node):
            if chain[1:] or isinstance(node.ctx, ast.Load):  # type: ignore[attr-defined]
                self._uses[chain] = None
            is_outer = self._outer is not None and chain[0] in self._outer
            return self._numbers.setdefault(chain[0], len(self._numbers)) if is_outer else chain[0], *chain[1:]
        fields = {name: value for name, value in ast.iter_fields(node) if name not in _NO_MEANING}
        match node:
            case ast.Constant(value):
                return (hex(value) if type(value) is int else repr(value),)
            case ast.AnnAssign(target, annotation, value) if in_class:  # validators and serializers read these
                texts = [each.value for each in ast.walk(annotation) if isinstance(each, ast.Constant)]
                self._uses |= {(word,): None for text in texts if isinstance(text, str) for word in _words(text)}
                fields["annotation"] = annotation
            case ast.AnnAssign(target, _, value):
                return self._dump(ast.Assign([target], value) if value else ast.Pass())
            case ast.arg(annotation=ast.expr() as annotation) if self._outer is None:  # a decorator may read it
                fields["annotation"] = annotation
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                fields["body"] = _without_docstring(node.body)
            case ast.JoinedStr(values):
                fields["values"] = [each for each in values if getattr(each, "value", None) != ""]
        is_class, present = (
            isinstance(node, ast.ClassDef),
            (each for each in fields.items() if each[1] not in (None, [])),
        )
        return type(node).__name__, [(name, self._dump(value, in_class=is_class)) for name, value in present]


def _words(text: str) -> list[str]:
    """The names in a quoted annotation. A `Literal`'s text has none that exist."""
    return "".join(each if each.isalnum() or each == "_" else " " for each in text).split()
