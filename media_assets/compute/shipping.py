"""Getting the user's functions into a worker."""

import importlib
import io
import marshal
import operator
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import cache, partial, reduce
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from media_assets.errors import DefinitionError, MediaAssetsError
from media_assets.versioning.analysis.values import closure
from media_assets.versioning.origin import is_importable, running_modules
from media_assets.versioning.project import Codebase

_PROJECT = Codebase()
_STRUCT_OPTIONS = ("frozen", "eq", "order", "omit_defaults", "forbid_unknown_fields", "array_like", "tag", "tag_field")


def ship(job: object, functions: Iterable[object], owner: str) -> bytes:
    """`job` as bytes.

    The modules of `functions` travel by value, which spares a worker their import, unless they use something that
    cannot be pickled. What a worker cannot import always travels by value.
    """
    homes = {module for function in functions if (module := _home(function))}
    running = {sys.modules.get(each.f_globals.get("__name__", "")) for each in running_modules()}
    running = {each for each in running if each and _PROJECT.owns(vars(each))}
    with suppress(Exception):
        return _Pickler.dumps(job, homes | running)
    try:
        return _Pickler.dumps(job, running)
    except MediaAssetsError:
        raise
    except Exception as error:
        raise DefinitionError(
            f"{owner}: the function cannot be sent to a worker process: {error}. "
            "Create clients, locks and models in setup=, which runs once in each worker."
        ) from error


class Later:
    """A value that is made only if a worker needs it."""

    def __init__(self, make: Callable[[], object]) -> None:
        self._make = cache(make)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ([self._make()], 0)


def import_path() -> list[str]:
    """`sys.path`, and the folders of modules loaded from elsewhere: Dagster extends it only while it imports."""
    roots: dict[str, None] = {}
    for name, module in list(sys.modules.items()):
        if "." not in name and (file := vars(module).get("__file__") if isinstance(module, ModuleType) else None):
            folder = file.rpartition("/")[0]
            roots[folder.rpartition("/")[0] if file.endswith("/__init__.py") else folder] = None
    return list(dict.fromkeys([*sys.path, *roots]))


def _home(function: object) -> ModuleType | None:
    while isinstance(function, partial):
        function = function.func
    module = sys.modules.get(getattr(function, "__module__", ""))
    return module if module and _PROJECT.owns(vars(module)) else None


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    @classmethod
    def dumps(cls, value: object, by_value: set[Any]) -> bytes:
        buffer, registered = io.BytesIO(), cloudpickle.list_registry_pickle_by_value()
        with ExitStack() as stack:
            for module in (each for each in by_value if each.__name__ not in registered):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            cls(buffer).dump(value)
        return buffer.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle drops the file name, which a traceback needs
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, FunctionType) and _is_imported(value.__globals__):
            module = value.__globals__["__name__"]
            found: Any = sys.modules[module]
            for name in value.__qualname__.split("."):
                found = getattr(found, name, None)
            if getattr(found, "__wrapped__", found) is value and found is not value:
                return _wrapped, (module, value.__qualname__)
            if found is not value:  # cloudpickle would give it a copy of its globals
                names = (
                    "__defaults__",
                    "__kwdefaults__",
                    "__dict__",
                    "__name__",
                    "__qualname__",
                    "__doc__",
                    "__module__",
                )
                state = closure(value), {name: getattr(value, name) for name in names}
                return _function, (value.__code__, module), state, None, None, _fill
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented and hasattr(value, "__struct_fields__"):  # cloudpickle would lose its fields
            return _struct(value)
        return reduced


def _is_imported(namespace: dict[str, Any]) -> bool:
    is_by_value = namespace.get("__name__") in cloudpickle.list_registry_pickle_by_value()
    return not is_by_value and _PROJECT.owns(namespace) and is_importable(namespace)


def _wrapped(module: str, name: str) -> Any:
    return reduce(getattr, name.split("."), importlib.import_module(module)).__wrapped__


def _function(code: CodeType, module: str) -> FunctionType:
    cells = tuple(CellType() for _ in code.co_freevars)
    return FunctionType(code, vars(importlib.import_module(module)), closure=cells)


def _fill(function: FunctionType, state: tuple[dict[str, object], dict[str, object]]) -> None:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name in state[0]:
            cell.cell_contents = state[0][name]
    for name, value in state[1].items():
        setattr(function, name, value)


def _struct(cls: Any) -> tuple[Any, ...]:
    import msgspec

    fields = [msgspec.structs.astuple(each) for each in msgspec.structs.fields(cls)]
    options = {name: getattr(cls.__struct_config__, name) for name in _STRUCT_OPTIONS} | {"bases": cls.__bases__}
    methods = FunctionType, property, classmethod, staticmethod
    members = {name: each for name, each in vars(cls).items() if isinstance(each, methods)}
    return _define_struct, (cls.__name__, fields, options), members, None, None, _set_all


def _define_struct(name: str, fields: list[tuple[Any, ...]], options: dict[str, Any]) -> type:
    import msgspec

    field: Any = msgspec.field
    made = [
        (each, kind, field(name=encoded, default=default, default_factory=factory))
        for each, encoded, kind, default, factory in fields
    ]
    return msgspec.defstruct(name, made, **options)


def _set_all(cls: type, members: dict[str, object]) -> None:
    for name, value in members.items():
        setattr(cls, name, value)
