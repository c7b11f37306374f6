"""The worker's side of module-level values: it keeps what its import gave if that is what was fingerprinted.

Every worker loads this, so it imports little.
"""

import copy
import hashlib
import math
import os
import pickle
import re
import struct
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import PurePath
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import cloudpickle

from media_assets.errors import BuildError

MISSING: Any = type("Missing", (), {})()
_MAX_UNSHARED = 256 << 20  # without a memo, an object is written again for each reference to it
_STARTED = time.time() - 0.02  # files are stamped by a coarser clock


class Held:
    """A value in the process that planned the build. With no `digest` and no `parts`, only its `label` counts."""

    label = ""
    digest: str | None = None
    live: Collection[str] = ()
    """The types that stand for their objects in `digest`, as they do in the fingerprint."""
    parts: "dict[Any, Held | None] | None" = None
    pickled: bytes | str | None = None
    """Or the file that holds it."""
    obstacle = "it is made up of other values"


class _Unsendable(Exception):
    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.path: list[Any] = []
        self.is_vacant = False


class _Edited(Exception):
    pass


def edited_error(file: str) -> BuildError:
    return BuildError(
        f"{file} was edited after it was imported, so workers would run other code than was planned. "
        "Reload the module or restart Python, and build again."
    )


class ModuleValues:
    def __init__(
        self,
        values: dict[str, Held | None],
        fills: list[set[str]],
        flags: dict[str, set[str]],
        is_edited: bool | None,
        settled: dict[int, object],
    ) -> None:
        """`fills` has the names that each reached function writes, and `flags` those that it ticks off as done.

        Each flag comes with the names that its block writes.
        """
        self._values, self._fills, self._flags, self._is_edited = values, fills, flags, is_edited
        self._settled = settled  # shared by a job's modules, so that two names for one object stay so

    def adopt(self, module: ModuleType) -> None:
        namespace, lazy, flags = vars(module), set[str](), set(self._flags)
        while True:
            adoption = _Adoption(lazy, flags, self._is_edited, dict(self._settled))
            try:
                differing = {
                    name: held for name, held in self._values.items() if not adoption.keeps(held, namespace, name)
                }
                if differing and self._is_edited:
                    raise _Edited
                changes = adoption.changes(differing, namespace)
                # A flag goes with what was set beside it, or the function would set that again on top.
                if not (done := {flag for flag in flags - lazy if self._flags[flag] & adoption.taken}):
                    break
                flags -= done
            except _Edited:
                raise edited_error(namespace["__file__"]) from None
            except _Unsendable as error:
                # What the function fills by itself is left to it, with whatever else it fills in the same go.
                filled = {name for names in self._fills if not names.isdisjoint(error.path) for name in names}
                if not error.is_vacant or filled <= lazy:
                    raise BuildError(
                        f"{'.'.join([module.__name__, *map(str, error.path)])} is not what importing "
                        f"{module.__name__} gives, and cannot be sent to a worker process: {error.reason}. "
                        "Set it in that module's file, or in setup=, which runs once in each worker."
                    ) from None
                lazy |= filled
        self._settled.update(adoption.settled)
        for edit in adoption.edits:
            edit()
        _assign(module, changes)


class _Adoption:
    def __init__(self, lazy: set[str], flags: set[str], is_edited: bool | None, settled: dict[int, object]) -> None:
        self._lazy, self._flags, self._is_edited = lazy, flags, is_edited
        self._compared: dict[tuple[int, int], tuple[object, bool]] = {}
        self.settled, self.taken = settled, set[object]()
        self.edits: list[Callable[[], object]] = []

    def keeps(self, held: Held | None, holder: Mapping[Any, Any], key: Any) -> bool:
        own = holder.get(key, MISSING)
        if held is None:
            return own is MISSING or isinstance(own, ModuleType)
        if own is False and key in self._flags:
            return True
        if (pair := (id(held), id(own))) not in self._compared:
            self._compared[pair] = own, True  # for a cycle
            self._compared[pair] = own, (is_same := self._is_same(held, own))
            if is_same:
                self.settled.setdefault(id(held), own)
        return self._compared[pair][1]

    def _is_same(self, held: Held, own: object) -> bool:
        if own is MISSING or label(own) != held.label:
            return False
        if held.parts is None:
            return held.digest is None or held.digest == digest(own, lambda each: type_name(each) in held.live)
        parts = parts_of(own)
        if isinstance(own, dict | list | tuple) and list(parts) != list(held.parts):
            return False
        return all(self.keeps(each, parts, key) for key, each in _with_extras(held, own).items())

    def changes(
        self, values: Mapping[Any, Held | None], holder: Mapping[Any, Any], *, is_lazy: bool = False
    ) -> dict[Any, Any]:
        changes = {}
        for key, held in values.items():
            own, is_filled = holder.get(key, MISSING), is_lazy or key in self._lazy
            if self.keeps(held, holder, key) or (is_filled and _is_vacant(own)):
                continue
            try:
                value = MISSING if held is None else self._value(held, own, is_filled)
            except _Unsendable as error:
                error.is_vacant |= _is_vacant(own)
                error.path.insert(0, key)
                raise
            if value is not own:
                changes[key] = value
                self.taken.add(key)
        return changes

    def _value(self, held: Held, own: Any, is_lazy: bool) -> Any:
        if id(held) not in self.settled:
            self.settled[id(held)] = own  # for a cycle
            try:
                self.settled[id(held)] = self._made(held, own, is_lazy)
            except _Unsendable:
                del self.settled[id(held)]
                raise
        return self.settled[id(held)]

    def _made(self, held: Held, own: Any, is_lazy: bool) -> Any:
        if held.parts is None or own is MISSING or label(own) != held.label:
            return self._sent(held, own)
        is_definition = isinstance(own, type | FunctionType)
        if isinstance(own, FunctionType) and not is_named(own) and held.pickled:
            return self._sent(held, own)
        parts = parts_of(own)
        if not (changes := self.changes(_with_extras(held, own), parts, is_lazy=is_lazy and not is_definition)) and (
            not isinstance(own, dict) or parts.keys() != held.parts.keys()
        ):
            return own
        if wrapped(own) is not None:
            return self._sent(held, own)
        if is_definition:  # in place, since the job and the instances refer to it already
            self.edits.append(lambda: _assign(own, changes))
            return own
        # On a copy, since here it may also go by a name whose value has not changed.
        merged = {
            key: value for key in held.parts if (value := changes.get(key, parts.get(key, MISSING))) is not MISSING
        }
        if isinstance(own, list | tuple):
            return type(own)(merged.values())
        try:
            made = copy.copy(own)
        except Exception:
            return self._sent(held, own)
        if isinstance(made, dict):
            made.clear()
            made.update(merged)
        else:  # without what its cached properties made of the old parts
            _assign(made, dict.fromkeys(_attributes(made), MISSING) | parts | changes)
        return made

    def _sent(self, held: Held, own: object) -> Any:
        if held.pickled is None:
            raise _Unsendable(held.obstacle)
        try:
            if isinstance(held.pickled, bytes):
                value = pickle.loads(held.pickled)
            else:
                with open(held.pickled, "rb") as file:
                    value = pickle.load(file)
        except Exception as error:
            raise _Unsendable(f"{type(error).__name__}: {error}") from None
        if self._is_edited is None and _is_other_code(held, value):  # it came by name, so from the file
            raise _Edited
        return own if _is_own_scratch(own, value) else value


def _is_other_code(held: Held, value: object) -> bool:
    if (inner := (held.parts or {}).get("__wrapped__")) is not None:
        return _is_other_code(inner, wrapped(value))
    return isinstance(value, FunctionType) and label(value) != held.label


def _with_extras(held: Held, own: object) -> dict[Any, Held | None]:
    return dict.fromkeys(parts_of(own)) | (held.parts or {})


def _is_vacant(value: object) -> bool:
    return value is MISSING or value is None or value is False or (isinstance(value, dict | list | set) and not value)


def _is_own_scratch(own: object, sent: object) -> bool:
    """Whether both lie in what `tempfile` made at import, which workers must not come to share."""
    if not (isinstance(own, str | PurePath) and isinstance(sent, str | PurePath) and os.path.isabs(own)):
        return False
    import tempfile

    pattern = re.escape(tempfile.gettempdir()) + r"/([^/]*)[a-z0-9_]{8}((?:\.\w+)?)(/.*|)"
    ours, theirs = re.fullmatch(pattern, str(own)), re.fullmatch(pattern, str(sent))
    if not (ours and theirs and ours.groups() == theirs.groups()):
        return False
    made = str(own)[: ours.end(2)]
    return os.path.exists(made) and os.stat(made).st_ctime >= _STARTED


def _assign(holder: Any, changes: Mapping[str, Any]) -> None:
    cells = _cells(holder) if isinstance(holder, FunctionType) else {}
    base: Any = type if isinstance(holder, type) else object  # past frozen classes and validators
    for name, value in changes.items():
        target, attribute = (cells[name], "cell_contents") if name in cells else (holder, name)
        if value is MISSING:
            base.__delattr__(target, attribute)
        else:
            base.__setattr__(target, attribute, value)


def _cells(function: FunctionType) -> dict[str, Any]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def parts_of(value: Any) -> dict[Any, Any]:
    """What a container, a definition or an object holds, read without running its code."""
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, type):
        return {name: each for name, each in vars(value).items() if _is_written_member(name, each)}
    if (inner := wrapped(value)) is not None:
        registry = _attributes(value).get("registry")  # of functools.singledispatch
        return {"__wrapped__": inner} | ({"registry": registry} if registry else {})
    if isinstance(value, FunctionType):
        parts = {name: each for name, each in vars(value).items() if not name.startswith("__")}
        for name, cell in _cells(value).items():
            with suppress(ValueError):  # not assigned yet
                parts[name] = cell.cell_contents
        return parts | {name: each for name in ("__defaults__", "__kwdefaults__") if (each := getattr(value, name))}
    parts = dict(_attributes(value))
    for base in type(value).__mro__:
        for name, member in vars(base).items():
            if isinstance(member, MemberDescriptorType) and name != "__dict__":
                with suppress(AttributeError):
                    parts[name] = member.__get__(value)
            elif type(member).__name__ == "cached_property":
                parts.pop(name, None)
    return parts


def _is_written_member(name: str, member: object) -> bool:
    """As opposed to what Python, `abc`, `enum` and `dataclasses` derive."""
    if name.startswith("__") and name.endswith("__"):
        return isinstance(member, FunctionType | staticmethod)
    return name != "_abc_impl" and not (name.startswith("_") and name.endswith("_"))


def _attributes(value: object) -> Mapping[str, Any]:
    try:
        return object.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    except (AttributeError, TypeError):
        return {}


def wrapped(value: object) -> Any:
    if isinstance(value, staticmethod | classmethod):
        return value.__func__
    if isinstance(value, property):
        return value.fget
    module = value.__globals__.get("__name__") if isinstance(value, FunctionType) else type(value).__module__
    is_thin = str(module).partition(".")[0] in ("contextlib", "functools", "media_assets")
    return _attributes(value).get("__wrapped__") if is_thin else None


def is_named(function: FunctionType) -> bool:
    return "<" not in function.__qualname__


def type_name(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"


def label(value: object) -> str:
    """What a value is, apart from what it holds."""
    if isinstance(value, type):
        return f"class {value.__module__}.{value.__qualname__}"
    if isinstance(value, FunctionType):
        return f"{value.__globals__.get('__name__')}.{value.__code__.co_qualname} {digest(value.__code__)}"
    return type_name(value)


def digest(value: Any, is_live: Callable[[object], bool] = lambda each: False) -> str:
    """Far quicker than a fingerprint. Equal values may differ in it, which only costs unpickling one of them."""
    if type(value) in (set, frozenset) and all(type(each) is str for each in value):
        value = sorted(value)
    for is_fast in (True, False):  # the memo depends on which strings are shared, but a cycle needs it
        hashed = _Hashed(_MAX_UNSHARED if is_fast else math.inf)
        digester = _Digester(hashed, protocol=5)
        digester.fast, digester.is_live = is_fast, is_live
        with suppress(Exception):
            digester.dump(value)
            return hashed.sha256.hexdigest()
    return os.urandom(8).hex()


class _Hashed:
    def __init__(self, limit: float) -> None:
        self.sha256, self._left = hashlib.sha256(), limit

    def write(self, data: Any) -> None:
        data = pickle.PickleBuffer(data).raw()
        self._left -= data.nbytes
        if self._left < 0:
            raise OverflowError
        self.sha256.update(data)


class _Digester(pickle.Pickler):
    is_live: Callable[[object], bool]

    def reducer_override(self, value: Any) -> Any:
        if value is tuple:
            return NotImplemented
        return tuple, (), self._content(value)

    def _content(self, value: Any) -> object:
        if isinstance(value, type):
            return label(value)
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, CodeType):
            constants = [sorted(map(repr, each)) if type(each) is frozenset else each for each in value.co_consts]
            return value.co_code, constants, value.co_names, value.co_varnames
        if isinstance(value, FunctionType):  # one with a name of its own is compared under that name
            name = value.__code__.co_qualname
            return value.__globals__.get("__name__"), (value.__code__, parts_of(value)) if "<" in name else name
        if isinstance(value, struct.Struct):
            return value.format
        if self.is_live(value):
            return type_name(value)
        if (inner := wrapped(value)) is not None:
            return inner
        try:
            reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
            reduced = reducer(value) if reducer else value.__reduce_ex__(5)
        except Exception:
            return type_name(value), dict(_attributes(value))
        if isinstance(reduced, str):
            return getattr(value, "__module__", None), reduced
        return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]
