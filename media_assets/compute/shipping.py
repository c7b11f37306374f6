"""Getting the user's functions into a worker."""

import importlib
import io
import marshal
import os
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from media_assets.errors import DefinitionError


def ship(job: object, functions: Iterable[object], owner: str) -> bytes:
    """`job` as bytes.

    The modules of `functions` travel by value, so a worker runs the code that was fingerprinted and does not import
    the pipeline's file, and Dagster with it. If they use something that cannot be pickled, it does import that file.
    """
    modules = {module for function in functions if (module := _home(function))}
    modules = {module for module in modules if module.__name__ not in cloudpickle.list_registry_pickle_by_value()}
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return _ByValue.dumps(job)
    except Exception:
        pass
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    try:
        return _ByName.dumps(job)
    except Exception as error:
        raise DefinitionError(
            f"{owner}: the function cannot be sent to a worker process: {error}. "
            "Create clients, locks and models in setup=, which runs once in each worker."
        ) from error


def dump(value: object, file: object) -> None:
    """Pickle a value apart from the job that is being shipped, so that a worker can leave it unread."""
    (_ByValue if cloudpickle.list_registry_pickle_by_value() else _ByName)(file).dump(value)


def import_path() -> list[str]:
    """`sys.path`, and the folders of modules loaded from elsewhere: Dagster extends it only while it imports."""
    roots: dict[str, None] = {}
    for name, module in list(sys.modules.items()):
        if "." not in name and (file := vars(module).get("__file__") if isinstance(module, ModuleType) else None):
            folder = file.rpartition("/")[0]
            roots[folder.rpartition("/")[0] if file.endswith("/__init__.py") else folder] = None
    return list(dict.fromkeys([*sys.path, *roots]))


def is_library(file: str | None) -> bool:
    """Whether a module's file is Python's, this package's or an installed one's."""
    return not file or file.startswith(_libraries()) or "/site-packages/" in file or "/dist-packages/" in file


@cache
def _libraries() -> tuple[str, ...]:
    return sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), os.path.dirname(os.path.dirname(__file__)) + "/"


def _home(function: object) -> ModuleType | None:
    while isinstance(function, partial):
        function = function.func
    module = sys.modules.get(getattr(function, "__module__", ""))
    file = getattr(module, "__file__", None) or ""
    return module if file and (file.endswith("/definitions.py") or not is_library(file)) else None


class _ByValue(cloudpickle.Pickler):  # type: ignore[misc]
    @classmethod
    def dumps(cls, value: object) -> bytes:
        buffer = io.BytesIO()
        cls(buffer).dump(value)
        return buffer.getvalue()

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, CodeType):  # cloudpickle drops the file name, which a traceback needs
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


class _ByName(_ByValue):
    """Also finds a function whose name in its module now holds the node that wraps it."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, FunctionType) and value.__module__ != "__main__":
            found = getattr(sys.modules.get(value.__module__), value.__qualname__, None)
            name = value.__module__, value.__qualname__
            if getattr(found, "__wrapped__", None) is value:
                return _wrapped, name
        return super().reducer_override(value)


def _wrapped(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name).__wrapped__
