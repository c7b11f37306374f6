"""Workers import the project's modules from disk, while a version is that of the code and values that were loaded."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from media_assets.transforms.held_values import ModuleValues, edited_error

if TYPE_CHECKING:
    from media_assets.transforms.fingerprint import Reached
    from media_assets.transforms.value_capture import Capture


class SourceStamp(NamedTuple):
    module: str
    file: str
    sha256: str | None
    travels: bool
    """Whether it is the home of one of the user's functions, which is normally sent by value."""
    values: object = None
    """In a worker, the `ModuleValues` that count in it."""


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


def with_values(stamps: list[SourceStamp], reached: "Reached") -> list[SourceStamp]:
    """The values are read when the stamps are pickled, so a build that starts no worker does not pay for it."""
    shared = _Shared(reached, may_import_home=reached.has_imports or len(stamps) > 1)
    return [each._replace(values=_Unread(each.module, shared)) for each in stamps]


class _Shared:
    def __init__(self, reached: "Reached", *, may_import_home: bool) -> None:
        self._reached, self._may_import_home = reached, may_import_home
        self._captures: dict[bool, Capture] = {}

    def values(self, module: str) -> ModuleValues | None:
        import cloudpickle

        from media_assets.transforms.value_capture import Capture

        by_value, namespace = (
            cloudpickle.list_registry_pickle_by_value(),
            getattr(sys.modules.get(module), "__dict__", {}),
        )
        if id(namespace) not in self._reached.names or (module in by_value and not self._may_import_home):
            return None
        # `ship` tries with the functions' modules by value and then without, and the values must do as they do.
        if bool(by_value) not in self._captures:
            self._captures[bool(by_value)] = Capture(self._reached)
        return self._captures[bool(by_value)].of(namespace)


class _Unread:
    def __init__(self, module: str, shared: _Shared) -> None:
        self._module, self._shared = module, shared

    def __reduce__(self) -> tuple[Any, ...]:
        return _itself, (self._shared.values(self._module),)


def _itself(value: object) -> object:
    return value


def require_unedited(stamps: Iterable[SourceStamp], sent: Callable[[str], bytes | None] | None = None) -> None:
    """Make this worker's modules what was fingerprinted, or refuse.

    `sent` gives the source of a module that is not imported from this machine's disk.
    """
    waiting = {}
    for each in stamps:
        if not each.travels or each.module in sys.modules:
            text = sent(each.module) if sent else None
            if (_sha256(each.file) if text is None else hashlib.sha256(text).hexdigest()) != each.sha256:
                raise edited_error(each.file)
        if isinstance(each.values, ModuleValues):
            waiting[each.module] = each.values
    loaded = [(waiting.pop(name), sys.modules[name]) for name in list(waiting) if name in sys.modules]
    if waiting:
        sys.meta_path.insert(0, _OnImport(waiting))
    for values, module in loaded:
        values.adopt(module)


class _OnImport:
    """For a module that a function imports itself: it may be heavy, and not needed in this worker."""

    def __init__(self, waiting: dict[str, ModuleValues]) -> None:
        self._waiting = waiting

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._waiting:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        if (spec := next(filter(None, specs), None)) and spec.loader:
            spec.loader = _Adopting(spec.loader, self._waiting[name])  # type: ignore[assignment]
        return spec


class _Adopting:
    def __init__(self, loader: Any, values: ModuleValues) -> None:
        self._loader, self._values = loader, values

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        self._values.adopt(module)


def _sha256(file: str) -> str | None:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest() if os.path.isfile(file) else None
