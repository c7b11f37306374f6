"""What a plain Dagster asset returns to write a media set or a table."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import polars as pl

from media_assets.store.blobs.content import Content
from media_assets.store.documents import WriteMode

Writable = Mapping[str, Content] | pl.DataFrame | pl.LazyFrame


@dataclass(frozen=True)
class Replace:
    """Leave only these: for a media set a mapping of paths to contents, for a table a Polars frame."""

    contents: Writable
    _: KW_ONLY
    key: str | Sequence[str] | None = None
    mode: ClassVar[WriteMode] = "replace"


@dataclass(frozen=True)
class Modify:
    """Add these to what is there. The paths or keys in `delete` go first."""

    contents: Writable = field(default_factory=dict)
    _: KW_ONLY
    delete: Sequence[Any] | pl.DataFrame = ()
    key: str | Sequence[str] | None = None
    mode: ClassVar[WriteMode] = "modify"
