"""Which files of a folder belong to a source."""

from collections.abc import Sequence

from wcmatch import glob

_CLUTTER = frozenset({"thumbs.db", "desktop.ini", "@eadir"})
_PARTIAL_DOWNLOADS = (".part", ".partial", ".crdownload", ".download", ".opdownload")
_FLAGS = glob.GLOBSTAR | glob.IGNORECASE | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX

Globs = str | Sequence[str] | None


class Selection:
    """A glob without `/` matches a name at any depth, and one that matches a folder matches all that is in it."""

    def __init__(self, include: Globs, exclude: Globs, skip_clutter: bool) -> None:
        self._include, self._exclude, self._skip_clutter = _compiled(include), _compiled(exclude), skip_clutter

    def skips(self, path: str, name: str) -> bool:
        """Whether a file or a whole folder is left out, given that its parents are not."""
        if self._skip_clutter:
            name = name.lower()
            if name[0] == "." or name in _CLUTTER or name.endswith(_PARTIAL_DOWNLOADS):
                return True
        return self._exclude is not None and self._exclude.match(path)

    def includes(self, path: str) -> bool:
        return self._include is None or self._include.match(path)


def _compiled(globs: Globs) -> "glob.WcMatcher[str] | None":
    patterns = []
    for pattern in [globs] if isinstance(globs, str) else globs or ():
        pattern = pattern.rstrip("/")
        anchored = pattern.removeprefix("./").lstrip("/") if "/" in pattern else f"**/{pattern}"
        patterns += [anchored, f"{anchored}/**"]
    return glob.compile(patterns, flags=_FLAGS) if patterns else None
