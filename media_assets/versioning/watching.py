"""Sees which files and variables the user's code reads while it runs."""

import json
import os
import pathlib
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import IO, Any, NamedTuple

from media_assets.versioning import reads
from media_assets.versioning.origin import frames
from media_assets.versioning.project import OURS, Codebase, is_under, package_of

Reads = list[tuple[str, str]]
Stack = list[tuple[CodeType, int]]

OPEN, TEST, LIST, WRITE, MENTION = "open", "test", "list", "write", "mention"
# What these do for the project's code, that code does itself. What those do is never a read.
_DIRECT = {
    "os",
    "posixpath",
    "genericpath",
    "pathlib",
    "glob",
    "codecs",
    "collections",
    "contextlib",
    "runpy",
    "pkgutil",
}
_INCIDENTAL = {"importlib", "linecache", "inspect", "traceback", "warnings", "zipimport", "pkg_resources", "dagster"}
_CLOCK_LAG_NS = 20_000_000


class _Sight(NamedTuple):
    path: str
    stamp: reads.Stamp | None
    is_input: bool
    """Whether it was opened for reading as it stood before the call. If not, a change may be the call's doing."""
    is_fresh: bool


class Watch:
    def __init__(self, project: Codebase, copies: Mapping[str, str] = {}, folder: str | None = None) -> None:
        """`copies` are read in place of other files. `folder` is where the builder takes relative paths from."""
        self.recent: dict[str, bool] = {}
        """What was seen since the last `settle`, and whether for the first time."""
        self.began = time.time_ns()
        self.stacks: dict[str, list[Stack]] | None = None
        """If set, it gets the stack at each read."""
        self._copies, self._unused = dict(copies), {path for path in copies if os.path.exists(path)}
        self._project, self._variables, self._cwd = project, dict(os.environ), folder or os.getcwd()
        self._reached: set[tuple[str, str]] | None = set()
        self._is_remote = folder is not None
        self._started_in, self._modules = os.getcwd(), set(sys.modules)
        self._sights: dict[str, _Sight] = {}
        self._decided: dict[tuple[str, str, str], tuple[str, str | None]] = {}
        self._made: set[str] = set()
        self._owned: dict[object, bool] = {}
        self._bystanders = {each.ident for each in threading.enumerate()} - {threading.get_ident()}
        self._busy = threading.local()
        self._pid, self._heard = os.getpid(), 0
        self._from_children: IO[bytes] | None = None

    def expect(self, named: Iterable[str]) -> None:
        """The reads that the code names. It may turn out to write those files."""
        with self._unwatched():
            for key in named:
                if key.startswith((reads.FILE, reads.TREE)):
                    self._sight(key, self._local(key.partition(":")[2]), is_opened=False)

    def end_import(
        self, counts: Callable[[CodeType, int], bool], named: Iterable[str], reached: set[tuple[str, str]] | None
    ) -> None:
        """Forget what was read only for other transforms, or for plain data, which counts by its value."""
        stacks, self.stacks = self.stacks or {}, None
        for key in stacks:
            if not any(counts(*frame) for stack in stacks[key] for frame in stack):
                self.recent.pop(key, None)
                self._sights.pop(key, None)
        self._modules, self._reached = set(sys.modules), reached
        self.expect(named)

    @property
    def bypassed(self) -> str | None:
        """A file that differs on this machine, and that native code may have read instead of its copy."""
        return next(iter(self._unused), None)

    def _local(self, name: str) -> str:
        return self._project.local(name, self._cwd if os.getcwd() == self._started_in else "")

    def before_fork(self) -> None:
        """A child's memory is its own, so it tells of its reads through a file."""
        with self._unwatched():
            self._from_children = self._from_children or tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115

    def settle(self) -> Reads:
        report = []
        with self._unwatched():
            if children := self._from_children:
                told = os.pread(children.fileno(), children.tell() - self._heard, self._heard)
                self._heard += len(told)
                for key, path in map(json.loads, told.splitlines()):
                    self._sight(key, path, is_opened=False)
            for name in set(sys.modules) - self._modules:  # imported by a name that the code worked out
                self._modules.add(name)
                self.saw_module(name)
            while self.recent:
                key, is_new = self.recent.popitem()
                path, stamp, is_input, is_fresh = self._sights[key]
                now = reads.stamp(path) if path else None
                is_written = self._is_made(path) or (now != stamp and (is_fresh or (is_new and not is_input)))
                is_written |= is_fresh and self._is_remote  # nobody else edits a node's files
                if path in self._copies or not path or (now == stamp and not is_written):
                    source = f"{key.partition(':')[0]}:{self._copies.get(path, path)}" if path else key
                    report.append((key, reads.digest_of(source, self._project, self._variables)))
                elif is_written and now is None and is_new:
                    del self._sights[key]
                else:
                    report.append((key, reads.WRITTEN if is_written else reads.UNSTEADY))
                    self._sights[key] = _Sight(path, now, is_input, is_written)
            self._made = (
                {path for path in self._made if os.path.lexists(path)} if len(self._made) % 64 == 63 else self._made
            )
        return report

    def after_call(self) -> Reads | None:
        has_news = self.recent or self._from_children or len(sys.modules) > len(self._modules)
        report = self.settle() if has_news else None
        self.began = time.time_ns()
        return report

    def saw_module(self, module: str, name: str = "") -> None:
        """Code that no walk could find, as when a pickle names its class, counts by its file."""
        namespace = getattr(sys.modules.get(module), "__dict__", {})
        is_new = self._reached is not None and self.stacks is None and (module, name) not in self._reached
        if is_new and module != "__main__" and namespace.get("__file__") and self._project.owns(namespace):
            self.expect([f"{reads.FILE}:{self._project.portable(namespace['__file__'])}"])

    def saw_variable(self, name: str, frame: FrameType | None) -> None:
        key = self.is_watching() and reads.key_of(reads.VARIABLE, name, self._project)
        if key and (key not in self._sights or self.stacks is not None):
            by_project, entry = self._asker(frame)
            if by_project and (entry is None or any(each == name for each in _arguments(entry).values())):
                self._sight(key, "", is_opened=False, frame=frame)

    def saw_path(self, how: str, given: object, frame: FrameType | None) -> str | None:
        """Returns a file to use in its place."""
        if not isinstance(given, str | bytes | pathlib.PurePath) or not self.is_watching():
            return None
        self._busy.now = True
        try:
            if how == MENTION and not os.path.isfile(given) and not self._copies:
                return None
            by_project, entry = self._asker(frame)
            if how == WRITE:
                self._wrote(self._local(os.fsdecode(given)))
            elif by_project:
                return self._read(how, os.fsdecode(given), entry, frame)
        except (OSError, ValueError):  # no usable path, which the call itself will report
            pass
        finally:
            self._busy.now = False
        return None

    def _read(self, how: str, name: str, entry: FrameType | None, frame: FrameType | None) -> str | None:
        for original in (original for original, copy in self._copies.items() if copy == name):
            self._unused -= {original} if entry or how == OPEN else set()
            return None  # it was noted when a Path was given the copy's name
        if entry or (decided := self._decided.get(asked := (how, name, os.getcwd()))) is None:
            kind = self._kind(how, path := self._local(name), entry)
            decided = (
                path,
                kind and reads.key_of(kind, name if os.getcwd() == self._started_in else path, self._project),
            )
            if decided[1] and not entry:
                self._decided[asked] = decided
        path, key = decided
        if key:
            self._sight(key, path, is_opened=how == OPEN, frame=frame)
        if key and (entry or how == OPEN):
            self._unused.discard(path)
        return self._copies.get(path) if key else None

    def _kind(self, how: str, path: str, entry: FrameType | None) -> str | None:
        if self._is_made(os.path.dirname(path)) or (path.endswith((".py", ".pyc")) and how != OPEN):
            return None
        if entry is None:
            exists = how != MENTION or os.path.isfile(path)
            return reads.LISTING if how == LIST else reads.FILE if exists else None
        given = {name: self._local(each) for name, each in _arguments(entry).items() if "\0" not in each}
        for name in (name for name, each in given.items() if is_under(path, each) and not is_under(self._cwd, each)):
            if reads.WRITES.search(name) or reads.WRITES.search(entry.f_code.co_name):
                return None
            if os.path.isdir(path) and reads.is_library(package_of(entry.f_globals.get("__name__"))):
                return reads.TREE if path == given[name] and how != MENTION else None
            return reads.LISTING if how == LIST else reads.FILE if how != MENTION or os.path.isfile(path) else None
        is_inside = any(
            is_under(os.path.dirname(path), each) for each in (self._project.root, self._cwd) if each != "/"
        )
        return None if how == MENTION or not is_inside else reads.LISTING if how == LIST else reads.FILE

    def _sight(self, key: str, path: str, *, is_opened: bool, frame: FrameType | None = None) -> None:
        stamp, known = reads.stamp(path) if path else None, self._sights.get(key)
        if (known and not known.path) or (not known and stamp and key.startswith(reads.FILE) and os.path.isdir(path)):
            path = ""  # only that it is there
        if known is None:
            is_fresh = bool(stamp and stamp[0] > self.began - _CLOCK_LAG_NS)
            self._sights[key] = _Sight(path, stamp, is_opened and bool(stamp) and not is_fresh, is_fresh)
            self.recent[key] = True
            if self._from_children and os.getpid() != self._pid:
                self._from_children.write(f"{json.dumps([key, path])}\n".encode())
        elif path and known.stamp != stamp:
            self.recent.setdefault(key, False)
        elif is_opened and stamp and not (known.is_fresh or known.is_input):
            self._sights[key] = known._replace(is_input=True)
        if self.stacks is not None:
            stack = [(each.f_code, each.f_lineno) for each in frames(frame)]
            self.stacks.setdefault(key, []).append(stack)

    def _wrote(self, path: str) -> None:
        self._made.add(path)
        self._copies.pop(path, None)
        self._unused.discard(path)
        for kind, name in ((reads.FILE, path), (reads.LISTING, os.path.dirname(path))):
            for spelling in (name, os.path.relpath(name)):
                if (key := reads.key_of(kind, spelling, self._project)) in self._sights:
                    self._sights[key] = self._sights[key]._replace(is_fresh=True)
                    self.recent.setdefault(key, False)

    def _is_made(self, path: str) -> bool:
        while len(path) > 1 and path not in self._made:
            path = os.path.dirname(path)
        return path in self._made

    def _asker(self, frame: FrameType | None) -> tuple[bool, FrameType | None]:
        """Whether the project's code asks, and the frame of the library that it asks through, if any."""
        entry = last = None
        for each in frames(frame):
            if self.owns(each):
                return True, last if entry else None
            module = str(each.f_globals.get("__name__"))
            package = "pathlib" if module.startswith("importlib.resources") or _gets_data(each) else package_of(module)
            if package == OURS or package in _INCIDENTAL:
                return False, None
            last, entry = each, entry if package in _DIRECT else each
        return True, entry  # a thread that the code has started

    def owns(self, frame: FrameType) -> bool:
        key = frame.f_code.co_filename, frame.f_globals.get("__name__")
        if key not in self._owned:
            with self._unwatched():
                self._owned[key] = self._project.owns(frame.f_globals)
        return self._owned[key]

    def is_watching(self) -> bool:
        return not getattr(self._busy, "now", False) and threading.get_ident() not in self._bystanders

    @contextmanager
    def _unwatched(self) -> Iterator[None]:
        before, self._busy.now = getattr(self._busy, "now", False), True
        try:
            yield
        finally:
            self._busy.now = before


def _gets_data(frame: FrameType) -> bool:
    return frame.f_code.co_name == "get_data" and frame.f_back is not None and frame.f_back.f_code.co_name == "get_data"


def _arguments(frame: FrameType) -> dict[str, str]:
    """Those of a call that may be paths."""
    code, values, given = frame.f_code, frame.f_locals, {}
    for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + 1]:
        value: Any = values.get(name)
        for number, each in enumerate(value[:9] if type(value) in (list, tuple) else [value]):
            if isinstance(each, str | pathlib.PurePath) and each != "":
                given[f"{name}{number}"] = str(each)
    return given
