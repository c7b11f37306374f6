"""Which attributes of a class or its objects count."""

import ast
import enum
import sys
from collections.abc import Collection, Iterator, Mapping
from types import FunctionType

from media_assets.versioning.analysis.source import source_of
from media_assets.versioning.analysis.statements import Effects, is_empty
from media_assets.versioning.analysis.syntax import Function, chain_of
from media_assets.versioning.analysis.values import is_special
from media_assets.versioning.analysis.volatility import varies_by_itself
from media_assets.versioning.project import package_of


def members_of(cls: type, declared: Collection[str] | None) -> Iterator[tuple[str, object]]:
    """Without what Python and libraries add, which changes between their releases. `declared` is from its source."""
    members: Mapping[str, enum.Enum] = cls.__members__ if isinstance(cls, enum.EnumType) else {}
    yield "<members>", [(name, each.value) for name, each in members.items()]
    for name, value in vars(cls).items():
        if is_special(name) and type(value) is FunctionType:
            is_kept = name in (declared or ()) or _is_written(value, f"{cls.__name__}.{name}")
        elif name.startswith("_"):
            is_kept = name in declared if declared is not None else not (name.endswith("_") or name == "_abc_impl")
        else:
            is_kept = name not in members
        if is_kept:
            yield name, value


def lazy_attributes(cls: ast.ClassDef) -> set[str]:
    """Those that start empty, and that a method fills after a look at them."""
    empty, lazy = {name for name, value in _assignments(cls) if is_empty(value)}, set[str]()
    for method in (each for each in cls.body if isinstance(each, Function) and not each.name.startswith("__init")):
        nodes = list(ast.walk(method))
        looks = [each for each in nodes if isinstance(each, ast.BoolOp | ast.Try | ast.AugAssign)]
        tests = [each.test for each in nodes if isinstance(each, ast.If) and not isinstance(each.body[0], ast.Raise)]
        tested = {each.attr for test in (*looks, *tests) for each in ast.walk(test) if isinstance(each, ast.Attribute)}
        lazy |= {chain[1] for chain in Effects(nodes).fills if len(chain) > 1} & tested & empty
    return lazy


def volatile_attributes(cls: ast.ClassDef) -> set[str]:
    return {name for name, value in _assignments(cls) if varies_by_itself(value)}


def _assignments(cls: ast.ClassDef) -> Iterator[tuple[str, ast.expr]]:
    for node in ast.walk(cls):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if (chain := chain_of(target)) and (node in cls.body or len(chain) == 2):
                    yield chain[-1], node.value


def _is_written(method: FunctionType, qualname: str) -> bool:
    if package_of(method.__globals__.get("__name__")) in sys.stdlib_module_names or "annotate" in qualname:
        return False
    code = method.__code__
    return code.co_qualname.endswith(qualname) or source_of(method.__globals__).outline(code) is not None
