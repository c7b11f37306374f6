"""Which files of a folder belong to a source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

# Each stands between two slashes, which no name contains.
_CLUTTER = (
    # What systems and programs keep for themselves
    *("/.", "/~$", "/thumbs.db/", "/ehthumbs.db/", "/desktop.ini/", "/icon\r/", "/__macosx/", "/@eadir/"),
    *("/system volume information/", "/lost+found/"),
    # Bins and snapshots, where deleted files live on
    *("/$recycle.bin/", "/#recycle/", "/@recycle/", "/#snapshot/", "/~snapshot/", "/@recently-snapshot/"),
    # The private folders of photo managers
    *(".photoslibrary/", ".photolibrary/", ".aplibrary/", ".lrdata/"),
    # Unfinished transfers
    *(".part/", ".partial/", ".filepart/", ".crdownload/", ".download/", ".opdownload/", ".!qb/", ".aria2/"),
)

Globs = str | Sequence[str] | None


@dataclass(frozen=True)
class Selection:
    """A glob without `/` matches a name at any depth, and one that matches a folder matches all that is in it."""

    include: Globs
    exclude: Globs
    skip_clutter: bool

    @cached_property
    def includes(self) -> Callable[[str], bool] | None:
        return _matcher(self.include)

    @cached_property
    def _excludes(self) -> Callable[[str], bool] | None:
        return _matcher(self.exclude)

    def kept(self, folder: str, names: list[str]) -> list[str]:
        """The files and subfolders that are not left out of a folder, which is empty or ends in `/`."""
        if self.skip_clutter and has_clutter("/".join(names)):
            names = [name for name in names if not has_clutter(name)]
        return [name for name in names if not self._excludes(folder + name)] if self._excludes else names

    def selects(self, path: str) -> bool:
        """Whether a walk would arrive at this file and take it."""
        return not self.leaves_out(path) and (self.includes is None or self.includes(path))

    def leaves_out(self, path: str) -> bool:
        return (self.skip_clutter and has_clutter(path)) or bool(self._excludes and self._excludes(path))


def has_clutter(names: str) -> bool:
    enclosed = f"/{names.lower()}/"
    return any(clutter in enclosed for clutter in _CLUTTER)


def _matcher(globs: Globs) -> Callable[[str], bool] | None:
    patterns = []
    for pattern in [globs] if isinstance(globs, str) else globs or ():
        pattern = pattern.rstrip("/")
        anchored = pattern.removeprefix("./").lstrip("/") if "/" in pattern else f"**/{pattern}"
        patterns += [anchored, f"{anchored}/**"]
    if not patterns:
        return None
    from wcmatch import glob  # which no worker needs

    flags = glob.GLOBSTAR | glob.IGNORECASE | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX
    return glob.compile(patterns, flags=flags).match
