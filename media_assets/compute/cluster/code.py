"""The project's modules travel as source, so that a node runs what was fingerprinted and not a copy of its own."""

import hashlib
import importlib.abc
import importlib.util
import linecache
import os
import sys
from collections.abc import Iterable, Sequence
from functools import cache, partial
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple

from media_assets.compute.shipping import import_path, is_library

_PACKAGE = Path(__file__).parents[2]
_RUN_BY_WORKERS = ("compute", "media", "store", "transforms")


class Source(NamedTuple):
    file: str | None
    """None for a namespace package."""
    text: bytes
    folders: list[str] | None
    """A package's `__path__`."""


class ProjectCode(importlib.abc.MetaPathFinder, importlib.abc.InspectLoader):
    """Modules keep their paths, so what lies beside them is found on a node that has the project at the same place."""

    def __init__(self, versioned: Iterable[str]) -> None:
        """Takes the loaded modules that are not installed, and those of the packages of `versioned` even if so."""
        packages = {name.partition(".")[0] for name in versioned}
        self._sources: dict[str, Source] = {}
        for name, module in list(sys.modules.items()):
            package = name.partition(".")[0]
            is_candidate = isinstance(module, ModuleType) and package not in ("__main__", _PACKAGE.name)
            if is_candidate and (source := _source(module, even_if_installed=package in packages)):
                self._sources[name] = source
        self._path = [folder for folder in import_path() if not is_library(folder + "/")]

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
        return importlib.util.decode_source(self._sources[name].text)

    def get_code(self, name: str) -> CodeType:
        return self.source_to_code(self._sources[name].text, self._sources[name].file or name)

    def text_of(self, module: str) -> bytes | None:
        return self._sources[module].text if module in self._sources else None


def _source(module: ModuleType, *, even_if_installed: bool) -> Source | None:
    file, folders = vars(module).get("__file__"), vars(module).get("__path__")
    place = file or next(iter(folders or ()), None)
    if not place or (is_library(place) and not even_if_installed):
        return None
    if file and not (file.endswith(".py") and os.path.isfile(file)):
        return None
    return Source(file, Path(file).read_bytes() if file else b"", None if folders is None else list(folders))


@cache
def release() -> str:
    """A digest of the part of this package that workers run. A version number does not tell two checkouts apart."""
    files = sorted(file for folder in _RUN_BY_WORKERS for file in (_PACKAGE / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def travelled_text(module: str) -> bytes | None:
    """In a worker on a cluster, the source that importing a module runs."""
    return next((each.text_of(module) for each in sys.meta_path if isinstance(each, ProjectCode)), None)
