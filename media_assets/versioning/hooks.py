"""Wrappers around the ways in which Python reaches files and variables. They are there only while a watch runs."""

import builtins
import importlib
import io
import os
import pathlib
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import update_wrapper
from types import BuiltinFunctionType, ModuleType
from typing import Any

from media_assets.versioning.watching import LIST, MENTION, OPEN, TEST, WRITE, Watch

_OURS = f"{__name__.partition('.')[0]}."
_watches: list[Watch] = []
_undo, _lock = ExitStack(), threading.Lock()


@contextmanager
def watching(watch: Watch) -> Iterator[Watch]:
    with _lock:
        if not _watches:
            _install()
        _watches.append(watch)
    try:
        yield watch
    finally:
        with _lock:
            _watches.remove(watch)
            if not _watches:
                _undo.close()


def watch_for_good(watch: Watch) -> None:
    """For a worker. An audit hook also sees what goes round the wrappers, but it cannot be removed."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "pickle.find_class":
            watch.saw_module(*arguments)
        elif event == "sqlite3.connect":
            watch.saw_path(TEST, arguments[0], sys._getframe().f_back)
        elif event in ("open", "os.scandir", "os.listdir") and (frame := sys._getframe().f_back):
            is_seen = frame.f_globals is globals() or (event == "open" and arguments[1] is None)
            if not is_seen:
                watch.saw_path(_mode(*arguments[:2]) if event == "open" else LIST, arguments[0], frame)

    _install()
    _watches.append(watch)
    sys.addaudithook(audit)


class _Wrapper:
    """Passes for the built-in: PyTorch checks its type as it is imported, and a function would bind to a class."""

    __class__ = BuiltinFunctionType  # type: ignore[assignment]

    def __init__(self, original: Callable[..., Any], how: Callable[..., str], position: int = 0) -> None:
        update_wrapper(self, original)
        self._original, self._how, self._position = original, how, position

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        frame, path = sys._getframe(1), arguments[self._position] if len(arguments) > self._position else None
        if frame.f_globals.get("__name__", "").startswith(_OURS) and "definitions" not in frame.f_globals["__name__"]:
            return self._original(*arguments, **keywords)
        how = self._how(*arguments, **keywords) if keywords.get("dir_fd") is None else ""
        path = keywords.get("file", keywords.get("path", ".")) if path is None else path
        for watch in _watches if how and how != WRITE else ():
            if copy := watch.saw_path(how, path, frame):
                arguments = (copy, *arguments[1:]) if arguments else arguments
        result = self._original(*arguments, **keywords)
        for watch in _watches if how == WRITE else ():
            watch.saw_path(WRITE, path, frame)
        return result

    def __reduce__(self) -> Any:
        return pkgutil.resolve_name, (f"{self._original.__module__}:{self._original.__name__}",)


def _mode(file: object = None, mode: str = "r", *_: object, **__: object) -> str:
    return OPEN if "r" in mode else WRITE


def _flags(path: object = None, flags: int = 0, *_: object, **__: object) -> str:
    return WRITE if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL) else OPEN


def _always(how: str) -> Callable[..., str]:
    return lambda *_, **__: how


def _install() -> None:
    def replace(holder: object, name: str, value: object) -> None:
        _undo.callback(setattr, holder, name, getattr(holder, name))
        setattr(holder, name, value)

    hows = {"stat": TEST, "access": TEST, "listdir": LIST, "scandir": LIST, "fspath": MENTION, "mkdir": WRITE}
    for name, wrapper in (
        *((name, _Wrapper(getattr(os, name), _always(how))) for name, how in hows.items()),
        *((name, _Wrapper(getattr(os, name), _always(WRITE), 1)) for name in ("replace", "rename")),
        ("open", _Wrapper(os.open, _flags)),
    ):
        for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if getattr(os, name) in supported:
                supported.add(wrapper)
                _undo.callback(supported.discard, wrapper)
        replace(os, name, wrapper)
    replace(builtins, "open", _Wrapper(builtins.open, _mode))
    replace(io, "open", builtins.open)
    replace(os.environ, "__class__", _Environment)
    replace(pathlib.PurePath, "__str__", _mentioning(pathlib.PurePath.__str__))
    replace(importlib, "import_module", _importing(importlib.import_module))
    replace(os.path, "join", _mentioning(os.path.join))
    replace(os, "fork", _forking(os.fork))


def _forking(original: Callable[[], int]) -> Callable[[], int]:
    def fork() -> int:
        for watch in _watches:
            watch.before_fork()
        return original()

    return update_wrapper(fork, original)


def _mentioning(original: Callable[..., Any]) -> Callable[..., Any]:
    """A path that the project's own code turns into text may be on its way to a native reader."""

    def mention(*arguments: Any) -> Any:
        text, frame = original(*arguments), sys._getframe(1)
        if frame.f_code.co_name == "__fspath__" and frame.f_back:
            frame = frame.f_back
        for watch in _watches:
            if watch.is_watching() and watch.owns(frame):
                watch.saw_path(MENTION, text, frame)
        return text

    return update_wrapper(mention, original)


def _importing(original: Callable[..., ModuleType]) -> Callable[..., ModuleType]:
    def import_module(name: str, package: str | None = None) -> ModuleType:
        module = original(name, package)
        for watch in _watches:
            if watch.is_watching() and watch.owns(sys._getframe(1)):
                watch.saw_module(module.__name__)
        return module

    return update_wrapper(import_module, original)


class _Environment(type(os.environ)):  # type: ignore[misc]
    _listed: dict[int, str] = {}  # noqa: RUF012
    """The very names that the last iteration gave: to go through them all asks for none."""

    def __iter__(self) -> Iterator[str]:
        _Environment._listed = {id(name): name for name in super().__iter__()}
        return iter(list(self._listed.values()))

    def __getitem__(self, name: str) -> str:
        for watch in () if id(name) in self._listed else _watches:
            watch.saw_variable(name, sys._getframe(1))
        return super().__getitem__(name)  # type: ignore[no-any-return]
