"""A ready-made media library over the folder in `$MEDIA_ASSETS_SOURCE`, or over generated sample files."""

import os

import polars as pl

import media_assets as ma

_SOURCE = os.environ.get("MEDIA_ASSETS_SOURCE")

originals = ma.folder_source(
    "originals", _SOURCE or ma.sample_folder(".media_assets_samples"), copy=False, expendable=not _SOURCE
)


@ma.map_rows(
    originals,
    schema={
        "mime": pl.String,
        "size": pl.Int64,
        "width": pl.Float64,
        "height": pl.Float64,
        "pages": pl.Int64,
        "duration_s": pl.Float64,
        "taken_at": pl.Datetime("us"),
    },
)
def catalog(item: ma.Item) -> dict[str, object]:
    """One row for each file: its type and size and, for an image, its size as displayed and when it was taken."""
    row: dict[str, object] = {"mime": item.mime, "size": item.size}
    if item.mime in ma.images.MIME_TYPES:
        image = ma.images.probe(item)
        row |= {"width": image.width, "height": image.height, "pages": image.frames, "taken_at": image.taken_at}
    return row


@ma.map_media(originals, accepts=ma.images.MIME_TYPES)
def thumbnails(item: ma.Item) -> bytes:
    """An upright JPEG of each image, at most 256 pixels a side, with no EXIF or GPS."""
    return ma.images.thumbnail(item, 256)


defs = ma.to_definitions(originals, catalog, thumbnails)
