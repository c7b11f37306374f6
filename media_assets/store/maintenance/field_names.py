"""The names of a table's columns and fields, which may be an item's own words: a function can return them as keys."""

import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from media_assets.store.rows import schema
from media_assets.store.rows.schema import Schema

SHAPE = "shape"
"""The column in which a per-item transform notes the names and types of each result, as JSON."""


@dataclass
class Use:
    """The names that some rows of a table have: with a value, or in their results whatever the value."""

    valued: set[str] = field(default_factory=set)
    shaped: set[str] = field(default_factory=set)

    @property
    def names(self) -> set[str]:
        return self.valued | self.shaped


def declared(columns: Schema) -> set[str]:
    """At any depth."""
    return {name for column, dtype in columns.items() for name in (column, *declared(_fields_within(dtype)))}


def with_values(rows: pl.DataFrame) -> set[str]:
    """The names under which some row has a value."""
    found = set()
    for values in rows:
        if values.null_count() < values.len():
            found.add(values.name)
        if _fields_within(values.dtype):
            while not isinstance(values.dtype, pl.Struct):
                values = values.explode(empty_as_null=False)
            found |= with_values(values.struct.unnest())
    return found


def in_shapes(shapes: Iterable[str | None]) -> set[str]:
    return {name for shape in shapes if shape for name in _texts(json.loads(shape))}


def without(columns: Schema, names: Collection[str]) -> Schema:
    return {name: _without(dtype, names) for name, dtype in columns.items() if name not in names}


def dropped(rows: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
    return schema.conform(rows.lazy(), rows.schema, without(rows.schema, names)).collect()


def _without(dtype: Any, names: Collection[str]) -> Any:
    if isinstance(dtype, pl.List):
        return pl.List(_without(dtype.inner, names))
    if isinstance(dtype, pl.Struct):
        fields = without(_fields_within(dtype), names)
        return pl.Struct(fields) if fields else pl.Null()
    return dtype


def _fields_within(dtype: Any) -> Schema:
    while isinstance(dtype, pl.List):
        dtype = dtype.inner
    return pl.Schema(dtype.to_schema()) if isinstance(dtype, pl.Struct) else {}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for part in value:
            yield from _texts(part)
