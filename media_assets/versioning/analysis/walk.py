"""The walk over all that a function reaches in the project."""

import ast
import enum
import inspect
import re
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, Self

from media_assets.versioning import reads
from media_assets.versioning.analysis import naming, syntax
from media_assets.versioning.analysis.scope import MISSING, Found, Scope, Unloaded
from media_assets.versioning.analysis.source import outline_of, source_of
from media_assets.versioning.analysis.statements import Effects, Statement, is_empty, lifetime
from media_assets.versioning.analysis.syntax import Chain, Outline
from media_assets.versioning.analysis.values import LOGGING, Describer, is_settings, is_special, state
from media_assets.versioning.analysis.volatility import Volatility, volatility
from media_assets.versioning.digest import digest
from media_assets.versioning.origin import Origin, is_importable, running_line
from media_assets.versioning.project import OURS, Namespace, Project, package_of
from media_assets.versioning.secrets import Mask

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
        self, project: Project, lazy: Collection[tuple[str, str]] = (), mask: Callable[[str], str] | None = None
    ) -> None:
        super().__init__(project)
        self.globals: list[Global] = []
        self.parts: dict[tuple[int, str], list[str]] = {}
        """For each global that is reached, what counts of it."""
        self.namespaces: dict[int, Namespace] = {}
        self.codes: set[CodeType] = set()
        self.counted: dict[tuple[int, int], tuple[Namespace, Statement]] = {}
        self.settings: list[tuple[Namespace, Statement]] = []
        """The counted statements that change a library."""
        self.named: dict[tuple[str, str], None] = {}
        self.lazy = set(lazy)
        self.volatile: list[Global] = []
        """What workers take from the builder."""
        self.unchecked: list[tuple[Global, object]] = []
        """Opaque values that count by statements, which hold only if those statements run anew."""
        self.is_shared = True
        """False if something was reached that cannot be told from another of its kind."""
        self.modules_of_classes: set[str] = set()
        self.at = ITS_CODE
        self._mask = mask or Mask()
        self._namespace: Namespace = {}
        self._numbers: dict[tuple[int, str, int], int] = {}
        self._waiting, self._empty = deque[Global](), deque[Global]()
        self._followed: dict[object, Global] = {}
        self._changes: dict[Statement, list[tuple[Found, bool]]] = {}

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
        return own, digest(own, self.links, list(self.parts.values()))

    def run_top_level(self, namespaces: Iterable[Namespace]) -> None:
        """Only to learn what importing these modules names."""
        for namespace in filter(is_importable, namespaces):
            for statement in self._statements(namespace):
                self._name_all(Scope(self.project, namespace), statement.nodes, set())

    def _name_all(self, scope: Scope, nodes: list[ast.AST], seen: set[int]) -> None:
        self.named |= dict.fromkeys(naming.named_in(nodes, scope))
        for chain in Effects(nodes).calls:
            for found in (
                each for each in scope.find(chain) if isinstance(each.value, type) and is_settings(each.value)
            ):
                self.named |= dict.fromkeys(naming.settings_of(found.value))
            for inner, body in (each for each in scope.called(chain) if id(each[1]) not in seen):
                self._name_all(inner, body, seen | {id(body)})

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
        is_lazy = each.label in self.lazy and self._starts_empty(each)
        varies = volatility(scope, name) if is_current and not _is_code(value) else Volatility.NONE
        if varies in (Volatility.ORDER, Volatility.MOMENT) and not self._apart().is_opaque(value):
            self.volatile.append(each)
            parts += self._unordered(value) if varies is Volatility.ORDER else []
        elif is_current and not (is_lazy or varies):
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
                for found, is_setting in self._changed_by(statement, namespace):
                    if is_setting and found.library in libraries and id(namespace) in namespaces:
                        self.settings.append((namespace, statement))
                        self._count(Global(namespace, f"the settings of {found.library}"), namespace, index)
                    elif changed := self._followed_as(found, namespace, index):
                        self._count(changed, namespace, index)
                        made = (namespace.get(name) for name in statement.binds)
                        self._followed |= {id(one): changed for one in made if _is_changeable(one)}
        return len(self.counted) > before

    def _followed_as(self, found: Found, namespace: Namespace, index: int) -> Global | None:
        if found.namespace is None:
            return None
        statements = self._statements(found.namespace)
        span = lifetime(statements, found.name, index if found.namespace is namespace else len(statements))
        by_value = self._followed.get(id(found.value)) if span.stop == len(statements) else None
        return self._followed.get(((id(found.namespace), found.name), span.start), by_value)

    def _changed_by(self, statement: Statement, namespace: Namespace) -> list[tuple[Found, bool]]:
        """What it may change, itself or through the project's functions, and whether that is a library's setting."""
        if statement not in self._changes:
            scope = Scope(self.project, namespace)
            changes = [] if statement.is_definition else list(_changes(scope, statement.effects, set()))
            if namespace.get("__name__") == "__main__":  # workers never run it, so a mere use must not count
                sure = statement.effects.stores + ([] if source_of(namespace).is_history else statement.effects.orders)
                names = {each.name for chain in sure for each in scope.find(chain)}
                changes = [e for e in changes if e[0].name in names or _is_at_home(e[0], namespace)]
            self._changes[statement] = changes
        return self._changes[statement]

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

    def _use(self, outline: Outline, scope: Scope, at: int | None = None) -> list[str | None]:
        self.named |= dict.fromkeys(naming.named_in(outline.nodes, scope))
        return [each for chain in outline.uses for each in self._refer(scope, chain, at)]

    def _refer(self, scope: Scope, chain: Chain, at: int | None = None) -> list[str | None]:
        found = scope.find(chain)
        if any(each.value is globals or each.value is eval for each in found):
            return [self._whole(scope.namespace)]
        return [self._link(each, at if each.namespace is scope.namespace else None) for each in found]

    def _link(self, found: Found, at: int | None = None) -> str | None:
        """The digest of what is no global. A global waits for its turn."""
        if found.namespace is None:
            value = found.value
            self.links.append(
                text := self.library(value.module) if isinstance(value, Unloaded) else self.describe(value)
            )
            return text
        if found.name == "__file__":
            return self.project.portable(str(found.value))
        if not is_special(found.name) or found.name == "__version__":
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
        self.codes.add(value.__code__)
        with self._within(value.__globals__):
            cells = digest(self._use(outline, scope))
            for found in (each for chain in Effects(outline.nodes).fills for each in scope.find(chain)):
                self.lazy.add(Global(found.namespace or {}, found.name).label)
            return self.all(outline.text, cells, value.__defaults__, value.__kwdefaults__, state(value))

    def _whole(self, namespace: Namespace) -> str:
        """Of a module that is used as in `getattr(filters, name)`."""
        names = [
            name
            for name in sorted(namespace)
            if not is_special(name) and not re.fullmatch(r"_i*\d*|_[iod]h|In|Out", name)
        ]
        names = [name for name in names if package_of(type(namespace[name]).__module__) not in ("dagster", "IPython")]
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
            members, lazy = dict(sorted(_members(cls, declared))), self._lazy_attributes(cls)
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

    def _lazy_attributes(self, cls: type) -> set[str]:
        own = (base for base in cls.__mro__ if base.__module__ in sys.modules and self.project.owns_class(base))
        return {name for base in own for name in source_of(vars(sys.modules[base.__module__])).lazy(base.__qualname__)}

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


def _changes(scope: Scope, effects: Effects, seen: set[int]) -> Iterator[tuple[Found, bool]]:
    yield from ((found, True) for chain in effects.settings for found in scope.find(chain))
    for chain in (*effects.stores, *effects.touches):
        yield from ((found, False) for found in scope.find(chain))
    for inner, body in (each for chain in effects.calls for each in scope.called(chain)):
        if id(body) not in seen:
            seen.add(id(body))
            yield from _changes(inner, Effects(body), seen)


def _members(cls: type, declared: Collection[str] | None) -> Iterator[tuple[str, object]]:
    """Without what Python and libraries add, which changes between their releases."""
    members: Mapping[str, object] = cls.__members__ if isinstance(cls, enum.EnumType) else {}
    yield "<members>", [(name, each.value) for name, each in members.items()]  # type: ignore[attr-defined]
    for name, value in vars(cls).items():
        if is_special(name) and type(value) is FunctionType:
            has_source = source_of(value.__globals__).outline(value.__code__) is not None
            is_written = has_source and value.__module__ not in sys.stdlib_module_names and "annotate" not in name
            is_kept = (
                name in (declared or ())
                or is_written
                or (declared is None and value.__code__.co_qualname.endswith(f"{cls.__name__}.{name}"))
            )
        elif name.startswith("_"):
            is_kept = name in declared if declared is not None else not (name.endswith("_") or name == "_abc_impl")
        else:
            is_kept = name not in members
        if is_kept:
            yield name, value


def _has_no_default(field: Any) -> bool:
    return bool(field.is_required() or field.default_factory)


def _is_code(value: object) -> bool:
    return isinstance(value, type | ModuleType) or inspect.isroutine(value)


def _is_changeable(value: object) -> bool:
    return not (_is_code(value) or isinstance(value, str | bytes | int | float | tuple | None))


def _is_at_home(found: Found, namespace: Namespace) -> bool:
    """Whether a script made the value itself, and did not import it."""
    imported = {name for each in source_of(namespace).statements for name, _ in each.imports}
    return found.namespace is namespace and found.name not in imported
