"""The project's modules travel as source, so that a node runs what was fingerprinted and not a copy of its own."""

import hashlib
import importlib.abc
import importlib.util
import linecache
import sys
from collections.abc import Sequence
from functools import cache, partial
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple

from media_assets.compute.shipping import import_path
from media_assets.versioning.analysis.source import source_of
from media_assets.versioning.project import OURS, Codebase, is_installed, package_of

_PACKAGE = Path(__file__).parents[2]
_RUN_BY_WORKERS = ("compute", "media", "store", "transforms", "versioning")


class ModuleSource(NamedTuple):
    file: str | None
    """None for a namespace package."""
    text: str
    folders: list[str] | None
    """A package's `__path__`."""


class ProjectCode(importlib.abc.MetaPathFinder, importlib.abc.InspectLoader):
    """Modules keep their paths, so what lies beside them is found on a node that has the project at the same place."""

    def __init__(self, project: Codebase) -> None:
        found = {module.__name__: _source(module) for module in project.modules()}
        self._sources = {n: each for n, each in found.items() if each and package_of(n) not in ("__main__", OURS)}
        self._path = [folder for folder in import_path() if not is_installed(folder)]

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        sys.path += self._path
        for name, source in self._sources.items():
            if source.file:  # for tracebacks, also of functions that came by value
                linecache.cache[source.file] = (partial(self.get_source, name),)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if (source := self._sources.get(name)) is None:
            return None
        spec = ModuleSpec(name, self, origin=source.file)
        spec.submodule_search_locations, spec.has_location = source.folders, source.file is not None
        return spec

    def get_source(self, name: str) -> str:
        return self._sources[name].text

    def get_code(self, name: str) -> CodeType:
        return self.source_to_code(self._sources[name].text, self._sources[name].file or name)


def _source(module: ModuleType) -> ModuleSource | None:
    file, folders = vars(module).get("__file__"), vars(module).get("__path__")
    texts = source_of(vars(module)).texts if str(file).endswith(".py") else ()
    if not texts and (file or not folders):
        return None
    return ModuleSource(file, "".join(texts), None if folders is None else list(folders))


@cache
def release() -> str:
    """A digest of the part of this package that workers run. A version number does not tell two checkouts apart."""
    files = sorted(file for folder in _RUN_BY_WORKERS for file in (_PACKAGE / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
