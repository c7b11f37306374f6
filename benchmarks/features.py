"""The pipeline that interfaces.py times: one set for each feature, over the files and the manifest in `media`."""

import os

import numpy as np

import media_assets as ma

folder = ma.folder_source("folder", "media", include="*.bin", scan_every=0)
manifest = ma.manifest_source("manifest", "media/manifest.csv", scan_every=0)


@ma.map_media(folder)
def map_media(item: ma.Item) -> bytes:
    return item.read()[::-1]


@ma.map_rows(map_media)
def map_rows(item: ma.Item) -> dict[str, int]:
    return {"byte": item.read()[8]}


def as_tensor(item: ma.Item) -> dict[str, np.ndarray]:
    return {"bytes": np.frombuffer(item.read(), np.uint8)}


def totals(batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {"total": batch["bytes"].sum(axis=1)}


map_batches = ma.map_batches("map_batches", folder, preprocess=as_tensor, batchprocess=totals)


@ma.incremental()
@ma.transform(src=ma.MediaSetInput(folder), out=ma.MediaSetOutput("incremental"))
def incremental(src, out):
    for rid, path in src.dataframe().select("media_item_rid", "path").iter_rows():
        out.fast_copy_media_item(src, rid, path)


@ma.incremental()
@ma.transform(rows=ma.VirtualTableInput("media/manifest.csv"), out=ma.TableOutput("virtual_table"))
def virtual_table(rows, out):
    out.write_dataframe(rows.scan())


export = ma.folder_export("export", map_media, os.path.abspath("exported"))

defs = ma.to_definitions(manifest, map_rows, map_batches, incremental, virtual_table, export)
