"""A function's version, kept up to date in a process that outlives changes to the files it depends on."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from media_assets.errors import DefinitionError
from media_assets.transforms.fingerprint import Reached, fingerprint
from media_assets.transforms.source_stamps import SourceStamp, stamp, with_values


class CodeVersion:
    """Worked out at first use, since a helper further down the user's file does not exist yet at decoration."""

    def __init__(
        self, values: Sequence[object], depends_on: Sequence[object] = (), *, in_workers: bool = False
    ) -> None:
        """Code that runs in this process may change what it reaches, so it is looked at anew only by `review`."""
        self._in_workers = in_workers
        self._sources: list[SourceStamp] = []
        self._reached = Reached()
        self._values = values
        self.depends_on = list(depends_on) if isinstance(depends_on, list | tuple) else [depends_on]
        self._code: str | None = None
        self._as_left: str | None = None
        self._stamps: object = None
        self._text = ""

    def __str__(self) -> str:
        return self._text or self.refresh()

    @property
    def sources(self) -> list[SourceStamp]:
        """What a worker checks the project's modules against, and the values that it takes over."""
        return with_values(self._sources, self._reached)

    def review(self) -> None:
        """Take in what the user has changed since the last build, as in a notebook."""
        if self._code and not self._in_workers and (now := fingerprint(*self._values)) != self._as_left:
            self._code = self._as_left = now
            self._text, self._stamps = "", None

    def settle(self) -> None:
        """What a build itself has changed, such as a cache that it filled, is no new version."""
        if self._code and not self._in_workers:
            with suppress(DefinitionError):  # the next review reports it
                self._as_left = fingerprint(*self._values)

    def refresh(self) -> str:
        """Call it between builds only: one build must see one version."""
        if self._in_workers or not self._code:
            reached, homes = Reached(), {getattr(value, "__module__", None) for value in self._values}
            self._code = self._as_left = fingerprint(*self._values, reached=reached)
            self._sources, self._reached = stamp(reached.namespaces.values(), homes), reached
        stamps = [
            (file, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            for path in self.depends_on
            if isinstance(path, Path)
            for file in (path, *path.rglob("*"))
            if file.exists() and (status := file.stat())
        ]
        if (self._code, stamps) != self._stamps:
            self._text, self._stamps = fingerprint(self._code, depends_on=self.depends_on), (self._code, stamps)
        return self._text
