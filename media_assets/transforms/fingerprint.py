"""A transform's version: a digest of its code and of the project's code and data that it reaches."""

import dataclasses
import enum
import functools
import hashlib
import importlib.metadata
import inspect
import linecache
import os
import platform
import re
import sys
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import ItemsView, Iterable, KeysView, Mapping, MutableMapping, Sequence, ValuesView
from contextlib import suppress
from pathlib import Path, PurePath
from types import BuiltinMethodType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any, get_args, get_origin

from media_assets.errors import DefinitionError
from media_assets.transforms.loaded_code import Project, attributes_after, imports, steps, within

# Names for where code is, what it is called, or what Python and pydantic derive from the rest.
_INCIDENTAL = re.compile(
    r"__(name|qualname|module|doc|file|path|package|spec|loader|cached|builtins|firstlineno|static_attributes|dict"
    r"|weakref|slotnames|annotat\w+|signature|warningregistry|pydantic_(?!extra_|private_)\w+)__"
    r"|_abc_impl|_value2member_map_"
)
# Libraries whose objects are values, which pickling takes apart.
_VALUE_MODULES = {"datetime", "decimal", "fractions", "ipaddress", "operator", "zoneinfo", "uuid", "builtins"}
_CALLING_CONVENTION = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclasses.dataclass
class Reached:
    """The namespaces of the project's modules that count, and the names that are used in each, by its id."""

    namespaces: dict[int, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    names: dict[int, set[str]] = dataclasses.field(default_factory=dict)
    definitions: list[FunctionType | type] = dataclasses.field(default_factory=list)
    opaque: dict[int, object] = dataclasses.field(default_factory=dict)
    """The objects of which only the type counts, by id."""
    has_imports: bool = False
    """Whether a function imports a module of the project as it runs."""

    def add(self, namespace: Mapping[str, Any], *names: str) -> Mapping[str, Any]:
        self.namespaces[id(namespace)] = namespace
        used = self.names.setdefault(id(namespace), set())
        used.update(name.partition(".")[0] for name in names if not _INCIDENTAL.fullmatch(name))
        return namespace


def fingerprint(*values: object, depends_on: Sequence[object] = (), reached: Reached | None = None) -> str:
    """Sixteen hex digits that change when the given callables and options may give other results.

    Names are looked up now, so call it once the modules that define them have finished loading. What counts is
    noted in `reached`.
    """
    if isinstance(depends_on, str | bytes | PurePath | ModuleType):
        raise DefinitionError(f"depends_on takes a list. Pass depends_on=[{depends_on!r}].")
    walk = _Walk(Project({package for value in values if (package := _home_package(value))}))
    walk.reached = reached or walk.reached
    walk.reached.definitions = walk.definitions
    try:
        parts = [[walk.describe(value) for value in values], [_dependency(walk, each) for each in depends_on]]
        # The list grows as it is read, until everything that is reached has been described.
        parts.append([walk.define(each) for each in walk.definitions])
    except RecursionError:
        raise DefinitionError("The function reaches data nested too deeply to fingerprint. Pin version=.") from None
    return _digest(parts)[:16]


class _Walk:
    """Describes values as text. The project's functions and classes are numbered, so their names do not count."""

    def __init__(self, project: Project, *, by_name: bool = False) -> None:
        self.project = project
        self.by_name = by_name
        self.definitions: list[FunctionType | type] = []
        self.opaque: list[type] = []
        self.reached = Reached()
        self.seen: MutableMapping[int, tuple[object, str]] = {}  # holds the object, so that its id is not reused
        self.namespace: Mapping[str, Any] = {}

    def describe(self, value: Any) -> str:
        kind = type(value)
        if kind is int:
            return hex(value)
        if kind is str:
            return repr(self._portable(value))
        if value is None or value is ... or kind in (bool, float, complex):
            return repr(value)
        if id(value) not in self.seen:
            self.seen[id(value)] = value, f"cycle {len(self.seen)}"
            self.seen[id(value)] = value, self._describe(value)
        return self.seen[id(value)][1]

    def define(self, definition: FunctionType | type) -> str:
        if isinstance(definition, type):
            return self._class(definition)
        self.namespace = self.reached.add(definition.__globals__, definition.__qualname__)
        closure = {name: [value] for name, value in _closure(definition).items()}
        code = self._code(definition.__code__, closure)
        return self._all(code, definition.__defaults__, definition.__kwdefaults__, _state(definition))

    def trial(self) -> "_Walk":
        """A walk that leaves no trace on this one, and whose answers do not depend on what it met first."""
        trial = _Walk(self.project, by_name=True)
        trial.seen = ChainMap({}, self.seen)
        return trial

    def _all(self, *values: object) -> str:
        return _digest([self.describe(value) for value in values])

    def _describe(self, value: Any) -> str:
        kind = type(value)
        if kind in (bytes, bytearray):
            return hashlib.sha256(value).hexdigest()
        if kind in (tuple, list):
            return self._all(kind.__name__, *value)
        if issubclass(kind, ModuleType):
            return self._module(value)
        if kind is CodeType:
            return self._code(value, {})
        is_class = issubclass(kind, type)
        if (
            self.project.owns_class(value)
            if is_class
            else kind is FunctionType and self.project.owns(value.__globals__)
        ):
            self.definitions.append(value)
            return _rank(value) if self.by_name else f"definition {len(self.definitions)}"
        if is_class:
            return _library_name(value.__module__, value.__qualname__)
        if self.project.owns_class(kind):
            return self._all(kind, self._content(value), _state(value))
        if _wraps(value) and kind not in (staticmethod, classmethod):
            registry = inspect.getattr_static(value, "registry", None)  # of functools.singledispatch
            return self._all(registry) if isinstance(registry, MappingProxyType) else self.describe(value.__wrapped__)
        if kind is FunctionType:
            name = _library_name(value.__globals__.get("__name__"), value.__code__.co_qualname)
            return self._all(name, _closure(value))
        content = self._content(value)
        if content is None and not self._is_record(value):
            self.opaque.append(kind)
            self.reached.opaque[id(value)] = value
            # A library's callable may be running the user's function, as `numpy.vectorize` does.
            held = _state(value).values() if callable(value) else ()
            return self._all(kind, *(each for each in held if type(each) is FunctionType))
        return self._all(kind, _state(value) if content is None else content)

    def _content(self, value: Any) -> object:
        """What a value of a known type holds, in simpler values; None for any other type."""
        match value:
            case enum.Enum():
                return value.name, value.value
            case dict() | MappingProxyType() | ChainMap() | UserDict():
                return [*value.items()], getattr(value, "default_factory", None) if isinstance(value, dict) else None
            case set() | frozenset():
                return sorted(value, key=lambda each: self.trial().describe(each))
            case tuple() | list() | deque() | UserList() | KeysView() | ValuesView() | ItemsView():
                return [*value], getattr(type(value), "_fields", None)
            case PurePath():
                return value.as_posix()
            case re.Pattern():
                return value.pattern, value.flags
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
        if origin := get_origin(value):
            return origin, get_args(value)
        return _library_content(value)

    def _is_record(self, value: object) -> bool:
        """Whether a library's object is settings, such as a blur radius, and not live, such as a client."""
        kind, state = type(value), _state(value)
        if kind is SimpleNamespace or dataclasses.is_dataclass(kind) or hasattr(kind, "__pydantic_fields__"):
            return True
        if not state or any(name.startswith("_") for name in state):
            return False
        trial = self.trial()
        trial.describe(state)
        return not trial.opaque

    def _module(self, module: ModuleType) -> str:
        namespace = vars(module)
        if self.project.owns(namespace):  # used as a whole, as in `getattr(filters, name)`
            self.reached.add(namespace, *namespace)
            return self._all(_state(module))
        return _library_name(module.__name__, "")

    def _class(self, cls: type) -> str:
        module = sys.modules.get(cls.__module__)
        self.namespace = self.reached.add(vars(module) if module else {}, cls.__qualname__)
        members = sorted((name, value) for name, value in vars(cls).items() if not _INCIDENTAL.fullmatch(name))
        # Field types are behaviour: validators and serializers read them.
        fields: dict[str, Any] = {}
        with suppress(NameError):  # from Python 3.14 they are evaluated only now
            fields = inspect.get_annotations(cls)
        quoted = " ".join(str(getattr(each, "__forward_arg__", each)) for each in fields.values() if _is_quoted(each))
        named = [self.namespace.get(name) for name in re.findall(r"\w+", quoted)]
        return self._all(cls.__name__, type(cls), cls.__bases__, members, fields, named, _pydantic_rules(cls))

    def _code(self, code: CodeType, outer: Mapping[str, list[object]]) -> str:
        body = steps(code)
        scope = {name: [*outer[name]] for name in code.co_freevars if name in outer}
        for name, module, path in imports(body, self.namespace.get("__package__")):
            if top := self.project.load(module):
                self.reached.has_imports |= top.__name__ != "media_assets"
                scope.setdefault(name, []).append(self._follow(top, path, importing=True))
        parts = []
        for index, (op, arg) in enumerate(body):
            reached: list[object] = []
            if op.startswith("LOAD_") and op not in ("LOAD_CONST", "LOAD_ATTR", "LOAD_CLOSURE"):
                reached = scope.get(arg, [])
                if re.search("GLOBAL|NAME", op) and arg in self.namespace and not _INCIDENTAL.fullmatch(arg):
                    self.reached.names.setdefault(id(self.namespace), set()).add(arg)
                    reached, arg = [*reached, self.namespace[arg]], None if op == "LOAD_GLOBAL" else arg
            text = self._code(arg, scope) if isinstance(arg, CodeType) else self.describe(arg)
            parts.append((op, text, [self.describe(self._follow(v, attributes_after(body, index))) for v in reached]))
        count, flags = code.co_argcount + code.co_kwonlyargcount, code.co_flags & _CALLING_CONVENTION
        names = code.co_varnames[: count + bool(flags & inspect.CO_VARARGS) + bool(flags & inspect.CO_VARKEYWORDS)]
        return _digest((names, code.co_argcount, code.co_posonlyargcount, flags, parts))

    def _follow(self, value: Any, path: Iterable[str], *, importing: bool = False) -> object:
        """The value at the end of `module.attr.attr`, so that the rest of the module does not count."""
        for name in path:
            if not issubclass(type(value), ModuleType):
                break
            if not (self.project.owns(vars(value)) or within(value.__name__, "media_assets")):
                break
            if "OPERATION_VERSION" in vars(value) and within(value.__name__, "media_assets.media"):
                break
            if self.project.owns(vars(value)):
                self.reached.add(vars(value), name)
            if _INCIDENTAL.fullmatch(name):
                return name
            if importing and name not in vars(value) and "__path__" in vars(value):
                self.project.load(f"{value.__name__}.{name}")
            try:
                value = getattr(value, name)
            except Exception:  # a lazy module can raise anything; the function will report it
                return "missing", name
        return value

    def _portable(self, text: str) -> str:
        """A path that was built from `__file__`, without the part that says where the project is checked out."""
        file = self.namespace.get("__file__")
        if not (file and os.path.isabs(text) and any("__file__" in line for line in linecache.getlines(file))):
            return text
        folders = Path(file).absolute().parents
        marked = (each for each in folders if os.path.exists(each / "pyproject.toml") or os.path.exists(each / ".git"))
        root = next(marked, None) or next((each for each in folders if not (each / "__init__.py").exists()), folders[0])
        return f"<project>/{Path(text).relative_to(root)}" if Path(text).is_relative_to(root) else text


def _library_content(value: Any) -> object:
    """What a library's data type holds. Types are told by name, so that no library is imported."""
    kind = type(value)
    bases = {f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__}
    if bases & {"numpy.ndarray", "numpy.generic"}:
        return value.dtype, value.shape, value.tolist() if value.dtype.hasobject else value.tobytes()
    if bases & {"numpy.dtype", "numpy.ufunc", "polars.DataType", "pyarrow.DataType", "torch.dtype", "typing.TypeVar"}:
        return repr(value)
    if bases & {"polars.Expr", "polars.LazyFrame"}:
        with suppress(Exception):  # it may hold a Python function that cannot be pickled
            return (value.meta if "polars.Expr" in bases else value).serialize()
    if "polars.DataFrame" in bases:
        return value.get_columns()
    if "polars.Series" in bases:
        return value.name, value.dtype, (value.to_physical() if value.dtype.is_temporal() else value).to_list()
    if bases & {"pandas.DataFrame", "pandas.Series"}:
        return value.to_csv()
    if "PIL.Image" in bases:
        return value.mode, value.size, value.getpalette(), value.tobytes()
    if bases & {"pydantic.FieldInfo", "pydantic.ModelPrivateAttr"}:
        return [*value.__repr_args__()]
    if bases & {"array.array", "builtins.memoryview"}:
        return value.tolist()
    if "_struct.Struct" in bases:
        return value.format
    if bases & {"builtins.method_descriptor", "builtins.wrapper_descriptor"}:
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


def _pydantic_rules(cls: type) -> object:
    if (decorators := vars(cls).get("__pydantic_decorators__")) is None:
        return None
    rules = [(name, each.info) for group in _state(decorators).values() for name, each in group.items()]
    return vars(cls).get("__pydantic_fields__"), rules


def _rank(definition: FunctionType | type) -> str:
    """Orders the members of a set. Lambdas share a name, so their code and captured scalars tell them apart."""
    if isinstance(definition, type):
        return definition.__qualname__
    code = definition.__code__
    scalars = [v for v in (*code.co_consts, *_closure(definition).values()) if type(v) in (str, int, float)]
    return repr((code.co_qualname, code.co_firstlineno, code.co_names, code.co_code, scalars))


def _is_quoted(annotation: object) -> bool:
    return isinstance(annotation, str) or hasattr(type(annotation), "__forward_arg__")


def _state(value: object) -> dict[str, Any]:
    """An object's attributes, read without running its code."""
    state: dict[str, Any] = {}
    with suppress(AttributeError, TypeError):
        state.update(object.__getattribute__(value, "__dict__"))
    for base in type(value).__mro__:
        for name, member in vars(base).items():
            if isinstance(member, functools.cached_property):
                state.pop(name, None)
            elif inspect.ismemberdescriptor(member) and (
                "__slots__" in vars(base) or "__struct_fields__" in vars(base)
            ):
                with suppress(AttributeError):
                    state[name] = member.__get__(value)
    return {name: state[name] for name in sorted(state, key=str) if not _INCIDENTAL.fullmatch(str(name))}


def _closure(function: FunctionType) -> dict[str, object]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


def _wraps(value: object) -> bool:
    return not isinstance(value, type) and inspect.getattr_static(value, "__wrapped__", None) is not None


def _library_name(module: str | None, name: str) -> str:
    if within(str(module), "media_assets.media"):
        return f"{module}.{name} {getattr(sys.modules.get(str(module)), 'OPERATION_VERSION', None)!r}"
    return f"{module}.{name}"


def _home_package(value: Any) -> str | None:
    """The top-level package of a callable that the user passed, which is theirs even in site-packages."""
    passed: list[object] = []
    while not any(value is each for each in passed):
        passed.append(value)
        if isinstance(value, functools.partial):
            value = value.func
        elif isinstance(value, MethodType):
            value = value.__self__
        elif _wraps(value):
            value = value.__wrapped__
    if not any(map(callable, passed)) or (isinstance(value, type) and issubclass(value, BaseException)):
        return None
    package = str(getattr(value, "__module__", None)).partition(".")[0]
    return None if package in {*sys.stdlib_module_names, "numpy", "polars", "PIL"} else package


def _dependency(walk: _Walk, entry: object) -> object:
    if isinstance(entry, PurePath):
        return _path_content(Path(entry).expanduser())
    if isinstance(entry, ModuleType):
        return _module_version(walk, entry)
    trial = _Walk(walk.project)
    trial.describe(entry)
    if trial.opaque:
        raise DefinitionError(
            f"depends_on cannot tell when a {trial.opaque[0].__qualname__} changes. Pass a Path for a file or folder, "
            "a module for a library's version, or plain data such as a model's name."
        )
    return walk.describe(entry)


def _path_content(path: Path, above: tuple[Path, ...] = ()) -> object:
    try:
        if not path.is_dir():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        if (real := path.resolve()) in above:
            return "cycle"
        children = sorted(each for each in path.iterdir() if each.name != "__pycache__")
        found = [
            (each.name, _path_content(each, (*above, real))) for each in children if each.is_file() or each.is_dir()
        ]
        return [(name, content) for name, content in found if content]
    except OSError as error:
        raise DefinitionError(
            f"depends_on names {path}, which cannot be read: {error.strerror}. Restore it, or correct the path."
        ) from error


def _module_version(walk: _Walk, module: ModuleType) -> object:
    if walk.project.owns(vars(module)):  # its version number does not move with its edits
        return walk.describe(module), _distributions(module)
    if module.__name__.partition(".")[0] in sys.stdlib_module_names:
        return module.__name__, platform.python_version()
    if version := _distributions(module) or getattr(module, "__version__", None):
        return module.__name__, str(version)
    raise DefinitionError(f"depends_on found no version of {module.__name__}. Pass a string or the Path of its files.")


def _distributions(module: ModuleType) -> list[str]:
    top = module.__name__.partition(".")[0]
    with suppress(importlib.metadata.PackageNotFoundError):  # the usual case, which needs no scan
        return [importlib.metadata.version(top)]
    return sorted(
        {importlib.metadata.version(name) for name in importlib.metadata.packages_distributions().get(top, ())}
    )


def _digest(parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
