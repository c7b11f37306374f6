"""What `keep=` carries past a function."""

import json
from collections.abc import Sequence

import polars as pl

from media_assets.errors import InvalidInputError
from media_assets.store.media import metadata
from media_assets.store.rows import schema
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY, collect
from media_assets.transforms.per_item import columns
from media_assets.transforms.per_item.inputs.subjects import CARRIED, KEPT, as_kept
from media_assets.transforms.per_item.worker import shapes


def with_shapes(owner: str, records: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Properties have no types but those of their values, so they count toward a result's shape."""
    for shape in records["shape"].unique() if names else ():
        for name in (name for row in json.loads(shape or "[]") for name, _ in row[1:] if name in names):
            raise InvalidInputError(
                f"{owner}: the column {name!r} is in keep=, and the function returns it too. Drop one of them."
            )
    if KEPT not in records.columns or records.is_empty():
        return records
    theirs = pl.col(KEPT).replace_strict({text: _shape(text)[1:] for text in records[KEPT].unique()})
    both = pl.col("shape").str.head(-1) + "," + theirs
    return records.with_columns(shape=pl.when(pl.col("shape") == "").then("shape").otherwise(both))


def as_columns(owner: str, rows: pl.DataFrame, types: Schema) -> pl.DataFrame:
    """`rows` with what they carry in their own columns."""
    if KEPT in rows.columns and rows.height:
        texts = rows[KEPT].unique()
        values = columns.frame(owner, [_row(text)[0] for text in texts], map(_shape, texts), {}).drop(KEY)
        values = collect(schema.conform(values.lazy(), values.schema, {name: types[name] for name in values.columns}))
        rows = rows.with_columns(values[rows[KEPT].replace_strict(texts, range(texts.len()))])
    if CARRIED in rows.columns:
        rows = rows.with_columns(rows[CARRIED].struct.unnest())
    return rows.drop(CARRIED, KEPT, strict=False)


def as_metadata(calls: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    return calls[KEPT] if KEPT in calls.columns else as_kept(calls[CARRIED].struct.unnest()[list(names)].to_dicts())


def merged(kept: str, own: str) -> str:
    """A result's own properties come first."""
    given = {name: value for name, value in metadata.decode(kept).items() if value is not None}
    return metadata.encode(given | metadata.decode(own), "keep=")


def _row(text: str) -> tuple[dict[str, object], shapes.Shape]:
    return shapes.shaped_row(metadata.decode(text))


def _shape(text: str) -> str:
    return shapes.as_text((_row(text)[1],))
