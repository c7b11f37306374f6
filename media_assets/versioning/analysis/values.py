"""Digests of values. A library's object is opaque: what it holds is looked at only where nothing else can tell."""

import argparse
import copyreg
import dataclasses
import enum
import functools
import hashlib
import inspect
import os
import re
from abc import ABC, abstractmethod
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import ItemsView, Iterable, KeysView, MutableMapping, ValuesView
from contextlib import suppress
from pathlib import PurePath
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
    SimpleNamespace,
    UnionType,
)
from typing import Any, NamedTuple, Self, Union, get_args, get_origin

from media_assets.versioning.analysis.syntax import outline_bytecode
from media_assets.versioning.digest import digest
from media_assets.versioning.project import OURS, Codebase, package_of
from media_assets.versioning.secrets import is_secret

_VALUE_MODULES = {"datetime", "decimal", "fractions", "ipaddress", "operator", "zoneinfo", "uuid", "builtins"}
_RECORDS = (SimpleNamespace, argparse.Namespace)
LOGGING = {"logging", "loguru", "structlog"}
_PLAIN_BASES = {"builtins", "abc", "typing", "collections", "enum", "pydantic", "pydantic_settings", "msgspec"}


class UnreadableError(Exception):
    """An object holds something, such as a socket, that has no content."""


class _Seen(NamedTuple):
    value: object
    """Held, so that its id is not reused."""
    digest: str
    link: int | None
    opaque: list[object]


class Describer(ABC):
    """A digest says nothing of the globals that a function uses. Which those are is noted, in order, in `links`."""

    def __init__(self, project: Codebase) -> None:
        self.project = project
        self.links: list[object] = []
        self.opaque: list[object] = []
        self.caches: list[Any] = []
        self.inert: list[type] = []
        self.libraries: dict[str, set[str]] = {}
        """The modules that things come from, with the names that are used of each. "" stands for any."""
        self.is_deep = False
        self._seen: MutableMapping[tuple[int, bool], _Seen] = {}

    @abstractmethod
    def _text(self, text: str) -> str: ...

    @abstractmethod
    def _definition(self, value: FunctionType | type | ModuleType) -> str:
        """Of the project's."""

    @abstractmethod
    def _hidden_attributes(self, cls: type) -> set[str]:
        """Those that count by their statements."""

    @abstractmethod
    def _blank(self) -> Self: ...

    def _apart(self) -> Self:
        """One that leaves no trace on this one."""
        other = self._blank()
        other._seen = ChainMap({}, self._seen)
        return other

    def describe(self, value: Any) -> str:
        kind = type(value)
        if kind is str:
            return repr(self._text(value))
        if value is None or value is ... or kind in (bool, int, float, complex):
            return hex(value) if kind is int else repr(value)
        if kind in (tuple, list) and len(value) < 9 and all(type(each) in (str, int, float) for each in value):
            return f"{kind.__name__}({','.join(map(self.describe, value))})"  # too small to be worth remembering
        key, links, opaque = (id(value), self.is_deep), len(self.links), len(self.opaque)
        if seen := self._seen.get(key):
            self.links += [] if seen.link is None else [("again", seen.link)]
            self.opaque += seen.opaque
            return seen.digest
        self._seen[key] = _Seen(value, "cycle", links, [])
        try:
            text = self._describe(value)
        finally:
            del self._seen[key]
        held = list({id(each): each for each in self.opaque[opaque:]}.values())
        self._seen[key] = _Seen(value, text, links if len(self.links) > links else None, held)
        return text

    def all(self, *values: object) -> str:
        return digest(*map(self.describe, values))

    def deeply(self, value: object) -> str | None:
        """With all that pickling would send of an opaque object. None if that cannot be pickled."""
        was_deep, self.is_deep = self.is_deep, True
        try:
            return self.describe(value)
        except (UnreadableError, RecursionError):
            return None
        finally:
            self.is_deep = was_deep

    def library(self, module: object, name: str = "", used: str = "") -> str:
        """Without the private part of its module's name, which changes between a library's releases."""
        self.libraries.setdefault(str(module), set()).add(used or ("" if name == module else name))
        return f"{str(module).lstrip('_').partition('._')[0]}.{name}"

    def _describe(self, value: Any) -> str:
        kind, project = type(value), self.project
        if kind in (bytes, bytearray):
            return hashlib.sha256(value).hexdigest()
        if kind in (tuple, list):
            return self.all(kind.__name__, *value)
        if issubclass(kind, ModuleType):
            return (
                self._definition(value) if project.owns(vars(value)) else self.library(value.__name__, value.__name__)
            )
        if issubclass(kind, type):
            is_own = project.owns_class(value)
            return self._definition(value) if is_own else self.library(value.__module__, value.__qualname__)
        if kind is FunctionType and project.owns(value.__globals__):
            return self._definition(value)
        if project.owns_class(kind):
            return self._instance(value)
        if kind not in (staticmethod, classmethod) and inspect.getattr_static(value, "__wrapped__", None) is not None:
            return self._wrapper(value)
        if kind is FunctionType:
            return self.all(self.library(value.__globals__.get("__name__"), value.__code__.co_qualname), closure(value))
        if package_of(kind.__module__) in {*LOGGING, "_thread"} or inspect.getattr_static(value, "technique", None):
            self.inert.append(kind)
            return kind.__name__  # loggers, locks and nodes change no result
        if value is os.environ:
            return "environment"
        if (content := _content(value, self._apart)) is not None:
            return self.all(None if get_origin(value) else kind, content)
        held = state(value)
        if kind in _RECORDS or dataclasses.is_dataclass(kind) or hasattr(kind, "__pydantic_fields__"):
            return self.all(kind, _without_secrets(value, held))
        self.opaque.append(value)
        is_simple = all(name[0] != "_" and type(each) in (str, int, float, bool) for name, each in held.items())
        return self.all(kind, _pickled(value) if self.is_deep else held if is_simple else None)

    def _instance(self, value: object) -> str:
        kind, held = type(value), _without_secrets(value, state(value))
        if isinstance(value, enum.Enum):
            return self.all(kind, value.name, value.value)
        hidden = self._hidden_attributes(kind)
        bases = {package_of(base.__module__) for base in kind.__mro__ if not self.project.owns_class(base)}
        if hidden or bases - _PLAIN_BASES:
            self.opaque.append(value)
        if bases - _PLAIN_BASES and not self.is_deep:
            hidden = hidden | {name for name in held if name.startswith("_")}
        return self.all(kind, _content(value, self._apart), {k: v for k, v in held.items() if k not in hidden})

    def _wrapper(self, value: Any) -> str:
        if isinstance(registry := inspect.getattr_static(value, "registry", None), MappingProxyType):
            return self.all(registry)  # of functools.singledispatch
        maker = value.__globals__.get("__name__") if type(value) is FunctionType else type(value).__module__
        if package_of(maker) in (OURS, "functools", "contextlib"):
            self.caches += [value] if hasattr(type(value), "cache_clear") else []
            return self.describe(value.__wrapped__)
        if not self.project.owns(getattr(inspect.unwrap(value), "__globals__", {"__name__": "builtins"})):
            return self.describe(value.__wrapped__)
        self.opaque.append(value)
        settings = (closure(value) if type(value) is FunctionType else state(value)) if self.is_deep else None
        return self.all(self.library(maker), value.__wrapped__, settings)


def _content(value: Any, apart: Any) -> object:
    """What a value of a known type holds, in simpler values; None for any other type."""
    match value:
        case enum.Enum():
            return value.name, value.value
        case dict() | MappingProxyType() | ChainMap() | UserDict():
            return [*value.items()], getattr(value, "default_factory", None) if isinstance(value, dict) else None
        case set() | frozenset():
            other = apart()
            return sorted(value, key=lambda each: (other.describe(each), getattr(each, "__qualname__", "")))
        case tuple():  # a record may refuse to be iterated
            return [*tuple.__iter__(value)], getattr(type(value), "_fields", None)
        case list() | deque() | UserList() | KeysView() | ValuesView() | ItemsView():
            return [*value], getattr(type(value), "_fields", None)
        case PurePath():
            return value.as_posix()
        case re.Pattern():
            return value.pattern, value.flags
        case CodeType():
            return outline_bytecode(value).text
        case functools.partial() | functools.partialmethod():
            return value.func, value.args, value.keywords
        case MethodType():
            return value.__func__, value.__self__
        case BuiltinMethodType():
            return value.__name__, value.__self__
        case staticmethod() | classmethod():
            return value.__func__
        case property():
            return value.fget, value.fset, value.fdel
        case functools.cached_property():
            return value.func
        case functools.singledispatchmethod():
            return value.dispatcher
        case dataclasses.Field():
            return value.default, value.default_factory, value.metadata
    if (origin := get_origin(value)) in (Union, UnionType):  # one type from Python 3.14 on
        return "union", get_args(value)
    return (origin, get_args(value)) if origin else _library_content(value)


def _library_content(value: Any) -> object:
    """Types are told by name, so that no library is imported."""
    kind = type(value)
    bases = {f"{package_of(base.__module__)}.{base.__name__}" for base in kind.__mro__}
    if bases & {"pydantic.SecretStr", "pydantic.SecretBytes", "pydantic.Secret"}:
        return "secret"
    if bases & {"numpy.ndarray", "numpy.generic"}:
        return value.dtype, value.shape, value.tolist() if value.dtype.hasobject else _hashed(value.tobytes())
    if bases & {"numpy.dtype", "numpy.ufunc", "polars.DataType", "pyarrow.DataType", "torch.dtype", "typing.TypeVar"}:
        return repr(value)
    if "polars.DataFrame" in bases:
        return value.get_columns()
    if "polars.Series" in bases:
        return value.name, value.dtype, (value.to_physical() if value.dtype.is_temporal() else value).to_list()
    if bases & {"pandas.DataFrame", "pandas.Series"}:
        return value.to_csv()
    if "PIL.Image" in bases:
        return value.mode, value.size, value.getpalette(), _hashed(value.tobytes())
    if bases & {"pydantic._BaseUrl", "pydantic._BaseMultiHostUrl"}:
        return str(value)
    if bases & {"pydantic.FieldInfo", "pydantic.ModelPrivateAttr"}:
        return [*value.__repr_args__()]
    if bases & {"array.array", "builtins.memoryview"}:
        return value.tolist()
    if "_struct.Struct" in bases:
        return value.format
    if bases & {"builtins.method_descriptor", "builtins.wrapper_descriptor", "builtins.member_descriptor"}:
        return value.__qualname__
    if "builtins.method-wrapper" in bases:
        return value.__name__, value.__self__
    for scalar in (str, bytes, int, float):
        if isinstance(value, scalar):
            return scalar.__getnewargs__(value)  # type: ignore[arg-type]
    if kind.__module__ in _VALUE_MODULES and kind is not object and not hasattr(kind, "__next__"):
        with suppress(Exception):
            return value.__reduce_ex__(2)[1:3]
    return None


def _pickled(value: Any) -> object:
    try:
        if any(base.__module__ == "torch" and base.__name__ == "Tensor" for base in type(value).__mro__):
            numbers = value.detach().cpu()  # its pickle holds its address
            return value.dtype, (numbers.float() if "bfloat" in str(value.dtype) else numbers).numpy()
        reduce = copyreg.dispatch_table.get(type(value))
        parts: Any = reduce(value) if reduce else value.__reduce_ex__(4)
        return [list(each) if hasattr(each, "__next__") else each for each in parts]
    except Exception as error:
        raise UnreadableError from error


def _hashed(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()  # so that no copy of a large array is kept


def is_settings(cls: type) -> bool:
    return any(base.__name__ == "BaseSettings" for base in cls.__mro__)


def _without_secrets(value: object, held: dict[str, Any]) -> dict[str, Any]:
    if not is_settings(type(value)):
        return held
    return {name: each for name, each in held.items() if not (is_secret(name) and isinstance(each, str | None))}


def state(value: object) -> dict[str, Any]:
    """An object's attributes, read without running its code."""
    held: dict[str, Any] = {}
    with suppress(AttributeError, TypeError):
        held.update(object.__getattribute__(value, "__dict__"))
    for base in type(value).__mro__:
        has_slots = "__slots__" in vars(base) or "__struct_fields__" in vars(base)
        for name, member in vars(base).items():
            if isinstance(member, functools.cached_property):
                held.pop(name, None)
            elif has_slots and inspect.ismemberdescriptor(member):
                with suppress(AttributeError):
                    held[name] = member.__get__(value)
    return {name: held[name] for name in _meaningful(held)}


def _meaningful(names: Iterable[object]) -> list[str]:
    kept = ("__wrapped__", "__pydantic_extra__", "__pydantic_private__")
    return sorted(name for name in names if isinstance(name, str) and (name in kept or not is_special(name)))


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def closure(function: FunctionType) -> dict[str, object]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values
