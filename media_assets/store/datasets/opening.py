"""What `Store.dataset` makes of its arguments."""

import warnings

import polars as pl

from media_assets.errors import InvalidInputError
from media_assets.store.datasets.dataset import Dataset, Decode
from media_assets.store.datasets.samples import SampleChoice
from media_assets.store.documents import Ledger
from media_assets.store.head import Head
from media_assets.store.names import set_name
from media_assets.store.rows.forks import require_polars
from media_assets.store.sets import MediaSet, Table

RowSource = str | Table | pl.DataFrame


def open_dataset(
    head: Head, media: str | MediaSet, rows: RowSource | None, where: pl.Expr | None, decode: Decode | None
) -> Dataset:
    media = media if isinstance(media, MediaSet) else MediaSet(head, set_name(media))
    if not isinstance(where, pl.Expr | None):
        raise InvalidInputError(f"The dataset of {media.name!r}: where= must be a Polars expression.")
    condition = None if where is None else where.meta.serialize()
    selection = SampleChoice(
        media._repository, media.name, media._required().ledger, _pinned(head, media, rows), condition
    )
    dataset = Dataset(selection, decode)
    if missing := dataset.missing:
        warnings.warn(
            f"{len(missing):,} of {len(missing) + len(dataset):,} rows have no item in {media.name!r}, such as "
            f"{missing[0]!r}, and give no sample. The dataset lists them in `missing`.",
            stacklevel=3,
        )
    return dataset


def _pinned(head: Head, media: MediaSet, rows: RowSource | None) -> Ledger | bytes | None:
    if rows is None:
        return None
    if isinstance(rows, pl.DataFrame):
        require_polars()
        return rows.write_ipc_stream(None).getvalue()
    table = Table(head, set_name(rows)) if isinstance(rows, str) else rows
    if not isinstance(table, Table) or table._repository.storage.root != media._repository.storage.root:
        raise InvalidInputError(
            f"The dataset of {media.name!r} cannot take {rows!r:.100} as rows. Use a table of its store, or a frame."
        )
    return table._required().ledger
