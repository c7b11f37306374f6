"""Python does not note which state of a file it imported, which is what tells an edit from an assignment."""

import os
import sys
import time
from collections.abc import Sequence
from importlib.machinery import PathFinder

_BEGAN = time.time()
_LIBRARIES = os.path.dirname(os.__file__), os.path.dirname(__file__) + "/"
_imported: dict[str, tuple[int, int] | None] = {}


class _Observer:
    """Finds nothing, so it changes no import."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> None:
        if name.partition(".")[0] in sys.stdlib_module_names or (name in sys.modules and target is None):
            return
        folders = [
            each
            for each in path or sys.path
            if isinstance(each, str) and not each.startswith(_LIBRARIES) and "-packages" not in each
        ]
        # By its last name, since a namespace package's spec would look for a parent that may not be loaded.
        if folders and (spec := PathFinder.find_spec(name.rpartition(".")[2], folders)) and spec.origin:
            _imported[spec.origin] = _state(spec.origin)


def begin() -> None:
    sys.meta_path.insert(0, _Observer)


def is_edited(file: str) -> bool | None:
    """Whether a module's file has changed since it was imported. None if that cannot be told."""
    if file in _imported:
        return _state(file) != _imported[file]
    import psutil

    # A forked process starts after its imports, and a process's start is known to a second.
    started = min(_BEGAN, psutil.Process().create_time()) - 1.5
    return None if os.path.isfile(file) and os.stat(file).st_ctime >= started else False


def _state(file: str) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
