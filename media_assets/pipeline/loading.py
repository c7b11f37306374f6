"""Finding a pipeline in a user's file or module."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from media_assets.errors import DefinitionError

if TYPE_CHECKING:
    from media_assets.pipeline.project import Project

LIBRARY = "media_assets.definitions"


def load_project(file: Path | None, module: str | None, store: str | None = None) -> "Project":
    """The module's definitions or, if it has none, its nodes. Imports resolve from the working directory."""
    from media_assets.nodes.node import Node
    from media_assets.pipeline.project import gather, projects_in

    if file and module:
        raise DefinitionError("Both a file and a module were given. Use -f or -m.")
    sys.path.insert(0, os.getcwd())
    loaded = _from_file(file) if file else _from_name(module or LIBRARY)
    values = [value() if type(value).__name__ == "LazyDefinitions" else value for value in vars(loaded).values()]
    definitions = [value for value in values if type(value).__name__ == "Definitions" and projects_in(value.resources)]
    nodes = [value for value in values if isinstance(value, Node)]
    if not definitions and not nodes:
        raise DefinitionError(f"{file or module} has no pipeline. Add defs = ma.to_definitions(...).")
    return gather(definitions or [nodes], store)[0]


def _from_file(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(file.stem, file.resolve())
    if spec is None or spec.loader is None:
        raise DefinitionError(f"{file} is not a Python file. Name the .py file that defines the pipeline.")
    sys.path.insert(1, str(file.resolve().parent))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _from_name(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise DefinitionError(f"There is no module {name!r}. Run from the project's folder, or use -f FILE.") from None
