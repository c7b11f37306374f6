"""The planner's side of module-level values: what a worker compares its own with, and takes if they differ."""

import dis
import enum
import io
import pickle
import tempfile
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import IO, Any

from media_assets.compute.backends import cluster_address
from media_assets.compute.shipping import dump
from media_assets.import_log import is_edited
from media_assets.transforms.fingerprint import Reached
from media_assets.transforms.held_values import (
    Held,
    ModuleValues,
    digest,
    is_named,
    label,
    parts_of,
    type_name,
    wrapped,
)

# A larger value waits in a file, which only a worker that needs it reads.
_INLINE = 64 << 10
# A library's object, such as a model, is seldom needed, and pickling it whole would slow every build.
_MAX_LIVE = 16 << 20
_MAX_ON_CLUSTER = 64 << 20
_CONTAINERS = (dict, defaultdict, OrderedDict, list, tuple)
_ADDING = {"setdefault", "update", "append", "extend", "add"}


class Capture:
    """Its files last as long as it does."""

    def __init__(self, reached: Reached) -> None:
        self._reached, self._on_cluster = reached, bool(cluster_address())
        self._held: dict[int, tuple[object, Held]] = {}
        self._settled: dict[int, object] = {}
        self._live_bytes = 0
        self._definitions = set(map(id, reached.definitions))
        functions = [each for each in reached.definitions if isinstance(each, FunctionType)]
        writes = [_writes(code) for code in _bodies(each.__code__ for each in functions)]
        self._fills = [names for names, _ in writes if names]
        self._flags = {name: beside for _, flags in writes for name, beside in flags.items()}

    def of(self, namespace: Mapping[str, Any]) -> ModuleValues:
        values = {
            name: self._hold(namespace[name]) if name in namespace else None
            for name in sorted(self._reached.names[id(namespace)])
            if not _is_submodule(namespace, name)
        }
        return ModuleValues(values, self._fills, self._flags, is_edited(namespace["__file__"]), self._settled)

    def _hold(self, value: Any, *, is_part: bool = False) -> Held:
        if id(value) in self._held:
            return self._held[id(value)][1]
        held, live = Held(), set[str]()
        self._held[id(value)], held.label = (value, held), label(value)

        def is_live(each: object) -> bool:
            if id(each) in self._reached.opaque:
                live.add(type_name(each))
            return type_name(each) in live

        if id(value) in self._reached.opaque:
            self._pack(held, value, is_live=True, is_part=is_part)
            return held
        if not (has_parts := self._has_parts(value)):
            held.digest, held.live = digest(value, is_live), live
            if live:  # again, now that all the types are known, as they are to a worker
                held.digest = digest(value, is_live)
        self._pack(held, value, is_live=bool(live) or (has_parts and bool(self._reached.opaque)), is_part=is_part)
        if has_parts or (type(value) in _CONTAINERS and (live or not held.pickled) and _has_plain_keys(value)):
            held.parts = {key: self._hold(each, is_part=True) for key, each in parts_of(value).items()}
        return held

    def _has_parts(self, value: object) -> bool:
        """Whether it is a definition of the project's, or an object that is nothing but its attributes."""
        if id(value) in self._definitions or wrapped(value) is not None or type(value) is SimpleNamespace:
            return True
        bases = type(value).__mro__
        return (
            id(bases[0]) in self._definitions
            and not isinstance(value, enum.Enum | type)
            and not any(base.__module__ in ("builtins", "collections", "numpy") for base in bases[:-1])
        )

    def _pack(self, held: Held, value: object, *, is_live: bool, is_part: bool) -> None:
        if is_live and is_part and self._live_bytes > _MAX_LIVE:  # such as the rest of a model's tensors
            held.obstacle = "it is part of a large object"
            return
        if (
            isinstance(value, FunctionType)
            and is_named(value)
            and value.__module__ != value.__globals__.get("__name__")
        ):
            value = _unnamed(value)
        limit = _MAX_LIVE if is_live else _MAX_ON_CLUSTER if self._on_cluster else None
        with closing(_Sink(limit, None if self._on_cluster else self._new_file)) as sink:
            try:
                dump(value, sink)
                held.pickled = sink.result()
            except Exception as error:
                held.obstacle = str(error)
        self._live_bytes += sink.size if is_live else 0

    def _new_file(self) -> IO[bytes]:
        file = tempfile.NamedTemporaryFile(prefix="media-assets-value-", delete=False)  # noqa: SIM115
        weakref.finalize(self, Path(file.name).unlink, missing_ok=True)
        return file


class _Sink:
    def __init__(self, limit: int | None, new_file: Callable[[], IO[bytes]] | None) -> None:
        self._limit, self._new_file, self.size = limit, new_file, 0
        self._file: IO[bytes] = io.BytesIO()

    def write(self, data: Any) -> None:
        data = pickle.PickleBuffer(data).raw()  # an array's may be in Fortran order
        self.size += data.nbytes
        if self._limit and self.size > self._limit:
            raise ValueError(f"it takes more than {self._limit >> 20} MiB")
        if self._new_file and self.size > _INLINE and isinstance(self._file, io.BytesIO):
            start, self._file = self._file.getvalue(), self._new_file()
            self._file.write(start)
        self._file.write(data)

    def result(self) -> bytes | str:
        self._file.flush()
        return self._file.getvalue() if isinstance(self._file, io.BytesIO) else self._file.name

    def close(self) -> None:
        with suppress(OSError):  # a full disk, which `result` has reported
            self._file.close()


def _unnamed(wrapper: FunctionType) -> FunctionType:
    """A copy, which travels by value. By the name that it took over, a worker would find what it wraps."""
    made = FunctionType(wrapper.__code__, wrapper.__globals__, None, wrapper.__defaults__, wrapper.__closure__)
    made.__kwdefaults__ = wrapper.__kwdefaults__
    vars(made).update(vars(wrapper))
    return made


def _is_submodule(namespace: Mapping[str, Any], name: str) -> bool:
    value = namespace.get(name)
    return isinstance(value, ModuleType) and value.__name__ == f"{namespace['__name__']}.{name}"


def _has_plain_keys(value: object) -> bool:
    """Keys go with the job, where one that cannot be pickled would stop it."""

    def is_plain(key: object) -> bool:
        if type(key) is tuple:
            return all(map(is_plain, key))
        return key is None or type(key) in (str, bytes, int, float, bool)

    return not isinstance(value, dict) or all(map(is_plain, value))


def _bodies(codes: Iterable[CodeType]) -> Iterator[CodeType]:
    for code in codes:
        if code.co_name not in ("__init__", "__post_init__"):  # these fill a new object
            yield code
        yield from _bodies(each for each in code.co_consts if isinstance(each, CodeType))


def _writes(code: CodeType) -> tuple[set[str], dict[str, set[str]]]:
    """The names that a function assigns or adds to, and those that it tests and sets to True, with those between."""
    steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    written, tested, flags = list[object](), dict[str, int](), dict[str, set[str]]()
    for index, step in enumerate(steps[1:], 1):
        before = steps[index - 1]
        if step.opname in ("STORE_GLOBAL", "STORE_ATTR", "STORE_DEREF"):
            is_attribute = step.opname == "STORE_ATTR"
            if step.argval in tested and steps[index - 1 - is_attribute].argval is True:
                flags[step.argval] = set(map(str, written[tested[step.argval] :]))
            written.append(step.argval)
            if is_attribute and before.opname == "LOAD_GLOBAL":
                written.append(before.argval)
        elif step.opname == "STORE_SUBSCR":
            written.append(_subscripted(steps[:index]))
        elif step.opname in ("LOAD_METHOD", "LOAD_ATTR") and step.argval in _ADDING:
            written.append(before.argval)
        elif ("JUMP" in step.opname or step.opname == "TO_BOOL") and isinstance(before.argval, str):
            tested[before.argval] = len(written)
    if not any("CALL" in step.opname for step in steps):  # a mere switch, with no work for a worker to repeat
        flags.clear()
    return {each for each in written if isinstance(each, str)}, flags


def _subscripted(steps: list[dis.Instruction]) -> object:
    """The `cache` of `cache[key] = value`, given the steps that lead up to the store."""
    pushed = 0
    for step in reversed(steps):
        if pushed >= 1:
            return step.argval if step.opname.startswith("LOAD_") else None
        with suppress(ValueError):
            pushed += dis.stack_effect(step.opcode, step.arg)
    return None
