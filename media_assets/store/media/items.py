"""The columns in which a media set lists its items."""

from collections.abc import Sequence
from datetime import UTC, datetime

import polars as pl

from media_assets.store.objects.storage import new_id
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY

RID = "media_item_rid"
BLOB: Schema = {
    "sha256": pl.String(),
    "size": pl.Int64(),
    "location": pl.String(),
    "offset": pl.Int64(),
    "url": pl.String(),
}
COLUMNS: Schema = {
    RID: pl.String(),
    "added_at": pl.Datetime("us", "UTC"),
    "mime": pl.String(),
    "metadata": pl.String(),
    "derived_from": pl.String(),
    "derived_from_path": pl.String(),
    **BLOB,
}
CONTENT: Sequence[str] = ("sha256", "mime", "metadata")
# Two items that agree in these need not replace each other.
IDENTITY: Sequence[str] = (*CONTENT, "url", "derived_from_path")
# An `Item` is made of these, in this order.
HANDLE: Sequence[str] = (KEY, "mime", "metadata", *BLOB)
_ORIGIN = ("derived_from", "derived_from_path")
PUBLIC = (RID, pl.col(KEY).alias("path"), "sha256", "size", "mime", "added_at", "metadata", *_ORIGIN)


def has_blobs(columns: Schema) -> bool:
    """Whether rows with these columns keep bytes in the store."""
    return all(columns.get(name) == COLUMNS[name] for name in (*CONTENT, *BLOB))


def new_rid_prefix() -> str:
    return f"ri.{new_id()[:20]}."


def added_now() -> pl.Expr:
    return pl.lit(datetime.now(UTC)).alias("added_at")


def stamped(rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` as new items, each with an id."""
    return rows.with_columns((new_rid_prefix() + pl.int_range(pl.len()).cast(pl.String)).alias(RID), added_now())
