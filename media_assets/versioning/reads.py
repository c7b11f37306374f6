"""Files and variables that code has read. A read is `kind:name`, and its digest is of what is there today."""

import glob
import hashlib
import os
import re
import stat
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from media_assets.versioning.digest import digest
from media_assets.versioning.project import OURS, Codebase, is_under
from media_assets.versioning.secrets import (
    describes_machine,
    dotenv_variables,
    is_secret,
    never_counts,
    without_password,
)

FILE, LISTING, TREE = "file", "listing", "tree"
VARIABLE, SECRET, DOTENV = "variable", "secret", "dotenv"
VALUE = "value"
"""What a library's object holds, where nobody saw what was read to make it."""
REFUTED = "refuted"
"""No read, but a note that a spot check found an earlier version's results to differ."""

ABSENT, PRESENT = "absent", "present"
WRITTEN, UNSTEADY = "written by a build", "changed during a build"
SMALL_BYTES = 1 << 20

WRITES = re.compile(r"write|save|dump|sink|export|cache|download|^to_|^out|^dst|^dest", re.IGNORECASE)
"""In the name of a library's function or parameter, it says that a path is no input."""

Stamp = tuple[int, int, int, int]
_DOTENV = re.compile(r"(^|/)(\.env(\.\w+)?|[\w.-]+\.env)$")
_NOISE = {"__pycache__", ".DS_Store", ".cache", ".git"}
# A file may change again within one tick of its clock, which would leave its stamp the same.
_SETTLED_NS = 2_000_000_000


def is_library(package: str) -> bool:
    return package != OURS and package not in sys.stdlib_module_names


def key_of(kind: str, name: str, project: Codebase) -> str | None:
    """None for what never counts. A relative path stays relative, as it is for the code."""
    if kind in (VARIABLE, SECRET):
        return None if describes_machine(name) else f"{SECRET if is_secret(name) else kind}:{name}"
    return _path_key(kind, name, project, os.getcwd())


@lru_cache(1024)
def _path_key(kind: str, name: str, project: Codebase, folder: str) -> str | None:
    path = project.local(name, folder)
    is_above = is_under(project.root, path) or is_under(folder, path)
    if never_counts(path, project) or (is_above and kind == TREE):
        return None
    kind = DOTENV if kind == FILE and _DOTENV.search(path) else kind
    return f"{kind}:{project.portable(path) if os.path.isabs(name) else os.path.normpath(name)}"


def digest_of(key: str, project: Codebase, variables: Mapping[str, str] = os.environ) -> str:
    kind, _, name = key.partition(":")
    if kind == VARIABLE:
        name, _, file = name.partition("=")
        return _variable(name, dotenv_variables(project.local(file)) if file else variables)
    if kind in (SECRET, DOTENV, REFUTED):
        return PRESENT
    try:
        return path_digest(kind, project.local(name))
    except OSError:
        return ABSENT


def path_digest(kind: str, path: str) -> str:
    if kind == LISTING:
        return digest(sorted(set(os.listdir(path)) - _NOISE))
    if kind == TREE and glob.has_magic(path) and not os.path.exists(path):
        base = glob.escape(os.path.dirname(re.split(r"[*?[]", path)[0]))
        found = sorted(glob.glob(path, recursive=True))
        return digest([(each[len(base) :], path_digest(FILE, each)) for each in found]) if found else ABSENT
    if kind == TREE and os.path.isdir(path):
        return digest(_tree(Path(path), ()))
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        return PRESENT
    is_settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
    return _remembered(path, stamp(path)) if is_settled and status.st_size >= SMALL_BYTES else _content(path)


def stamp(path: str) -> Stamp | None:
    with suppress(OSError, ValueError):
        status = os.stat(path)
        return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino
    return None


def shown(key: str) -> str:
    kind, _, name = key.partition(":")
    name = name.partition("=")[0] if kind == VARIABLE else re.sub(r"^<\w+>/", "", name)
    return {VARIABLE: f"${name}", LISTING: f"{name}/"}.get(kind, name)


def matching(name: str, variables: Mapping[str, str | None]) -> dict[str, str | None]:
    """Settings classes ignore case, and take nested fields from longer names. A name may end in `*`."""
    wanted = name.upper()
    start = wanted.removesuffix("*") if wanted.endswith("*") else f"{wanted}__"
    found = (each for each in variables if each.upper() == wanted or each.upper().startswith(start))
    return {each: variables[each] or "" for each in found}


def _variable(name: str, variables: Mapping[str, str | None]) -> str:
    found = sorted((k, without_password(v or "")) for k, v in matching(name, variables).items() if not is_secret(k))
    return digest(found) if found else ABSENT


def _tree(folder: Path, above: tuple[Path, ...]) -> list[object]:
    if (real := folder.resolve()) in above:
        return []
    children = sorted(each for each in folder.iterdir() if each.name not in _NOISE and each.exists())
    found = ((e.name, _tree(e, (*above, real)) if e.is_dir() else path_digest(FILE, str(e))) for e in children)
    return [each for each in found if each[1]]


def _content(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@lru_cache(4096)
def _remembered(path: str, stamp: Stamp | None) -> str:
    """A large file is read once for each change, by whichever process comes first."""
    import platformdirs

    note, mark = platformdirs.user_cache_path("media-assets") / "digests" / digest(path), digest(stamp)
    with suppress(OSError):
        if (text := note.read_text()).startswith(mark) and len(text) == 2 * len(mark):
            return text.removeprefix(mark)
    content = _content(path)
    with suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(mark + content)
    return content
