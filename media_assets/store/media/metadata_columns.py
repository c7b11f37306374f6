"""Items' metadata as typed columns of a listing."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import polars as pl

from media_assets.store.media import metadata


def expanded(rows: pl.DataFrame) -> pl.DataFrame:
    """One more column a property. One that is named like a column of `rows` is called `metadata.<name>`."""
    texts = rows["metadata"].unique()
    decoded = [metadata.decode(text) for text in texts]
    positions = rows["metadata"].replace_strict(texts, range(texts.len()), return_dtype=pl.UInt32)
    taken = set(rows.columns)
    columns = []
    for name in sorted({name for properties in decoded for name in properties}):
        label = name
        while label in taken:
            label = f"metadata.{label}"
        taken.add(label)
        columns.append(_typed([properties.get(name) for properties in decoded]).alias(label).gather(positions))
    return rows.hstack(columns)


def _typed(values: list[Any]) -> pl.Series:
    """Whole and fractional numbers make a fractional column; any other mixture makes text."""
    kinds = {(type(value), getattr(value, "tzinfo", None) is None) for value in values if value is not None}
    with suppress(TypeError, OverflowError, ValueError, pl.exceptions.PolarsError):
        if kinds == {(int, True), (float, True)}:
            return pl.Series(values, dtype=pl.Float64)
        if kinds == {(datetime, False)}:
            return pl.Series([value and value.astimezone(UTC) for value in values])
        if len(kinds) == 1:
            return pl.DataFrame([{"value": value} for value in values], infer_schema_length=None).to_series()
    return pl.Series([None if value is None else _text(value) for value in values], dtype=pl.String)


def _text(value: object) -> str:
    return json.dumps(value, default=str) if isinstance(value, bool | list | dict) else str(value)
