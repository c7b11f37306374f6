"""An item's metadata as canonical JSON text, with dates kept as dates."""

import json
import os
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

from media_assets.errors import InvalidInputError

EMPTY = "{}"
_MAX_BYTES, _MAX_SETTING = 1 << 20, "MEDIA_ASSETS_MAX_METADATA_BYTES"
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
    if len(text) > (limit := _limit()):
        raise InvalidInputError(
            f"{owner}: the metadata takes {len(text):,} bytes, and the limit is {limit:,}. "
            f"Keep large values in an item or a table, or raise ${_MAX_SETTING}."
        )
    return text


def _limit() -> int:
    setting = os.environ.get(_MAX_SETTING) or str(_MAX_BYTES)
    if not setting.isdecimal():
        raise InvalidInputError(f"${_MAX_SETTING} is {setting!r}. Set it to a number of bytes.")
    return int(setting)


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
