"""Which set, branch and tag names, item paths and modes are valid."""

import difflib
import re
from collections.abc import Collection, Iterable

from media_assets.errors import InvalidInputError

MAX_PATH_BYTES = 1024
MAIN = "main"
_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")
_MAX_NAME = 200


def set_name(name: str) -> str:
    """The canonical spelling: `/team/photos` and `team/photos` are one set."""
    return _name("set", name.removeprefix("/") if isinstance(name, str) else name)


def branch_name(name: str) -> str:
    return _name("branch", name)


def tag_name(name: str) -> str:
    return _name("tag", name)


def _name(what: str, name: str) -> str:
    if not isinstance(name, str) or len(name) > _MAX_NAME or not _NAME.fullmatch(name):
        raise InvalidInputError(
            f"{name!r} is not a valid {what} name. Use up to {_MAX_NAME} letters, digits, '_', '-' and '.', "
            "with '/' between parts."
        )
    return name


def path_fault(path: str) -> str | None:
    """Why this cannot be an item's path, if it cannot."""
    try:
        size = len(path.encode())
    except UnicodeEncodeError:
        return "it is not valid Unicode"
    if size > MAX_PATH_BYTES:
        return f"it is longer than {MAX_PATH_BYTES:,} bytes"
    if "\0" in path:
        return "it contains a NUL"
    parts = f"/{path}/"
    if "//" in parts or "/./" in parts or "/../" in parts:
        return "it starts or ends with '/', or has an empty, '.' or '..' part"
    return None


def item_path(path: str, owner: str) -> str:
    fault = path_fault(path) if isinstance(path, str) else "it is not a string"
    if fault:
        raise InvalidInputError(
            f"{owner}: {path!r:.200} cannot be an item's path: {fault}. Use a relative path such as 'trips/a.jpg'."
        )
    return path


def did_you_mean(word: object, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(word), list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def check_choice(value: object, choices: Iterable[str], what: str) -> None:
    if value not in (choices := list(choices)):
        raise InvalidInputError(
            f"{what} cannot be {value!r}. Use one of: {', '.join(choices)}.{did_you_mean(value, choices)}"
        )


def require_columns(owner: str, wanted: Iterable[str], columns: Collection[str]) -> None:
    for name in (name for name in wanted if name not in columns):
        raise InvalidInputError(
            f"{owner}: there is no column {name!r}. Use one of: {', '.join(columns)}.{did_you_mean(name, columns)}"
        )
