"""Workers import the project's modules from disk, while a version is that of the code that was loaded."""

import hashlib
import importlib
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from media_assets.errors import BuildError


class SourceStamp(NamedTuple):
    module: str
    file: str
    sha256: str | None
    travels: bool
    """Whether it is the home of one of the user's functions, which is normally sent by value."""
    loaded: tuple[list[str], str] | None = None
    """If the file may be newer than the import: the names that count in it, and a fingerprint of what they held."""


_IMPORTED_AT = time.time()  # earlier than the start of a forked process
_CLOCK_SLACK_S = 1.5  # a process's start is known to a second
_first_seen: dict[str, tuple[object, str | None]] = {}


def stamp(namespaces: Iterable[Mapping[str, Any]], homes: set[object]) -> list[SourceStamp]:
    """Each module's file as it was when first seen. Importing or reloading it gives it a new spec."""
    stamps = []
    for namespace in namespaces:
        name, file, spec = map(namespace.get, ("__name__", "__file__", "__spec__"))
        if file and spec and name and name != "__main__":
            if file not in _first_seen or _first_seen[file][0] is not spec:
                _first_seen[file] = spec, _sha256(file)
            stamps.append(SourceStamp(name, file, _first_seen[file][1], name in homes))
    return stamps


def with_loaded_values(each: SourceStamp, used: set[str]) -> SourceStamp:
    """Python does not note when it imported a module, so any file that is younger than the process is in doubt."""
    import psutil

    started = min(_IMPORTED_AT, psutil.Process().create_time()) - _CLOCK_SLACK_S
    module = sys.modules.get(each.module)
    if module is None or not os.path.isfile(each.file) or os.stat(each.file).st_ctime < started:
        return each
    names = sorted(used & vars(module).keys())
    return each._replace(loaded=(names, _values(module, names)))


def require_unedited(stamps: Iterable[SourceStamp], sent: Callable[[str], bytes | None] | None = None) -> None:
    """`sent` gives the source of a module that is not imported from this machine's disk."""
    for each in stamps:
        if each.travels and each.module not in sys.modules:
            continue
        text = sent(each.module) if sent else None
        if (_sha256(each.file) if text is None else hashlib.sha256(text).hexdigest()) != each.sha256 or (
            each.loaded and _values(importlib.import_module(each.module), each.loaded[0]) != each.loaded[1]
        ):
            raise BuildError(
                f"{each.file} was edited after it was imported, so workers would run other code than was planned. "
                "Reload the module or restart Python, and build again."
            )


def _values(module: ModuleType, names: list[str]) -> str:
    """A module stands for its name, since it has a stamp of its own. A name that is missing may be a submodule's."""
    from media_assets.transforms.fingerprint import fingerprint  # which most workers never need

    values = (vars(module).get(name, f"{module.__name__}.{name}") for name in names)
    return fingerprint(*(value.__name__ if isinstance(value, ModuleType) else value for value in values))


def _sha256(file: str) -> str | None:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest() if os.path.isfile(file) else None
