"""What a pipeline's author says about a manifest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from media_assets.errors import DefinitionError
from media_assets.nodes.node import check_at_least, check_option
from media_assets.sources.manifest.cells import TYPES


@dataclass(frozen=True)
class ManifestOptions:
    prune: bool
    allow_folders: Sequence[str]
    allow_hosts: Sequence[str]
    types: Mapping[str, str]
    decimal: str | None
    encoding: str | None
    max_bytes: int
    timeout: float
    concurrency: int
    storage_options: Mapping[str, Any]

    def check(self, owner: str) -> None:
        check_at_least(1, owner, max_bytes=self.max_bytes, concurrency=self.concurrency)
        check_at_least(0.001, owner, whole=False, timeout=self.timeout)
        if self.decimal is not None:
            check_option(self.decimal, (".", ","), f"{owner}: decimal")
        for name, kind in self.types.items():
            if not (isinstance(kind, str) and "%" in kind):
                check_option(kind, (*TYPES, "a date format such as %d/%m/%Y"), f"{owner}: the type of {name!r}")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise DefinitionError(f"{owner}: {self.encoding!r} is no encoding. Use one such as 'cp1252'.") from None
