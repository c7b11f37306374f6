"""What a worker is told of the code, and its check that it will compute with what was fingerprinted."""

import ast
import importlib
import importlib.util
import os
import pickle
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from media_assets.errors import BuildError, DefinitionError
from media_assets.versioning import reads
from media_assets.versioning.analysis.source import source_of
from media_assets.versioning.analysis.walk import Global, Walk
from media_assets.versioning.code import Code, Fingerprint, named_reads
from media_assets.versioning.digest import digest
from media_assets.versioning.hooks import watch_for_good
from media_assets.versioning.origin import is_importable
from media_assets.versioning.project import Codebase, release_of
from media_assets.versioning.resources import Resource, code_of
from media_assets.versioning.secrets import dotenv_variables
from media_assets.versioning.watching import Watch

Label = tuple[str, str]
Ship = Callable[[object, Sequence[object]], bytes]
"""Pickles a value, with the modules of some functions by value if it can."""


class Supplies(NamedTuple):
    """What the code reads, for a worker on another machine. None stands for what is not there."""

    variables: dict[str, str | None]
    files: dict[str, bytes | None]
    folder: str
    runtime: dict[str, str]

    @classmethod
    def of(cls, code: Code, fingerprint: Fingerprint, recorded: Iterable[str]) -> "Supplies":
        at_import = Walk(code.project)
        at_import.named_at_import([*fingerprint.walk.namespaces.values(), *(code.origin or ())[:1]])
        wanted = [read.partition(":")[::2] for read in (*recorded, *named_reads(at_import))]
        files = [code.project.local(name) for kind, name in wanted if kind == reads.DOTENV]
        known = {name: value for file in files for name, value in dotenv_variables(file).items()} | dict(os.environ)
        supplies = cls({}, {}, os.getcwd(), fingerprint.runtime)
        for kind, name in wanted:
            if kind in (reads.VARIABLE, reads.SECRET) and "=" not in name:
                supplies.variables.update(
                    reads.matching(name, known) or ({name: None} if kind == reads.VARIABLE else {})
                )
            elif kind == reads.FILE and cls.can_send(f"{kind}:{name}", code.project):
                path = code.project.local(name)
                supplies.files[path] = Path(path).read_bytes() if os.path.exists(path) else None
        return supplies

    @staticmethod
    def can_send(read: str, project: Codebase) -> bool:
        kind, _, name = read.partition(":")
        path = project.local(name)
        is_small = not os.path.exists(path) or (os.path.isfile(path) and os.path.getsize(path) < reads.SMALL_BYTES)
        return kind == reads.VARIABLE or (kind == reads.FILE and is_small)

    def has(self, read: str, project: Codebase) -> bool:
        kind, _, name = read.partition(":")
        return name in self.variables if kind == reads.VARIABLE else project.local(name) in self.files

    def put_in_place(self, owner: str) -> dict[str, str]:
        """Returns the copies to read in place of this machine's files."""
        for package, release in self.runtime.items():
            if (here := release_of(package)) and here.partition("+")[0] != release:
                raise BuildError(
                    f"{owner}: a node of the Ray cluster has {package} {here}, and the process that planned the build "
                    f"has {release}, so results could differ. Install the same release on both."
                )
        for name, value in self.variables.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
        copies = {}
        for path, data in self.files.items():
            if data != (Path(path).read_bytes() if os.path.isfile(path) else None):
                copies[path] = os.path.join(tempfile.mkdtemp(prefix="media-assets-"), os.path.basename(path))
                None if data is None else Path(copies[path]).write_bytes(data)
        return copies


class Handover(NamedTuple):
    owner: str
    project: Codebase
    address: tuple[tuple[str, str, int], str] | None
    """Where importing a file defines the code."""
    payload: bytes
    """Otherwise the functions. Then the values and the settings that are the builder's."""
    expected: dict[Label, str] | None
    lazy: set[Label]
    named: list[str]
    supplies: Supplies | None
    arguments: list[str]

    @classmethod
    def of(
        cls, code: Code, fingerprint: Fingerprint, extras: object, ship: Ship, supplies: Supplies | None
    ) -> "Handover":
        walk, address = fingerprint.walk, None
        if code.origin and is_importable(code.origin.namespace):
            address = code.address, str(code.origin.namespace["__file__"])
        volatile = {each.label: each.namespace[each.name] for each in walk.volatile if is_importable(each.namespace)}
        settings = [
            (compile(ast.Module([each.node], []), "<settings>", "exec"), {name: namespace[name] for name in names})
            for namespace, each in walk.settings
            if not is_importable(namespace) and isinstance(each.node, ast.Assign | ast.Expr) and not each.binds
            if (names := {node.id for node in each.nodes if isinstance(node, ast.Name)} & namespace.keys())
            if not any(walk.project.owns(getattr(namespace[name], "__globals__", vars(sys))) for name in names)
        ]
        # A module whose statements count must run them. Any other is spared its import, as a test's file is.
        to_run = {str(namespace.get("__name__")) for namespace, _ in walk.counted.values()} | walk.modules_of_classes
        by_value = [] if address else [each for each in code.functions if getattr(each, "__module__", "") not in to_run]
        with _emptied([each for each in walk.lazy if each.namespace.get("__name__") == "__main__"]):
            payload = ship((None if address else code.functions, code.resources, extras, volatile, settings), by_value)
        expected = None if fingerprint.is_pinned else {e.label: digest(walk.parts[e.key]) for e in walk.globals}
        return cls(
            code.owner,
            code.project,
            address,
            payload,
            expected,
            {each.label for each in walk.lazy},
            fingerprint.named(),
            supplies,
            sys.argv,
        )

    def open(self) -> tuple[Sequence[Any], Mapping[str, Resource], Any, Watch]:
        """In a worker: the functions, resources and extras, and a watch that has seen what counts of their import."""
        copies = self.supplies.put_in_place(self.owner) if self.supplies else {}
        watch, Code.imported = Watch(self.project, copies, self.supplies and self.supplies.folder), {}
        watch.stacks, sys.argv = {}, self.arguments
        watch_for_good(watch)
        code = self._import(*self.address) if self.address else None
        functions, resources, extras, volatile, settings = self._unpickle()
        for statement, names in settings:
            exec(statement, names)
        functions, walk = code.functions if code else functions, Walk(self.project, self.lazy)
        if self.expected is not None:
            walk.run([*functions, *code_of(resources)], code.origin if code else None)
            self._verify(walk, self.expected)
        for (module, name), value in volatile.items():
            setattr(importlib.import_module(module), name, value)
        lines = {(each.get("__file__"), line) for each, statement in walk.counted.values() for line in statement.lines}

        def counts(code: CodeType, line: int) -> bool:
            return code in walk.codes or (code.co_name == "<module>" and (code.co_filename, line) in lines)

        watch.end_import(counts, self.named, None if self.expected is None else {each.label for each in walk.globals})
        return functions, resources, extras, watch

    def _import(self, address: tuple[str, str, int], file: str) -> Code:
        name, spec = address[0], None
        with suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(name)
        try:
            if spec and spec.origin == file:
                importlib.import_module(name)
            elif spec := importlib.util.spec_from_file_location(name, file):
                sys.modules[name] = importlib.util.module_from_spec(spec)
                spec.loader.exec_module(sys.modules[name])  # type: ignore[union-attr]
        except (Exception, SystemExit):
            raise BuildError(
                f"{self.owner}: workers import {file}, and that failed. If the file was edited, reload it. "
                f"Otherwise move what a worker cannot do into a function.\n{traceback.format_exc()}"
            ) from None
        if not Code.imported or address not in Code.imported:
            raise BuildError(
                f"{self.owner}: importing {file} in a worker does not define it. If it was edited, reload it."
            )
        return Code.imported[address]

    def _unpickle(self) -> Any:
        try:
            return pickle.loads(self.payload)
        except Exception as error:
            raise DefinitionError(
                f"{self.owner}: a worker cannot take over something that the function uses: {error!r}. Create "
                "templates, fonts, clients and models in setup=, or in a module that the script or notebook imports."
            ) from None

    def _verify(self, walk: Walk, expected: dict[Label, str]) -> None:
        for each in walk.globals:
            found = digest(walk.parts[each.key])
            if is_importable(each.namespace) and expected.get(each.label, found) != found:
                file = each.namespace["__file__"]
                raise BuildError(
                    f"{self.owner}: {'.'.join(each.label)} is not what a worker gets by importing {file}. If that file "
                    "was edited, reload it or restart Python. If the value is set from outside, or differs on each "
                    "import, make it in setup=. A constant can also be set at the top of the pipeline's file."
                )


@contextmanager
def _emptied(lazy: list[Global]) -> Iterator[None]:
    """While a script's functions are pickled, so that each worker fills its own."""
    held: list[tuple[Any, str, Any]] = [(each.namespace, each.name, each.namespace.get(each.name)) for each in lazy]
    for each, (namespace, name, _) in zip(lazy, held, strict=True):
        statements = source_of(namespace).statements
        first = next(value for index in each.span for value in statements[index].assigned(name))
        namespace[name] = eval(compile(ast.Expression(first), "<empty>", "eval"), namespace)
    try:
        yield
    finally:
        for namespace, name, value in held:
            namespace[name] = value
