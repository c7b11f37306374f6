"""An item's metadata as canonical JSON text, with dates kept as dates."""

import json
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

from media_assets.errors import InvalidInputError
from media_assets.limits import METADATA

EMPTY = "{}"
_TAGS: dict[str, type[date]] = {"$datetime": datetime, "$date": date}


def encode(metadata: Mapping[str, Any] | None, owner: str) -> str:
    if metadata is None or (isinstance(metadata, Mapping) and not metadata):
        return EMPTY
    try:
        if not isinstance(metadata, Mapping) or not all(isinstance(name, str) for name in metadata):
            raise TypeError("it is not a dict with text for keys")
        text = json.dumps(dict(metadata), sort_keys=True, separators=(",", ":"), default=_tagged)
        if '"$date' in text or "\\ud" in text:  # the user's own keys may look like tags, and text may not be Unicode
            json.dumps(decode(text), ensure_ascii=False, default=str).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInputError(
            f"{owner}: the metadata cannot be stored: {error}. Use text, numbers, booleans, dates, lists and dicts."
        ) from error
    if len(text) > METADATA.value:
        raise InvalidInputError(
            f"{owner}: the metadata takes {len(text):,} bytes, which is over {METADATA}. "
            f"Keep large values in an item or a table, or raise {METADATA.variable}."
        )
    return text


def decode(text: str) -> dict[str, Any]:
    return dict(json.loads(text, object_hook=_untagged))


def _tagged(value: object) -> object:
    for tag, kind in _TAGS.items():
        if isinstance(value, kind):
            return {tag: value.isoformat()}
    if hasattr(value, "tolist"):  # NumPy scalars and arrays
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


def _untagged(value: dict[str, Any]) -> object:
    for tag, kind in _TAGS.items():
        if len(value) == 1 and tag in value:
            return kind.fromisoformat(value[tag])
    return value
