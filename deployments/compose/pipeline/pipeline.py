"""Images in the bucket's inbox become thumbnails under its public prefix. Put your own pipeline here."""

import os

import media_assets as ma

originals = ma.folder_source("originals", os.environ["MEDIA_ASSETS_SOURCE"], scan_every=10)


@ma.map_media(originals, accepts=ma.images.MIME_TYPES, batch_limit=1000)
def thumbnails(item: ma.Item) -> bytes:
    return ma.images.thumbnail(item, 256)


public = ma.folder_export("public", thumbnails, os.environ["EXPORT_URL"])

defs = ma.to_definitions(originals, thumbnails, public)
