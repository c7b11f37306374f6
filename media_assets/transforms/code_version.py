"""A function's version, kept up to date in a process that outlives changes to the files it depends on."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from media_assets.transforms.fingerprint import fingerprint
from media_assets.transforms.source_stamps import SourceStamp, stamp


class CodeVersion:
    """Worked out at first use, since a helper further down the user's file does not exist yet at decoration."""

    def __init__(
        self, values: Sequence[object], depends_on: Sequence[object] = (), *, in_workers: bool = False
    ) -> None:
        """Code that runs in this process may change what it reaches, so only code `in_workers` is looked at anew."""
        self._in_workers = in_workers
        self.sources: list[SourceStamp] = []
        self._values = values
        self.depends_on = list(depends_on) if isinstance(depends_on, list | tuple) else [depends_on]
        self._code: str | None = None
        self._stamps: object = None
        self._text = ""

    def __str__(self) -> str:
        return self._text or self.refresh()

    def refresh(self) -> str:
        """Call it between builds only: one build must see one version."""
        if self._in_workers or not self._code:
            reached: list[Mapping[str, Any]] = []
            self._code = fingerprint(*self._values, reached=reached)
            self.sources = stamp(reached, {getattr(value, "__module__", None) for value in self._values})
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
