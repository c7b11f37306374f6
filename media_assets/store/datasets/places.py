"""Where the bytes of a dataset's samples are now, as ranges that are each worth one request."""

from dataclasses import dataclass

import polars as pl

from media_assets.store.datasets.samples import Numbers, Packed, Samples
from media_assets.store.head import Repository
from media_assets.store.rows.indexes import BLOB_PLACES, BLOBS, search
from media_assets.store.rows.keys import Keys
from media_assets.store.rows.segments import KEY

# Bytes that no sample needs are fetched too if that saves a request, and they are a small gap or a small share.
_GAP, _OVERHEAD = 256 << 10, 1.2


@dataclass(frozen=True)
class Places:
    """An extent is a range of one of the store's objects, or an outside file."""

    collections: int
    """How many the store had had. Only a collection moves bytes."""
    extents: Numbers
    offsets: Numbers
    """For each sample, its extent, and where in that object it begins."""
    objects: Packed
    starts: Numbers
    stops: Numbers
    """For each extent, its location or URL, and its range."""


def locate(repository: Repository, samples: Samples) -> Places:
    state = repository.log.latest()
    blobs = pl.read_ipc_stream(samples.listed).rename({"sha256": KEY}).with_row_index("sample")
    if state.collections or blobs.filter(pl.col("location").is_null(), pl.col("url").is_null()).height:
        found = search(repository.segments, state, BLOBS, Keys(blobs[KEY]), BLOB_PLACES)
        blobs = blobs.update(found.unique(KEY, keep="last"), on=KEY)
    blobs = blobs.select(
        "sample",
        "size",
        object=pl.coalesce("url", "location", pl.lit("")),
        start=pl.when(pl.col("url").is_null()).then("offset").fill_null(0),
    ).sort("object", "start")
    start, stop = pl.col("start"), pl.col("start") + pl.col("size")
    is_sparse = (stop.max() - start.min() > _OVERHEAD * pl.col("size").sum()).over("object")
    begins = pl.col("object").ne_missing(pl.col("object").shift()) | (is_sparse & (start - stop.shift() > _GAP))
    blobs = blobs.with_columns(extent=begins.cum_sum().cast(pl.Int64) - 1)
    extents = blobs.group_by("extent").agg(pl.first("object"), start.min(), stop=stop.max()).sort("extent")
    blobs = blobs.sort("sample")
    return Places(
        state.collections,
        blobs["extent"].to_numpy(),
        blobs["start"].to_numpy(),
        Packed.of_texts(extents["object"]),
        extents["start"].to_numpy(),
        extents["stop"].to_numpy(),
    )
