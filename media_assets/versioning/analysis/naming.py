"""The files and variables that code names. This is how a native reader, which opens files unseen, is followed."""

import ast
import glob
import inspect
import operator
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from media_assets.versioning import reads
from media_assets.versioning.analysis.scope import Scope
from media_assets.versioning.analysis.syntax import chain_of
from media_assets.versioning.analysis.values import is_settings
from media_assets.versioning.project import OURS

_PURE: dict[str, Callable[..., Any]] = {
    **{name: getattr(os.path, name) for name in ("join", "dirname", "abspath", "realpath", "expanduser")},
    "Path": Path,
    "str": str,
    "fspath": str,
    "getenv": os.getenv,
}
_PURE_METHODS = {"joinpath", "with_name", "with_suffix", "resolve", "absolute", "expanduser", "as_posix", "format"}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {ast.Add: operator.add, ast.Div: operator.truediv}


def is_environment(value: object) -> bool:
    return value is os.environ or (type(value) is dict and "PATH" in value and value["PATH"] == os.environ.get("PATH"))


def variable_in(node: ast.AST, scope: Scope) -> str | None:
    """The variable that an expression asks for."""
    match node:
        case ast.Call(function, [key, *_]) if chain_of(function)[-1:] == ("getenv",):
            pass
        case (
            ast.Call(ast.Attribute(holder, "get"), [key, *_])
            | ast.Subscript(holder, key, ast.Load())
            | ast.Compare(key, [ast.In() | ast.NotIn()], [holder])
        ) if chain_of(holder)[-1:] == ("environ",) or is_environment(_value(holder, scope)):
            pass
        case _:
            return None
    return name if isinstance(name := _value(key, scope), str) else None


def variables_set_in(nodes: Sequence[ast.AST]) -> Iterator[str]:
    for node in nodes:
        match node:
            case ast.Subscript(holder, ast.Constant(str(name)), ast.Store()) | ast.Call(
                ast.Attribute(holder, "setdefault"), [ast.Constant(str(name)), *_]
            ) if chain_of(holder)[-1:] == ("environ",):
                yield name


def named_through(
    nodes: Sequence[ast.AST], scope: Scope, *, always: bool = False, depth: int = 4
) -> Iterator[tuple[str, str]]:
    """Also what the project's functions name when they get a path from this code, or with `always`, in any case."""
    scope = scope._replace(cells=(known := dict(scope.cells)))
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value) if isinstance(text := _value(value, scope), str | PurePath):
                known.setdefault(name, text) if name not in scope.namespace else None
            case ast.Call(function, arguments, keywords) if depth:
                for found in scope.find(chain_of(function)) if always else ():
                    yield from (
                        settings_of(found.value) if isinstance(found.value, type) and is_settings(found.value) else ()
                    )
                for inner, body in scope.called(chain_of(function)):
                    names = [each.arg for each in body if isinstance(each, ast.arg) and each.arg != "self"]
                    given = [*zip(names, arguments, strict=False), *((each.arg or "", each.value) for each in keywords)]
                    paths = {n: path for n, each in given if isinstance(path := _value(each, scope), str | PurePath)}
                    if paths or always:
                        inner = inner._replace(cells={**inner.cells, **paths})
                        yield from named_through(body, inner, always=always, depth=depth - 1)
    yield from _named_in(nodes, scope)


def _named_in(nodes: Sequence[ast.AST], scope: Scope) -> Iterator[tuple[str, str]]:
    """Kinds of read, each with a variable's name or with text that may be a path."""
    has_environment = any(chain_of(node)[1:2] == ("environ",) for node in nodes)
    skipped: set[ast.AST] = set()
    for node in nodes:
        if variable := variable_in(node, scope):
            yield reads.VARIABLE, variable
        if isinstance(node, ast.Call):
            yield from _in_bulk(node, scope, has_environment)
            for kind, argument in _arguments(node, scope):
                if isinstance(path := _value(argument, scope), str | PurePath):
                    skipped.update(() if kind == reads.TREE else ast.walk(argument))
                    if kind == reads.WRITTEN or (kind and (isinstance(path, PurePath) or "/" in path)):
                        yield kind, str(path)
        elif isinstance(node, ast.Compare):
            skipped.update(ast.iter_child_nodes(node))
        if node not in skipped and isinstance(path := _value(node, scope), str | PurePath):
            yield reads.FILE, str(path)


def _in_bulk(call: ast.Call, scope: Scope, has_environment: bool) -> Iterator[tuple[str, str]]:
    """For calls that take many variables or files at once, or one of many."""
    name, found = "".join(chain_of(call.func, through=True)[-1:]), scope.find(chain_of(call.func))
    first = _value(call.args[0], scope) if call.args else None
    if name == "dotenv_values":
        yield reads.VARIABLE, f"*={first or '.env'}"
    elif name == "startswith" and has_environment and isinstance(first, str):
        yield reads.VARIABLE, f"{first}*"
    elif name in ("listdir", "scandir") and first:
        yield reads.LISTING, str(first)
    elif isinstance(first, str) and (name == "system" or any(each.library == "subprocess" for each in found)):
        yield from ((reads.FILE, word) for word in first.split())
    elif call.args and isinstance(call.args[0], ast.JoinedStr) and first is None and not reads.WRITES.search(name):
        parts = (
            _value(each.value if isinstance(each, ast.FormattedValue) else each, scope) for each in call.args[0].values
        )
        pattern = "".join("*" if each is None else glob.escape(str(each)) for each in parts)
        if re.fullmatch(r"[^*]+/[^/]*\.\w+", pattern) and any(reads.is_library(each.library) for each in found):
            yield reads.TREE, pattern


def _arguments(call: ast.Call, scope: Scope) -> Iterator[tuple[str, ast.expr]]:
    """Those that name an output, a folder for a library to read, or (with no kind) no file at all."""
    name, found = getattr(call.func, "attr", None) or getattr(call.func, "id", ""), scope.find(chain_of(call.func))
    modes = [_value(each, scope) for each in (*call.args[:2], *(each.value for each in call.keywords))]
    is_own = any(scope.called(chain_of(call.func)))
    if isinstance(call.func, ast.Attribute) and name in ("write_text", "write_bytes", "touch"):
        yield reads.WRITTEN, call.func.value
    elif name == "open" and any(re.fullmatch("[wax][bt+]*", str(each)) for each in modes):
        yield reads.WRITTEN, call.args[0] if isinstance(call.func, ast.Name) else call.func.value  # type: ignore[attr-defined]
    elif any(each.library == OURS for each in found) and not is_own and name != "from_file":
        yield from (("", each) for each in call.args)
        yield from ((reads.TREE if each.arg == "model" else "", each.value) for each in call.keywords)
    elif reads.WRITES.search(name) and not is_own:
        yield from ((reads.WRITTEN, each) for each in call.args)
    elif not is_own and any(reads.is_library(each.library) for each in found):
        yield from ((reads.TREE, each) for each in call.args[:1])
    yield from ((reads.WRITTEN, each.value) for each in call.keywords if reads.WRITES.search(each.arg or ""))


def settings_of(cls: Any) -> Iterator[tuple[str, str]]:
    """What a class of pydantic-settings asks for. It does so in a copy of the whole environment."""
    for name, field in cls.model_fields.items():
        aliases = getattr(field.validation_alias, "choices", [field.validation_alias])
        kind = reads.SECRET if "Secret" in repr(field.annotation) else reads.VARIABLE
        for each in (cls.model_config.get("env_prefix", "") + name, *aliases):
            if each is not None:
                yield kind, str(getattr(each, "path", [each])[0]).upper()
    files = cls.model_config.get("env_file") or ()
    yield from ((reads.DOTENV, str(each)) for each in ([files] if isinstance(files, str | PurePath) else files))


def _value(node: ast.AST, scope: Scope) -> Any:
    """What an expression gives, if that can be told without running the user's code. Otherwise None."""
    with suppress(Exception):
        return _evaluate(node, scope)
    return None


def _evaluate(node: ast.AST, scope: Scope) -> Any:
    def plain(each: ast.AST) -> Any:
        if not isinstance(value := _evaluate(each, scope), str | int | PurePath):
            raise TypeError
        return value

    match node:
        case ast.Constant(value) | ast.Expr(ast.Constant(value)):
            return value
        case ast.Name() | ast.Attribute() if (found := scope.find(chain_of(node))) and not found[0].rest:
            return found[0].value
        case ast.Attribute(inner, name):
            holder = _evaluate(inner, scope)
            return getattr(holder, name) if isinstance(holder, PurePath) else inspect.getattr_static(holder, name)
        case ast.Subscript(inner, key) if type(holder := _evaluate(inner, scope)) in (dict, list, tuple):
            return holder[plain(key)]
        case ast.JoinedStr(parts):
            return "".join(
                str(plain(getattr(e, "value", e) if isinstance(e, ast.FormattedValue) else e)) for e in parts
            )
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](plain(left), plain(right))
        case ast.Call(ast.Attribute(inner, name), arguments, []) if name in _PURE_METHODS and "path" not in chain_of(
            inner
        ):
            return getattr(plain(inner), name)(*map(plain, arguments))
        case ast.Call(function, arguments, []):
            return _PURE[chain_of(function)[-1]](*map(plain, arguments))
    raise TypeError
