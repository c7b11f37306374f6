"""Which files of a folder belong to a source."""

from collections.abc import Callable, Sequence

from wcmatch import glob

# Each stands between two slashes, which no name contains.
_CLUTTER = (
    *("/.", "/thumbs.db/", "/desktop.ini/", "/@eadir/"),
    *(".part/", ".partial/", ".crdownload/", ".download/", ".opdownload/"),
)
_FLAGS = glob.GLOBSTAR | glob.IGNORECASE | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX

Globs = str | Sequence[str] | None


class Selection:
    """A glob without `/` matches a name at any depth, and one that matches a folder matches all that is in it."""

    def __init__(self, include: Globs, exclude: Globs, skip_clutter: bool) -> None:
        self.includes, self._excludes, self._skip_clutter = _matcher(include), _matcher(exclude), skip_clutter

    def kept(self, folder: str, names: list[str]) -> list[str]:
        """The files and subfolders that are not left out of a folder, which is empty or ends in `/`."""
        if self._skip_clutter and _has_clutter("/".join(names)):
            names = [name for name in names if not _has_clutter(name)]
        return [name for name in names if not self._excludes(folder + name)] if self._excludes else names

    def selects(self, path: str) -> bool:
        """Whether a walk would arrive at this file and take it."""
        return not self.leaves_out(path) and (self.includes is None or self.includes(path))

    def leaves_out(self, path: str) -> bool:
        return (self._skip_clutter and _has_clutter(path)) or bool(self._excludes and self._excludes(path))


def _has_clutter(names: str) -> bool:
    enclosed = f"/{names.lower()}/"
    return any(clutter in enclosed for clutter in _CLUTTER)


def _matcher(globs: Globs) -> Callable[[str], bool] | None:
    patterns = []
    for pattern in [globs] if isinstance(globs, str) else globs or ():
        pattern = pattern.rstrip("/")
        anchored = pattern.removeprefix("./").lstrip("/") if "/" in pattern else f"**/{pattern}"
        patterns += [anchored, f"{anchored}/**"]
    return glob.compile(patterns, flags=_FLAGS).match if patterns else None
