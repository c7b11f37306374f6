"""Cutting text into passages."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import media_assets as ma
from media_assets.models.weights import needing


def chunks(name: str, source: Any, *, column: str = "text", size: int = 800, overlap: int = 100, **options: Any) -> Any:
    """A table with the text in a keyed table's `column` cut into passages of at most `size` characters.

    Cuts fall between sentences, unless one is longer than that. Neighbours share sentences up to `overlap` characters.
    """
    if not (type(size) is type(overlap) is int and 0 <= overlap < size):
        raise ma.DefinitionError(f"{name}: size={size!r} and overlap={overlap!r} must be whole, with overlap smaller.")
    cut = partial(_cut, column=column, size=size, overlap=overlap)
    return ma.map_rows(source, name=name, **options)(cut)


def _cut(row: Mapping[str, Any], column: str, size: int, overlap: int) -> list[dict[str, str]]:
    with needing("text", "Cutting text into chunks"):
        from semantic_text_splitter import TextSplitter

    # In a PDF or a scan, a line may end anywhere in a sentence.
    text = " ".join((row[column] or "").split())
    return [{column: chunk} for chunk in TextSplitter(size, overlap).chunks(text)]
