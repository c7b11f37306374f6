"""Which samples a dataset has, in plain arrays: a forked worker can read those without Polars, and without copying."""

import io
import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from media_assets.errors import InvalidInputError
from media_assets.store.blobs.writer import PACK_BYTES
from media_assets.store.documents import Ledger
from media_assets.store.head import Repository
from media_assets.store.media import items
from media_assets.store.readers import table_rows
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY, collect

Numbers = NDArray[np.int64]


class Packed(NamedTuple):
    """Many byte strings as one. Number `n` lies between `bounds[n]` and `bounds[n + 1]`."""

    data: bytes
    bounds: Numbers

    @classmethod
    def of(cls, parts: Iterable[bytes]) -> "Packed":
        buffer = io.BytesIO()
        bounds = np.fromiter(map(buffer.write, parts), np.int64).cumsum()
        return cls(buffer.getvalue(), np.insert(bounds, 0, 0))

    @classmethod
    def of_texts(cls, texts: pl.Series) -> "Packed":
        bounds = texts.str.len_bytes().cast(pl.Int64).cum_sum().to_numpy()
        return cls(texts.str.join("").item().encode(), np.insert(bounds, 0, 0))

    def take(self, numbers: Numbers) -> list[bytes]:
        spans = zip(self.bounds[numbers].tolist(), self.bounds[numbers + 1].tolist(), strict=True)
        return [self.data[start:stop] for start, stop in spans]


class SampleChoice(NamedTuple):
    """All that decides the samples. `rows` is a version of a table, or a frame as Arrow, and `where` an expression."""

    repository: Repository
    name: str
    media: Ledger
    rows: Ledger | bytes | None
    where: bytes | None


@dataclass(frozen=True)
class Samples:
    paths: Packed
    hashes: Packed
    urls: Packed
    sizes: Numbers
    rows: Packed | None
    packs: Numbers
    """For each sample, the number of the first that is stored with it."""
    missing: list[str]
    listed: bytes
    """As Arrow, where the version has each sample's bytes. They may have moved since."""

    def columns(self, numbers: Numbers) -> Iterable[dict[str, Any]]:
        return map(pickle.loads, self.rows.take(numbers)) if self.rows else [{}] * len(numbers)


def check_columns(owner: str, columns: Schema) -> None:
    if columns.get("path") != pl.String or "data" in columns:
        raise InvalidInputError(
            f"{owner}: its rows need a text column `path`, which names their items, and no column `data`, which is "
            f"for the bytes. They have {', '.join(columns) or 'no columns'}. Rename the column."
        )


def list_samples(selection: SampleChoice) -> Samples:
    listed = selection.repository.listing(selection.media).live(newest=True)
    if selection.rows is None:
        rows, missing = None, []
        blobs = collect(_filtered(selection, listed.with_columns(path=KEY)).select(KEY, *items.BLOB).sort(KEY))
    else:
        rows = _rows(selection)
        wanted = rows.lazy().select(pl.col("path").alias(KEY))
        blobs = collect(wanted.join(listed.select(KEY, *items.BLOB), on=KEY, how="left", maintain_order="left"))
        has_item = blobs["sha256"].is_not_null()
        missing = rows.filter(~has_item)["path"].to_list()
        rows, blobs = rows.filter(has_item), blobs.filter(has_item)
    # Items that have no place of their own are taken in runs of a pack's size, which is how a tag stores them.
    run = (pl.col("size") * pl.col("location").is_null()).cum_sum() // PACK_BYTES
    pack = pl.col("location").fill_null(run.cast(pl.String))
    packs = blobs.with_row_index().select(pl.col("index").min().over(pack).cast(pl.Int64)).to_series()
    labels = None if rows is None or rows.width == 1 else rows.drop("path").iter_rows(named=True)
    return Samples(
        Packed.of_texts(blobs[KEY]),
        Packed.of_texts(blobs["sha256"]),
        Packed.of_texts(blobs["url"].fill_null("")),
        blobs["size"].to_numpy(),
        None if labels is None else Packed.of(map(pickle.dumps, labels)),
        packs.to_numpy(),
        missing,
        blobs.select(*items.BLOB).write_ipc_stream(None).getvalue(),
    )


def _rows(selection: SampleChoice) -> pl.DataFrame:
    if isinstance(selection.rows, bytes):
        rows = pl.read_ipc_stream(selection.rows).lazy()
    else:
        listing = selection.repository.listing(selection.rows)
        rows = table_rows(listing.live(), listing, sort=True)
    check_columns(f"The dataset of {selection.name!r}", rows.collect_schema())
    return collect(_filtered(selection, rows))


def _filtered(selection: SampleChoice, rows: pl.LazyFrame) -> pl.LazyFrame:
    if selection.where is None:
        return rows
    try:
        return collect(rows.filter(pl.Expr.deserialize(io.BytesIO(selection.where)))).lazy()
    except pl.exceptions.PolarsError as error:
        raise InvalidInputError(
            f"The dataset of {selection.name!r} cannot be filtered: {str(error).splitlines()[0]}. "
            "Use a Polars expression over the columns of its rows, or without those, of its items."
        ) from error
