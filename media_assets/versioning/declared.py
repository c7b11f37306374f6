"""`depends_on=`: what the user says counts, secrets included."""

import os
import platform
import sys
from collections.abc import Sequence
from pathlib import PurePath
from types import ModuleType

from media_assets.errors import DefinitionError
from media_assets.versioning import reads
from media_assets.versioning.analysis.walk import Walk
from media_assets.versioning.digest import digest
from media_assets.versioning.project import Codebase, package_of, release_of


def declared_parts(owner: str, entries: Sequence[object], project: Codebase) -> dict[str, str]:
    parts: dict[str, str] = {}
    for entry in entries:
        name = str(entry) if names_path(entry) else entry.__name__ if isinstance(entry, ModuleType) else "depends_on"
        name = project.portable(name).removeprefix("<project>/")
        parts[name] = digest(parts.get(name), declared_digest(owner, entry, project))[:16]
    return parts


def names_path(entry: object) -> bool:
    if isinstance(entry, str):
        return os.path.isfile(path := os.path.expanduser(entry)) or ("/" in entry and os.path.isdir(path))
    return isinstance(entry, PurePath)


def declared_digest(owner: str, entry: object, project: Codebase) -> object:
    if names_path(entry):
        try:
            return reads.path_digest(reads.TREE, project.local(str(entry)))
        except OSError as error:
            raise DefinitionError(
                f"{owner}: depends_on names {entry}, which cannot be read: {error.strerror}. "
                "Restore it, or correct the path."
            ) from error
    if isinstance(entry, ModuleType) and not project.owns(vars(entry)):
        if package_of(entry.__name__) in sys.stdlib_module_names:
            return entry.__name__, platform.python_version()
        if release := release_of(package_of(entry.__name__)) or getattr(entry, "__version__", None):
            return entry.__name__, str(release)
        raise DefinitionError(
            f"{owner}: depends_on found no version of {entry.__name__}. Pass a string or the Path of its files."
        )
    trial = Walk(project, mask=str)
    if trial.deeply(entry) is None or type(entry) is object or trial.inert:
        raise DefinitionError(
            f"{owner}: depends_on cannot tell when a {(trial.inert or [type(entry)])[0].__qualname__} changes. Pass a "
            "Path for a file or folder, a module for a library's version, or plain data such as a model's name."
        )
    return Walk(project, mask=str).run([entry], None)[1]
