"""The pipelines that compare.py times. $WORKLOAD picks one, over the folder in $CORPUS."""

import os

import common  # the peers' own functions, which count their calls

import media_assets as ma

WORKLOAD = os.environ["WORKLOAD"]

files = ma.folder_source("files", os.environ["CORPUS"], copy=not WORKLOAD.startswith("thumbs"))


@ma.map_media(files)
def thumbs_builtin(item: ma.Item) -> bytes:
    return ma.images.thumbnail(item, common.EDGE, quality=common.QUALITY)


@ma.map_media(files)
def thumbs_udf(item: ma.Item) -> bytes:
    return common.thumbnail(item.read())


@ma.map_rows(files)
def trivial(item: ma.Item) -> dict[str, int]:
    return {"result": common.trivial(item.path)}


defs = ma.to_definitions(
    {"ingest": files, **{node.name: node for node in (thumbs_builtin, thumbs_udf, trivial)}}[WORKLOAD]
)
