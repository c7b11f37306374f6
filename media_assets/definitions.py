"""A ready-made media library over the folder in `$MEDIA_ASSETS_SOURCE`, or over generated sample files."""

import io
import os
from collections.abc import Iterator
from typing import Any

import polars as pl

import media_assets as ma

_SOURCE = os.environ.get("MEDIA_ASSETS_SOURCE")
# Whole families, so that a format which cannot be decoded is listed as a failure.
_VISIBLE = ("image/*", "video/*", "application/pdf")

originals = ma.folder_source(
    "originals", _SOURCE or ma.sample_folder(".media_assets_samples"), copy=False, expendable=not _SOURCE
)


@ma.map_rows(
    originals,
    accepts=("*", "audio/*", *_VISIBLE),  # naming these, too, lists the files that are media in name only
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
    """One row for each file: its type and size, its size as displayed, its length, and when it was taken."""
    row: dict[str, object] = {"mime": item.mime, "size": item.size}
    if item.mime.startswith("image/"):
        image = ma.images.probe(item)
        row |= {"width": image.width, "height": image.height, "pages": image.frames, "taken_at": image.taken_at}
    elif item.mime == "application/pdf":
        row |= ma.pdf.probe(item)._asdict()
    elif item.mime.startswith("video/") and ma.video.available():
        video = ma.video.probe(item)
        taken_at = video.created_at and video.created_at.replace(tzinfo=None)
        row |= {"width": video.width, "height": video.height, "duration_s": video.duration_s, "taken_at": taken_at}
    elif item.mime.startswith("audio/") and ma.audio.available():
        row["duration_s"] = ma.audio.probe(item).duration_s
    return row


@ma.map_media(originals, accepts=_VISIBLE)
def thumbnails(item: ma.Item) -> ma.File | bytes | None:
    """An upright JPEG of each image, PDF and video, at most 256 pixels a side, with no EXIF or GPS."""
    if item.mime.startswith("image/"):
        small = ma.images.thumbnail(item, 256)
        return ma.File(small, metadata={"perceptual_hash": ma.images.perceptual_hash(ma.Item.from_bytes(small))})
    if item.mime == "application/pdf":
        return ma.pdf.thumbnail(item, 256)
    try:
        return ma.video.thumbnail(item, 256) if ma.video.probe(item).width else None
    except ma.MissingExtraError as error:  # as a verdict on the item, it does not stop the build
        raise ma.DecodeError(f"Cannot decode {item.label!r}: {error}") from error


@ma.map_rows(originals, accepts="application/pdf", schema={"page": pl.Int64, "text": pl.String})
def page_text(item: ma.Item) -> Iterator[dict[str, object]]:
    """One row for each page of each PDF, counted from 1."""
    for page, text in enumerate(ma.pdf.text(item), 1):
        yield {"page": page, "text": text}


@ma.transform(files=ma.MediaSetInput(originals), small=ma.MediaSetInput(thumbnails), out=ma.TableOutput("duplicates"))
def duplicates(files: Any, small: Any, out: Any) -> None:
    """Files that share their bytes, and images that look alike. A group is named after its largest file."""
    pictures = small.dataframe(metadata=True)
    hashes = pictures.get_column("perceptual_hash", default=pl.Series([None] * pictures.height, dtype=pl.Int64))
    hashed = hashes.fill_null(0) != 0  # plain pictures all hash to 0, whatever their colour
    looks = pl.DataFrame(
        {
            "path": pictures["derived_from_path"].filter(hashed),
            "look": pl.Series(ma.images.group_near_duplicates(hashes.filter(hashed)), dtype=pl.Int64),
        }
    )
    alike = pl.coalesce(pl.col("look").cast(pl.String), "sha256")
    out.write_dataframe(
        files.dataframe()
        .join(looks, on="path", how="left")
        .filter(alike.is_duplicated())
        .sort("size", "path", descending=[True, False])
        .select(
            group=pl.col("path").first().over(alike),
            path="path",
            match=pl.when(pl.col("sha256").is_duplicated()).then(pl.lit("exact")).otherwise(pl.lit("near")),
            sha256="sha256",
            size="size",
        )
        .sort("group", "path")
    )


def document_text(item: ma.Item) -> Iterator[dict[str, object]]:
    """The pages of PDFs and images that have text, those of scans included."""
    pages = ma.pdf.text(item, ocr=True) if item.mime == "application/pdf" else ma.images.text(item)
    return ({"page": page, "text": text} for page, text in enumerate(pages, 1) if text)


def frames(item: ma.Item) -> Iterator[ma.File]:
    """A picture of every five seconds of each video."""
    for time_s, image in ma.video.frames(item, 5, max_size=448) if ma.video.probe(item).width else ():
        image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
        yield ma.File(jpeg.getvalue(), f"{time_s:06.0f}.jpg", metadata={"time_s": time_s})


def search_sets() -> list[Any]:
    """What `ma.search` looks in."""
    text = {"page": pl.Int64, "text": pl.String}
    documents = ma.map_rows(originals, accepts=("image/*", "application/pdf"), schema=text, timeout=None)(document_text)
    passages = ma.models.chunks("passages", documents, keep=["page"])
    moments = ma.map_media(originals, accepts="video/*")(frames)
    transcripts = ma.models.transcripts("transcripts", originals)
    return [
        ma.models.text_embeddings("passage_vectors", passages, keep=["page", "text"]),
        ma.models.image_embeddings("image_vectors", originals),
        ma.models.image_embeddings("frame_vectors", moments, keep=["time_s"]),
        ma.models.text_embeddings("transcript_vectors", transcripts, keep=["start_s", "text"]),
        *(documents, passages, moments, transcripts),
    ]


_SEARCHED = search_sets() if os.environ.get("MEDIA_ASSETS_SEARCH") == "on" else []

defs = ma.to_definitions(originals, catalog, thumbnails, page_text, duplicates, *_SEARCHED)
