"""Workers import the project's modules from disk, while a version is that of the code that was loaded."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from media_assets.errors import BuildError


class SourceStamp(NamedTuple):
    module: str
    file: str
    sha256: str | None
    travels: bool
    """Whether it is the home of one of the user's functions, which is normally sent by value."""


_first_seen: dict[str, tuple[object, str | None]] = {}


def stamp(namespaces: Iterable[Mapping[str, Any]], homes: set[object]) -> list[SourceStamp]:
    """Each module's file as it was when first seen. Importing or reloading it gives it a new spec."""
    stamps = []
    for namespace in namespaces:
        name, file, spec = map(namespace.get, ("__name__", "__file__", "__spec__"))
        if file and spec and name and name != "__main__":
            if file not in _first_seen or _first_seen[file][0] is not spec:
                _first_seen[file] = spec, _sha256(file)
            stamps.append(SourceStamp(name, file, _first_seen[file][1], name in homes))
    return stamps


def require_unedited(stamps: Iterable[SourceStamp], sent: Callable[[str], bytes | None] | None = None) -> None:
    """`sent` gives the source of a module that is not imported from this machine's disk."""
    for each in stamps:
        if each.travels and each.module not in sys.modules:
            continue
        text = sent(each.module) if sent else None
        if (_sha256(each.file) if text is None else hashlib.sha256(text).hexdigest()) != each.sha256:
            raise BuildError(
                f"{each.file} was edited after it was imported, so workers would run other code than was planned. "
                "Reload the module or restart Python, and build again."
            )


def _sha256(file: str) -> str | None:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest() if os.path.isfile(file) else None
