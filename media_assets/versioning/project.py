"""The one test of whether code is the user's or a library's."""

import importlib
import importlib.util
import json
import os
import re
import site
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

Namespace = Mapping[str, Any]

OURS = "media_assets"
_SITES = [each for each in site.getsitepackages() if each != sys.prefix]
_STANDARD = sysconfig.get_path("stdlib")
_MODELS = ("chunking", "operations", "pictures", "speech", "texts")
_READY_MADE = (f"{OURS}.definitions", *(f"{OURS}.models.{name}" for name in _MODELS))


class Codebase(NamedTuple):
    packages: frozenset[str] = frozenset()
    """Those that define the transform, which are the user's wherever they are installed."""
    root: str = ""

    def owns(self, namespace: Namespace) -> bool:
        name = str(getattr(namespace.get("__spec__"), "name", None) or namespace.get("__name__"))
        if (top := package_of(name)) == OURS:
            return name in _READY_MADE
        place = namespace.get("__file__") or next(iter(namespace.get("__path__") or ()), None)
        if not place and top != name and top in sys.modules:  # such as a part of a native library
            return self.owns(vars(sys.modules[top]))
        if top in self.packages or not place:
            return top not in sys.stdlib_module_names
        return not is_installed(str(place)) or top in _installed_from_source(site_of(str(place)))

    def owns_class(self, cls: type) -> bool:
        module = sys.modules.get(cls.__module__)
        if cls.__flags__ & (1 << 8):  # immutable, so written in C
            return False
        if cls.__module__ in ("builtins", "types", "abc"):  # where classes made by `exec` or a factory claim to be
            return getattr(module, cls.__name__, None) is not cls
        return module is None or cls.__module__ == "__main__" or self.owns(vars(module))

    def modules(self) -> list[ModuleType]:
        """Those that are loaded."""
        return [each for each in list(sys.modules.values()) if type(each) is ModuleType and self.owns(vars(each))]

    def load(self, name: str) -> ModuleType | None:
        """Import a module of the project or of this package. Libraries stay unloaded."""
        top = package_of(name)
        with suppress(Exception):  # the function will report it, if it ever gets that far
            if top in sys.modules:
                namespace = vars(sys.modules[top])
            else:
                spec: Any = importlib.util.find_spec(top)
                origin = spec.origin if spec.has_location else None
                namespace = {"__name__": top, "__file__": origin, "__path__": spec.submodule_search_locations}
            if top == OURS or self.owns(namespace):
                return importlib.import_module(name)
        return None

    def portable(self, path: str) -> str:
        """Without the part that says where the project is checked out, or whose home it is in."""
        for mark, folder in (("<site>", site_of(path)), ("<project>", self.root), ("~", os.path.expanduser("~"))):
            if len(folder) > 1 and is_under(path, folder):
                return mark + path[len(folder) :]
        return path

    def local(self, path: str, folder: str = "") -> str:
        if path.startswith("<site>/"):
            places = (each for each in sys.path if os.path.exists(os.path.join(each, path.split("/")[1])))
            path = path.replace("<site>", next(places, ""), 1)
        return os.path.abspath(os.path.join(folder, os.path.expanduser(path.replace("<project>", self.root, 1))))


def root_of(file: str | None) -> str:
    """The folder of the project that a module's file is in."""
    if not file:
        return os.getcwd()
    folders = Path(file).absolute().parents
    marked = (each for each in folders if os.path.exists(each / "pyproject.toml") or os.path.exists(each / ".git"))
    outside_packages = next((each for each in folders if not (each / "__init__.py").exists()), folders[0])
    return str(outside_packages if is_installed(file) else next(marked, outside_packages))


def package_of(module: object) -> str:
    return str(module).partition(".")[0]


def is_under(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def is_installed(place: str) -> bool:
    return bool(site_of(place)) or is_under(place, _STANDARD)


@cache
def release_of(package: str) -> str | None:
    """The version of the library that is imported by this name, if one is installed."""
    from importlib import metadata

    with suppress(metadata.PackageNotFoundError, ValueError):  # the usual case, which needs no scan
        return metadata.version(package)
    versions = {each.version for each in metadata.distributions() if package in _provided(each)}
    return ", ".join(sorted(versions)) or None


def site_of(place: str) -> str:
    """The folder of installed packages that it is in, if any."""
    named = re.match(r".*/(site|dist)-packages(?=/|$)", place)
    return named[0] if named else next((each for each in _SITES if is_under(place, each)), "")


@cache
def _installed_from_source(folder: str) -> set[str]:
    """What pip or uv installed there from a path or a repository. Conda's packages say the same of themselves."""
    packages: set[str] = set()
    for file in Path(folder).glob("*.dist-info/direct_url.json") if folder else ():
        from importlib import metadata

        found, origin = metadata.PathDistribution(file.parent), json.loads(file.read_bytes())
        is_conda = any(Path(sys.prefix, "conda-meta").glob(f"{found.name.lower()}-{found.version}-*.json"))
        by_pip = (found.read_text("INSTALLER") or "").strip() in ("pip", "uv") and not is_conda
        if by_pip and ("vcs_info" in origin or origin["url"].startswith("file:")):
            packages |= _provided(found)
    return packages


def _provided(distribution: Any) -> set[str]:
    lines = distribution.read_text("top_level.txt") or distribution.read_text("RECORD") or ""
    return {package_of(line.partition("/")[0]) for line in lines.splitlines()}
