"""What the names in a piece of code stand for, found without running the user's code."""

import ast
import builtins
import importlib.util
import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from media_assets.versioning.analysis.source import outline_of
from media_assets.versioning.analysis.syntax import Chain, Import
from media_assets.versioning.analysis.values import closure
from media_assets.versioning.project import OURS, Codebase, Namespace, package_of

DECODERS = ("images", "pdf", "audio", "video")


class Unloaded(NamedTuple):
    """A library that a function imports as it runs."""

    module: str


class Found(NamedTuple):
    value: Any
    rest: Chain
    """The attributes that follow."""
    namespace: Namespace | None = None
    """Where the value is a global of the project: that module's, and its name there."""
    name: str = ""

    @property
    def library(self) -> str:
        """The package that it comes from."""
        if isinstance(self.value, Unloaded):
            return package_of(self.value.module)
        if isinstance(self.value, ModuleType):
            return package_of(self.value.__name__)
        return package_of(
            (
                self.value if inspect.isroutine(self.value) or isinstance(self.value, type) else type(self.value)
            ).__module__
        )


MISSING = "<missing>"


class Scope(NamedTuple):
    project: Codebase
    namespace: Namespace
    cells: Mapping[str, object] = {}
    imports: Mapping[str, list[Import]] = {}

    @classmethod
    def of(cls, project: Codebase, function: FunctionType) -> "Scope":
        return cls(project, function.__globals__, closure(function), outline_of(function).imports)

    def find(self, chain: Chain) -> list[Found]:
        """There are several where a name is imported in several ways."""
        if not chain:
            return []
        name, rest = chain[0], chain[1:]
        if name in self.imports:
            return [self.imported(each, rest) for each in self.imports[name]]
        if name in self.cells:
            return [self._follow(Found(self.cells[name], rest))]
        if name not in self.namespace and hasattr(builtins, name):
            return [Found(getattr(builtins, name), rest)]
        return [self._follow(Found(self.namespace.get(name, MISSING), rest, self.namespace, name))]

    def absolute(self, module: str) -> str:
        with suppress(ImportError, TypeError):
            return importlib.util.resolve_name(module, self.namespace.get("__package__"))
        return module

    def imported(self, what: Import, rest: Chain = ()) -> Found:
        name, path = self.absolute(what.module), what.path
        if (module := self.project.load(name)) and path == ("",):
            module, path = self.project.load(package_of(name)), ()
        return self._follow(Found(module, (*path, *rest))) if module else Found(Unloaded(name), (*path, *rest))

    def called(self, chain: Chain) -> Iterator[tuple["Scope", list[ast.AST]]]:
        """The body of the project's function, or constructor, that a call runs."""
        for found in self.find(chain):
            value = inspect.getattr_static(found.value, found.rest[0], None) if found.rest else found.value
            value = inspect.getattr_static(value, "__init__", None) if isinstance(value, type) else value
            while inner := inspect.getattr_static(value, "__wrapped__", None):
                value = inner
            if type(value) is FunctionType and self.project.owns(value.__globals__):
                yield Scope.of(self.project, value), outline_of(value).nodes

    def is_ours(self, chain: Chain) -> bool:
        """Whether it names a part of this package other than a decoder."""
        return any(
            each.library == OURS and not {*chain} & {*DECODERS} and not isinstance(each.value, type)
            for each in self.find(chain)
            if not self.project.owns(getattr(each.value, "__globals__", {"__name__": OURS}))
        )

    def _follow(self, found: Found) -> Found:
        """To the end of `module.attr.attr`, so that the rest of the module does not count."""
        while isinstance(module := found.value, ModuleType) and found.rest:
            name, rest, namespace = found.rest[0], found.rest[1:], vars(module)
            if self.project.owns(namespace):
                if name not in namespace and "__path__" in namespace:
                    self.project.load(f"{module.__name__}.{name}")
                name = "__getattr__" if name not in namespace and "__getattr__" in namespace else name
                found = Found(namespace.get(name, MISSING), rest, namespace, name)
            elif package_of(module.__name__) == OURS and name in ("media", *DECODERS):
                found = Found(getattr(module, name), rest)
            else:
                break
        return found
