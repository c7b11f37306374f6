"""The walk over all that a function reaches in the project."""

import ast
import inspect
import re
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, Self

from media_assets.versioning import reads
from media_assets.versioning.analysis import naming, syntax
from media_assets.versioning.analysis.changes import Mutations, changes_of
from media_assets.versioning.analysis.classes import lazy_attributes, members_of, volatile_attributes
from media_assets.versioning.analysis.scope import MISSING, Found, Scope, Unloaded
from media_assets.versioning.analysis.source import outline_of, source_of
from media_assets.versioning.analysis.statements import Effects, Statement, is_empty, lifetime
from media_assets.versioning.analysis.syntax import Chain, Outline
from media_assets.versioning.analysis.values import LOGGING, Describer, is_settings, is_special, state
from media_assets.versioning.analysis.volatility import Cause, Volatilities, Volatility
from media_assets.versioning.digest import digest
from media_assets.versioning.origin import Origin, is_importable, running_line
from media_assets.versioning.project import OURS, Codebase, Namespace, package_of
from media_assets.versioning.secrets import Mask, describes_machine, is_secret

ITS_CODE = "its code"
_NO_SETTINGS = {"os", "sys", "warnings", "atexit", "signal", "builtins", OURS, "dagster", *LOGGING}
_MOST_NAMED = 2000


class Global(NamedTuple):
    """A name in a module of the project, during some of that module's statements."""

    namespace: Namespace
    name: str
    span: range = range(0)

    @property
    def key(self) -> tuple[int, str]:
        return id(self.namespace), self.name

    @property
    def label(self) -> tuple[str, str]:
        return str(self.namespace.get("__name__")), self.name


class Walk(Describer):
    """Plain data counts by its value. What is opaque, volatile or filled lazily counts by its statements."""

    def __init__(
        self, project: Codebase, lazy: Collection[tuple[str, str]] = (), mask: Callable[[str], str] | None = None
    ) -> None:
        super().__init__(project)
        self.globals: list[Global] = []
        self.parts: dict[tuple[int, str], list[str]] = {}
        """For each global that is reached, what counts of it."""
        self.namespaces: dict[int, Namespace] = {}
        self.codes: dict[CodeType, FunctionType] = {}
        self.counted: dict[tuple[int, int], tuple[Namespace, Statement]] = {}
        self.settings: list[tuple[Namespace, Statement]] = []
        """The counted statements that change a library."""
        self.named: dict[tuple[str, str], None] = {}
        self.lazy: list[Global] = []
        """What starts empty and is filled as the code runs."""
        self.volatile: list[Global] = []
        """What workers take from the builder."""
        self.unchecked: list[tuple[Global, object]] = []
        """Opaque values that count by statements, which hold only if those statements run anew."""
        self.is_shared = True
        """False if something was reached that cannot be told from another of its kind."""
        self.modules_of_classes: set[str] = set()
        self.at, self.shows_lazy = ITS_CODE, False
        self._hidden: dict[type, set[str]] = {}
        self._mask = mask or Mask()
        self._namespace: Namespace = {}
        self._numbers: dict[tuple[int, str, int], int] = {}
        self._waiting, self._empty = deque[Global](), deque[Global]()
        self._followed: dict[object, Global] = {}
        self._changes: dict[Statement, Mutations] = {}
        self._volatilities = Volatilities()
        self._filled = set(lazy)
        self._reflects: set[str] = set()
        """The attributes of functions that the code looks at."""

    def run(self, values: Sequence[object], origin: Origin | None) -> tuple[str, str]:
        """The digests of the values themselves, and of all that they reach."""
        with self._within(origin.namespace if origin else {}):
            own = self.all(*values)
            if self.opaque:
                own = digest(own, self._root(values, origin))
        while self._waiting or self._empty or self._sweep():
            if queue := self._waiting or self._empty:  # the empty come last, once it is known what fills them
                with self._within((each := queue.popleft()).namespace):
                    self._bind(each)
        if self._reflects:
            roots = [inspect.unwrap(each) for each in values if callable(each)]
            labels = [(each.__name__, each.__doc__) for each in self.codes.values() if each not in roots]
            own = digest(
                own,
                [[label[0] if name == "__name__" else label[1] for label in labels] for name in sorted(self._reflects)],
            )
        return own, digest(own, self.links, list(self.parts.values()))

    def named_at_import(self, namespaces: Iterable[Namespace]) -> None:
        for namespace in filter(is_importable, namespaces):
            for each in self._statements(namespace):
                self.named |= dict.fromkeys(
                    naming.named_through(each.nodes, Scope(self.project, namespace), always=True)
                )

    def _root(self, values: Sequence[object], origin: Origin | None) -> str | None:
        """For what no global holds, such as a closure's model."""
        statements = self._statements(origin.namespace) if origin else []
        index = next((i for i, each in enumerate(statements) if origin and origin.line in each.lines), None)
        is_by_statement = index is not None and not statements[index].is_main_guard
        if not is_by_statement and (content := self.deeply(list(values))) is not None:
            return content
        self.is_shared = index is not None and statements[index].is_definition
        self.unchecked.append((Global(origin.namespace if origin else {}, ITS_CODE), list(values)))
        if origin and index is not None:
            self._count(Global(origin.namespace, ITS_CODE), origin.namespace, index)
        else:  # the function that made it is all there is to go by
            for function in (
                each for each in map(inspect.unwrap, filter(callable, values)) if type(each) is FunctionType
            ):
                maker = function.__code__.co_qualname.partition(".")
                self._refer(Scope(self.project, function.__globals__), maker[:1] if maker[1] else ())
        return None

    def _bind(self, each: Global) -> None:
        namespace, name, span = each
        self.at = name
        statements, scope = self._statements(namespace), Scope(self.project, namespace)
        value, parts = namespace.get(name, MISSING), self.parts[each.key]
        binding = [index for index in span if name in statements[index].binds]
        imported = [scope.imported(what) for i in binding for bound, what in statements[i].imports if bound == name]
        if imported and all(isinstance(found.value, Unloaded) for found in imported) and not _is_code(value):
            parts += [self.library(found.value.module, ".".join(found.rest)) for found in imported]
            return
        is_current, held = span.stop == len(statements) and name in namespace, [value]
        varies = self._volatilities.of(scope, name) if is_current and not _is_code(value) else Volatility()
        if each.label in self._filled and self._starts_empty(each):
            self.lazy.append(each)
        elif varies.cause:
            self._volatile(each, value, varies)
        elif is_current:
            first = len(self.opaque)
            parts.append(self.describe(value))
            if not (held := self.opaque[first:]):
                return
            is_trusted = not (source_of(namespace).is_history or any(statements[i].is_main_guard for i in binding))
            if binding and is_trusted:
                self.unchecked.append((each, value))
            elif (content := self.deeply(value)) is not None:
                parts.append(content)
                return
            self.is_shared &= bool(binding)
        parts.append(name)  # one statement may make several
        self._followed |= {(each.key, span.start): each}
        self._followed |= {id(one): each for one in (value, *held) if is_current and _is_changeable(one)}
        for found in imported:
            self._link(found)
        stars = [what for statement in statements for bound, what in statement.imports if bound == "*"]
        for what in () if binding else stars:
            self._link(scope.imported(what._replace(path=(name,))))
        for index in binding:
            if not isinstance(statements[index].node, ast.Import | ast.ImportFrom):
                self._count(each, namespace, index)

    def _volatile(self, each: Global, value: Any, varies: Volatility) -> None:
        """As much of it counts as does not vary."""
        is_plain = not self._apart().is_opaque(value)
        self.volatile += [each] if is_plain and varies.cause <= Cause.MOMENT else []
        held = value if isinstance(value, dict) else {} if isinstance(value, PurePath) else state(value)
        if varies.entries and varies.entries <= held.keys() and is_plain:
            self.parts[each.key].append(self.describe({k: v for k, v in held.items() if k not in varies.entries}))
        elif varies.cause is Cause.ORDER and is_plain:
            self.parts[each.key] += self._unordered(value)
        elif varies.cause is Cause.SECRET and self._mask(text := repr(value) if is_plain else "") != text:
            self.unchecked.append((each, value))  # the mask finds the secret, so the rest can count
        elif varies.cause is not Cause.SECRET and held and is_plain and not naming.is_environment(value):
            self.unchecked.append((each, value))  # which part varies is not known

    def _sweep(self) -> bool:
        """Count the statements that change what is reached. Whether there were any."""
        before, main = len(self.counted), vars(sys.modules["__main__"])
        namespaces = dict(self.namespaces)
        for namespace in self.namespaces.values():
            scope, imports = Scope(self.project, namespace), (s.imports for s in source_of(namespace).statements)
            for name in (what.module for each in imports for _, what in each):
                with suppress(KeyError):
                    module = vars(sys.modules[scope.absolute(name)])
                    namespaces |= {id(module): module} if self.project.owns(module) else {}
        libraries = {package_of(each) for each in self.libraries} - _NO_SETTINGS
        for namespace in (namespaces | ({id(main): main} if self.project.owns(main) else {})).values():
            for index, statement in enumerate(self._statements(namespace)):
                if (id(namespace), index) in self.counted or statement.is_main_guard:
                    continue
                if statement not in self._changes:
                    self._changes[statement] = changes_of(statement, Scope(self.project, namespace))
                changed, settings, held = self._changes[statement]
                for library in dict.fromkeys(each.library for each in settings):
                    if library in libraries and id(namespace) in namespaces:
                        self.settings.append((namespace, statement))
                        self._count(Global(namespace, f"the settings of {library}"), namespace, index)
                for name in naming.variables_set_in(statement.nodes) if id(namespace) in namespaces else ():
                    if not (statement.is_definition or is_secret(name) or describes_machine(name)):
                        self._count(Global(namespace, f"${name}"), namespace, index)  # native code may read it
                for found in (*changed, *held):
                    if followed := self._followed_as(found, namespace, index):
                        made = (namespace.get(name) for name in statement.binds)
                        self._followed = {id(one): followed for one in made if _is_changeable(one)} | self._followed
                        if any(found is each for each in changed):
                            self._count(followed, namespace, index)
                            for name in statement.binds if statement.is_definition else ():
                                self._refer(Scope(self.project, namespace), (name,), index + 1)
        return len(self.counted) > before

    def _followed_as(self, found: Found, namespace: Namespace, index: int) -> Global | None:
        if found.namespace is None:
            return None
        statements = self._statements(found.namespace)
        span = lifetime(statements, found.name, index if found.namespace is namespace else len(statements))
        by_value = self._followed.get(id(found.value)) if span.stop == len(statements) else None
        return self._followed.get(((id(found.namespace), found.name), span.start), by_value)

    def _count(self, toward: Global, namespace: Namespace, index: int) -> None:
        statement, scope = self._statements(namespace)[index], Scope(self.project, namespace)
        outline = syntax.outline_statement(statement.node, scope.is_ours)
        if toward.key not in self.parts:
            self.globals.append(toward)
        self.parts.setdefault(toward.key, []).append(outline.text)
        if (id(namespace), index) not in self.counted:
            self.counted[id(namespace), index] = namespace, statement
            self.namespaces[id(namespace)] = namespace
            uses = [chain for chain in outline.uses if chain[0] not in statement.temporary]
            self.links += self._use(outline._replace(uses=uses), scope, index)

    def _use(
        self, outline: Outline, scope: Scope, at: int | None = None, given: Mapping[str, object] = {}
    ) -> list[str | None]:
        self.named |= dict.fromkeys(naming.named_through(outline.nodes, scope._replace(cells={**given, **scope.cells})))
        self._reflects |= {getattr(each, "attr", "") for each in outline.nodes} & {"__name__", "__doc__"}
        return [each for chain in outline.uses for each in self._refer(scope, chain, at)]

    def _refer(self, scope: Scope, chain: Chain, at: int | None = None) -> list[str | None]:
        found = scope.find(chain)
        if chain == ("sys", "modules") or any(each.value is globals or each.value is eval for each in found):
            return [self._whole(scope.namespace)]
        for each in found if chain[-1:] == ("__subclasses__",) else ():
            self.links.append(self.describe(each.value.__subclasses__() if isinstance(each.value, type) else None))
        return [self._link(each, at if each.namespace is scope.namespace else None) for each in found]

    def _link(self, found: Found, at: int | None = None) -> str | None:
        """The digest of what is no global. A global waits for its turn."""
        if found.namespace is None:
            value = found.value
            if isinstance(value, ModuleType) and found.rest and found.library == OURS:
                text = self.library(value.__name__, value.__name__, used=found.rest[0])
            else:
                text = self.library(value.module) if isinstance(value, Unloaded) else self.describe(value)
            self.links.append(text)
            return text
        if found.name == "__file__":
            return self.project.portable(str(found.value))
        if not is_special(found.name) or found.name in ("__version__", "__getattr__"):
            statements = self._statements(found.namespace)
            span = lifetime(statements, found.name, len(statements) if at is None else at)
            each = Global(found.namespace, found.name, span)
            if (key := (*each.key, span.start)) not in self._numbers:
                self._numbers[key], self.namespaces[key[0]] = len(self._numbers), each.namespace
                self.globals.append(each)
                self.parts.setdefault(each.key, [])
                (self._empty if self._starts_empty(each) else self._waiting).append(each)
            self.links.append(self._numbers[key])
        return None

    def _definition(self, value: FunctionType | type | ModuleType) -> str:
        if isinstance(value, ModuleType):
            return self._whole(vars(value))
        if isinstance(value, type):
            return self._class(value)
        outline, scope = outline_of(value), Scope.of(self.project, value)
        self.codes[value.__code__] = value
        with self._within(value.__globals__):
            names = value.__code__.co_varnames[: value.__code__.co_argcount]
            defaults = dict(zip(reversed(names), reversed(value.__defaults__ or ()), strict=False))
            cells = digest(self._use(outline, scope, given=defaults))
            is_for_import = value.__name__ == "__init_subclass__"
            for found in (
                each for chain in Effects(outline.nodes).fills for each in scope.find(chain) if not is_for_import
            ):
                self._filled.add(Global(found.namespace or {}, found.name).label)
            return self.all(outline.text, cells, value.__defaults__, value.__kwdefaults__, state(value))

    def _whole(self, namespace: Namespace) -> str:
        """Of a module that is used as in `getattr(filters, name)`."""
        names = [
            name
            for name in sorted(namespace)
            if not is_special(name) and not re.fullmatch(r"_i*\d*|_[iod]h|In|Out", name)
        ]
        names = [name for name in names if not _is_a_tools(type(namespace[name]))]
        names = [name for name in names if namespace[name] is not None]  # as the definitions are in a worker
        for name in names:
            self._link(Found(namespace[name], (), namespace, name))
        return digest(names)

    def _class(self, cls: type) -> str:
        namespace = vars(sys.modules[cls.__module__]) if cls.__module__ in sys.modules else {}
        node = source_of(namespace).class_named(cls.__qualname__) if namespace else None
        with self._within(namespace):
            self.modules_of_classes |= set() if "<locals>" in cls.__qualname__ else {cls.__module__}
            if is_settings(cls):
                self.named |= dict.fromkeys(naming.settings_of(cls))
            declared = {name for each in node.body for name in Statement(each).binds} if node else None
            members, lazy = dict(sorted(members_of(cls, declared))), self._hidden_attributes(cls)
            self.opaque += [cls] if lazy & members.keys() else []
            fields = getattr(cls, "__pydantic_fields__", {})
            if node:
                self.links += self._use(outline := syntax.outline_class(node), Scope(self.project, namespace))
                form: object = outline.text, [each.default for each in fields.values() if not _has_no_default(each)]
            else:
                form = self._form(cls, namespace), fields
            return self.all(cls.__name__, cls.__bases__, form, {k: v for k, v in members.items() if k not in lazy})

    def _form(self, cls: type, namespace: Namespace) -> object:
        """What the source would tell of a class that has none."""
        fields: dict[str, Any] = {}
        with suppress(NameError):  # from Python 3.14 they are evaluated only now
            fields = inspect.get_annotations(cls)
        for name in re.findall(r"\w+", " ".join(each for each in fields.values() if isinstance(each, str))):
            self._refer(Scope(self.project, namespace), (name,))
        rules = state(vars(cls).get("__pydantic_decorators__")).values()
        validators = [(name, each.info) for group in rules for name, each in group.items()]
        return cls.__doc__, fields, vars(cls).get("__dataclass_fields__"), validators

    def _hidden_attributes(self, cls: type) -> set[str]:
        if cls not in self._hidden:
            own = (base for base in cls.__mro__ if base.__module__ in sys.modules and self.project.owns_class(base))
            nodes = [
                node
                for base in own
                if (node := source_of(vars(sys.modules[base.__module__])).class_named(base.__qualname__))
            ]
            lazy = () if self.shows_lazy else map(lazy_attributes, nodes)
            self._hidden[cls] = set().union(*lazy, *map(volatile_attributes, nodes))
        return self._hidden[cls]

    def _text(self, text: str) -> str:
        if "." in text and len(text) < 1000 and len(self.named) < _MOST_NAMED:
            self.named[reads.FILE, text] = None
        masked = self._mask(self.project.portable(text) if text.startswith("/") else text)
        return text if masked != text and text in source_of(self._namespace).literals else masked

    def _unordered(self, value: Any) -> list[str]:
        value = value.pattern if isinstance(value, re.Pattern) else value
        groups = (value, value.values()) if isinstance(value, dict) else [value] * isinstance(value, str | list | tuple)
        return [digest(sorted(map(self._apart().describe, each))) for each in groups]

    def _starts_empty(self, each: Global) -> bool:
        statements = self._statements(each.namespace)
        binding = [statements[index] for index in each.span if each.name in statements[index].binds]
        return len(binding) == 1 and binding[0].always_binds and any(map(is_empty, binding[0].assigned(each.name)))

    def _statements(self, namespace: Namespace) -> list[Statement]:
        """Those that have run."""
        statements = source_of(namespace).statements
        if namespace.get("__name__") != "__main__":
            return [each for each in statements if not each.is_main_guard]
        line = None if source_of(namespace).is_history else running_line(namespace)
        return [each for each in statements if line is None or each.lines.start <= line]

    @contextmanager
    def _within(self, namespace: Namespace) -> Iterator[None]:
        outer, self._namespace = self._namespace, namespace
        if namespace:
            self.namespaces[id(namespace)] = namespace
        try:
            yield
        finally:
            self._namespace = outer

    def _blank(self) -> Self:
        return type(self)(self.project, mask=self._mask)

    def is_opaque(self, value: object) -> bool:
        return bool(self.describe(value) and self.opaque)


def _has_no_default(field: Any) -> bool:
    return bool(field.is_required() or field.default_factory)


def _is_code(value: object) -> bool:
    return isinstance(value, type | ModuleType) or inspect.isroutine(value)


def _is_changeable(value: object) -> bool:
    return not (_is_code(value) or isinstance(value, str | bytes | int | float | tuple | None))


def _is_a_tools(kind: type) -> bool:
    """Whether it is Dagster's or IPython's, or a class of ours that extends one of theirs."""
    packages = (package_of(each.__module__) for each in kind.__mro__)
    return next((each for each in packages if each != OURS), None) in ("dagster", "IPython")
