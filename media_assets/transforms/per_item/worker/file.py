"""A result of `map_media` with a name or metadata of its own."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from media_assets.errors import InvalidInputError
from media_assets.store.blobs.content import Content
from media_assets.store.names import item_path


@dataclass(frozen=True)
class File:
    """With `name` it lands at `<input path>/<name>`; with `path`, exactly there. Text is stored as UTF-8."""

    data: Content | str
    name: str | None = None
    _: KW_ONLY
    path: str | None = None
    metadata: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.name is not None and self.path is not None:
            raise InvalidInputError(f"File has both name={self.name!r} and path={self.path!r}. Give one of them.")
        for given in (self.name, self.path):
            if given is not None:
                item_path(given, "File")
