"""An item's metadata as canonical JSON text, with dates kept as dates."""

import json
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

from media_assets.errors import InvalidInputError

EMPTY = "{}"
_TAGS: dict[str, type[date]] = {"$datetime": datetime, "$date": date}


def encode(metadata: Mapping[str, Any] | None, owner: str) -> str:
    if not metadata:
        return EMPTY
    try:
        return json.dumps(dict(metadata), sort_keys=True, separators=(",", ":"), default=_tagged)
    except (TypeError, ValueError) as error:
        raise InvalidInputError(
            f"{owner}: the metadata cannot be stored: {error}. Use text, numbers, booleans, dates, lists and dicts."
        ) from error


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
