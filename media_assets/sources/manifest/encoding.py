"""The store's text for each row's metadata, made a column at a time, which is several times faster."""

from collections.abc import Mapping, Sequence
from json.encoder import encode_basestring_ascii as quoted
from typing import Any

from media_assets.store.media import metadata


def encoded(columns: Mapping[str, Sequence[Any]], height: int) -> list[str]:
    """What `metadata.encode` gives for each row, less its None values. A column has one type."""
    members = [_members(name, columns[name]) for name in sorted(columns)]
    rows = zip(*members, strict=True) if members else [()] * height
    return ["{" + "".join(row)[1:] + "}" for row in rows]


def _members(name: str, values: Sequence[Any]) -> list[str]:
    start, kind = f",{quoted(name)}:", next((type(value) for value in values if value is not None), None)
    if kind in (str, int, float):
        write = quoted if kind is str else repr
        return ["" if value is None else start + write(value) for value in values]
    # By identity, since equal cells share one value, and one moment in two time zones is written in two ways.
    distinct = {id(value): value for value in values if value is not None}
    written = {key: "," + metadata.encode({name: value}, name)[1:-1] for key, value in distinct.items()}
    return [written.get(id(value), "") for value in values]
