"""A transform's code and its fingerprint, kept up to date in a process that outlives changes to either."""

import copy
import functools
import inspect
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from types import MethodType
from typing import ClassVar

from media_assets.errors import DefinitionError
from media_assets.versioning import reads
from media_assets.versioning.analysis.source import keep_sources, source_of
from media_assets.versioning.analysis.walk import ITS_CODE, Walk
from media_assets.versioning.declared import declared_parts
from media_assets.versioning.digest import digest
from media_assets.versioning.origin import find_origin, is_importable
from media_assets.versioning.project import Codebase, package_of, release_of, root_of
from media_assets.versioning.resources import Resource, code_of

_SCHEME = "1"
"""Raise it when the same code would get another digest: sets are then spot-checked."""
SCHEME = "media_assets' way of versioning"


class Fingerprint:
    """One look at the code."""

    def __init__(self, code: "Code", lazy: Collection[tuple[str, str]] = ()) -> None:
        self.project, self.is_pinned, self._in_workers = code.project, code.pinned is not None, code.in_workers
        self.walk = walk = Walk(code.project, lazy)
        roots = [*code.functions, *code_of(code.resources)]
        try:
            own, whole = (digest(code.pinned),) * 2 if self.is_pinned else walk.run(roots, code.origin)
        except RecursionError:
            raise DefinitionError(
                f"{code.owner}: {walk.at} holds data that is nested too deeply to have a version. Pin version=."
            ) from None
        # Results are shared across the store, and two functions may pin the same version.
        self.digest = digest(whole, code.fixed, None if walk.is_shared and not self.is_pinned else code.owner)
        self.parts = {"its version=" if self.is_pinned else ITS_CODE: digest(own, code.fixed)[:8]}
        for each in walk.globals:
            self.parts[each.name] = digest(self.parts.get(each.name), walk.parts[each.key])[:8]
        for key, resource in code.resources.items():
            if (settings := Walk(code.project).deeply(resource.settings())) is None and not self.is_pinned:
                raise DefinitionError(
                    f"{code.owner}: there is no telling when the resource {key!r} changes. Make it a "
                    "ConfigurableResource that opens its connections in setup_for_execution, or pin version=."
                )
            self.digest, self.parts[key] = digest(self.digest, key, settings), digest(settings)[:8]
            walk.named |= dict.fromkeys(resource.variables())

    @cached_property
    def runtime(self) -> dict[str, str]:
        """What runs the code. A change here is an upgrade, which seldom changes results."""
        if self.is_pinned:
            return {}
        packages = sorted(filter(reads.is_library, {package_of(each) for each in self.walk.libraries}))
        releases = {each: release.partition("+")[0] for each in packages if (release := release_of(each))}
        return {SCHEME: _SCHEME, "Python": "{}.{}".format(*sys.version_info), **releases}

    @property
    def decoders(self) -> dict[str, str]:
        """The revisions of the built-in decoders that it uses, by mime type."""
        revisions: dict[str, str] = {}
        for module in sorted(each for each in self.walk.libraries if each.startswith("media_assets.media.")):
            for key, number in getattr(sys.modules.get(module), "REVISIONS", {}).items():
                function, _, mime = key.rpartition(" ")
                if not function or self.walk.libraries[module] & {function, ""}:
                    revisions[mime] = f"{revisions.get(mime, '')}+{module.rpartition('.')[2]}{number}"
        return revisions

    @cached_property
    def values(self) -> dict[str, str]:
        """What opaque objects hold, where no worker makes them anew and so sees what that reads."""
        found: dict[str, str] = {}
        # In this process, what was filled before the build is used as it is, and what was read for it went unseen.
        lazy = [] if self._in_workers else [(each, each.namespace.get(each.name)) for each in self.walk.lazy]
        for each, value in (*self.walk.unchecked, *lazy):
            (walk := Walk(self.project)).shows_lazy = not self._in_workers
            if content := not (self._in_workers and is_importable(each.namespace)) and walk.deeply(value):
                key = f"{reads.VALUE}:{each.name}"
                found[key] = digest(found.get(key), content)
        return found

    def clear_caches(self) -> None:
        """So that code which runs in this process reads anew, and is seen to."""
        for each in self.walk.caches:
            each.cache_clear()

    def named(self) -> list[str]:
        """The reads that the code names: variables, and the files and folders that exist."""
        return named_reads(self.walk)

    def today(self, read: str) -> str | None:
        """None if this process cannot tell."""
        return self.values.get(read) if read.startswith(reads.VALUE) else reads.digest_of(read, self.project)


def named_reads(walk: Walk) -> list[str]:
    modules = {namespace.get("__file__") for namespace in walk.namespaces.values()}

    def is_read(kind: str, name: str) -> bool:
        if kind not in (reads.FILE, reads.TREE):
            return kind != reads.WRITTEN
        if "\n" in name or "://" in name or (reads.WRITTEN, name) in walk.named:
            return False
        path = walk.project.local(name)
        if kind == reads.TREE:
            return os.path.isdir(path) or "*" in name
        return ("." in name or "/" in name) and os.path.isfile(path) and path not in modules

    keys = (reads.key_of(kind, name, walk.project) for kind, name in walk.named if name and is_read(kind, name))
    return list(dict.fromkeys(filter(None, keys)))


class Code:
    """It is looked at on first use, since a helper further down the user's file does not exist yet at decoration."""

    imported: ClassVar[dict[tuple[str, str, int], "Code"] | None] = None
    """In a worker, all that importing the pipeline defines."""

    def __init__(
        self,
        owner: str,
        functions: Sequence[object],
        *,
        fixed: object = None,
        pinned: object = None,
        depends_on: object = (),
        in_workers: bool = False,
    ) -> None:
        self.owner, self.functions, self.fixed, self.in_workers = owner, functions, fixed, in_workers
        self.pinned = None if pinned is None else str(pinned)
        self.depends_on = list(depends_on) if isinstance(depends_on, list | tuple) else [depends_on]
        maker, self.origin = find_origin()
        module = _module(functions[0])
        packages = {package_of(maker.get("__name__")), package_of(module)}
        packages -= {*sys.stdlib_module_names, "numpy", "polars", "PIL", "dagster"}
        home = self.origin.namespace if self.origin else vars(sys.modules[module]) if module in sys.modules else maker
        self.project = Codebase(frozenset(packages), root_of(home.get("__file__")))
        self.resources: Mapping[str, Resource] = {}
        self._kept: Fingerprint | None = None
        self._as_left: object = None
        keep_sources(self.project)
        if self.origin:
            (defined := source_of(home).defined).append(owner)
            self.address = str(home.get("__name__")), owner, defined.count(owner)
            if Code.imported is not None:
                Code.imported[self.address] = self

    def with_resources(self, resources: Mapping[str, Resource]) -> "Code":
        code = copy.copy(self)
        code.resources, code._kept, code._as_left = resources, None, None
        return code

    def fingerprint(self) -> Fingerprint:
        """Code that runs in this process may change what it reaches, so it is looked at anew only by `review`."""
        if self.in_workers or not self._kept:
            self._kept, self._as_left = Fingerprint(self), None
        return self._kept

    def declared(self) -> dict[str, str]:
        return declared_parts(self.owner, self.depends_on, self.project)

    def label(self) -> str:
        """A version that needs no store, and so leaves out what the code reads."""
        return digest((self._kept or Fingerprint(self)).digest, [*self.declared().values()])[:16]

    def sources(self) -> dict[str, str]:
        """A digest of each file that it comes from, as that was loaded."""
        namespaces = [*Fingerprint(self).walk.namespaces.values(), *([self.origin.namespace] if self.origin else [])]
        files = {str(each["__file__"]): each for each in namespaces if each.get("__file__")}
        return {self.project.portable(file): source_of(each).digest[:12] for file, each in files.items()}

    def review(self) -> None:
        """Take in what the user has changed since the last build, as in a notebook."""
        if self._kept and not self.in_workers:
            now = Fingerprint(self)
            if (now.digest, now.values) != (self._as_left or (self._kept.digest, self._kept.values)):
                self._kept, self._as_left = now, None

    def settle(self) -> None:
        """What a build itself has changed, such as a cache that it filled, is no new version."""
        if self._kept and not self.in_workers:
            with suppress(DefinitionError):  # the next review reports it
                now = Fingerprint(self)
                self._as_left = now.digest, now.values


def _module(function: object) -> str:
    while isinstance(function, functools.partial | MethodType):
        function = function.func if isinstance(function, functools.partial) else function.__self__
    return str(getattr(inspect.unwrap(function), "__module__", "builtins"))  # type: ignore[arg-type]
