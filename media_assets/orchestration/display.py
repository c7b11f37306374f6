"""What a materialization shows. Users' text goes into tables and text fields only, never into Markdown."""

import base64
import reprlib
from collections.abc import Mapping
from typing import Any

import dagster as dg
import polars as pl

from media_assets.compute.pool import WorkerPool
from media_assets.media.previews import PREVIEWABLE
from media_assets.pipeline.pictures import DrawPreviews
from media_assets.pipeline.summary import Summary
from media_assets.store import items
from media_assets.store.documents import Changes, Manifest
from media_assets.store.head import Head
from media_assets.store.segments import KEY, SEQ, collect
from media_assets.transforms.node import Pending

Metadata = dict[str, Any]

_PICTURES, _PICTURE_SIZE, _PICTURE_TIMEOUT_S, _PICTURE_BYTES = 12, 128, 5, 100 << 20
_RECENT_ROWS, _TABLE_ROWS, _TABLE_COLUMNS, _LISTED, _CELL = 200, 10, 30, 50, 300


def of_build(summary: Summary, head: Head, before: Manifest | None, pending: Pending, *, pictures: bool) -> Metadata:
    counts = ("added", "changed", "removed", "failed", "reused", "processed")
    shown: Metadata = {name: getattr(summary, name) for name in counts}
    shown |= {"mode": summary.mode, "backlog": pending.items, "branch": head.branch}
    optional = {"snapshot_reason": summary.snapshot_reason, "note": pending.note}
    shown |= {name: text for name, text in optional.items() if text}
    if pending.increments:
        shown["waiting_increments"] = increments_table(pending.increments)
    return shown | _contents(head, summary.name, before, pictures)


def of_upload(head: Head, name: str, before: Manifest | None, mode: str) -> Metadata:
    after = head.manifest(name)
    changes = after.changes if after and after != before else Changes()
    shown = {"added": changes.added, "changed": changes.changed, "removed": changes.removed, "mode": mode}
    return shown | _contents(head, name, before, pictures=True)


def increments_table(increments: Mapping[str, int]) -> dg.MetadataValue[Any]:
    return table(pl.DataFrame({"increment": list(increments), "items": list(increments.values())}))


def table(rows: pl.DataFrame) -> dg.MetadataValue[Any]:
    rows = rows.head(_LISTED)[:, :_TABLE_COLUMNS]
    records = [dg.TableRecord({name: _cell(value) for name, value in row.items()}) for row in rows.to_dicts()]
    return dg.MetadataValue.table(records, _schema(rows.schema))


def _contents(head: Head, name: str, before: Manifest | None, pictures: bool) -> Metadata:
    manifest = head.manifest(name)
    if manifest is None:
        return {}
    listing = head.repository.listing(manifest.ledger)
    shown: Metadata = {"dagster/row_count": manifest.count, "version": manifest.version}
    if manifest.kind == "table":
        shown["dagster/column_schema"] = _schema(listing.columns)
    since = before.ledger.stop if before and before.generation == manifest.generation else 0
    if since == listing.stop:
        return shown
    recent = collect(listing.live(start=max(since, listing.stop - _RECENT_ROWS)).sort(KEY, SEQ))
    if manifest.kind == "table":
        return shown | {"preview": table(recent.head(_TABLE_ROWS)[list(listing.columns)])}
    if pictures and (sheet := _contact_sheet(head, recent)):
        shown["contact_sheet"] = dg.MetadataValue.md(sheet)
    return shown | ({"newest_items": table(items.public(recent)["path", "mime", "size"])} if recent.height else {})


def _contact_sheet(head: Head, recent: pl.DataFrame) -> str:
    drawable = recent.filter(pl.col("mime").str.contains_any(list(PREVIEWABLE)), pl.col("size") < _PICTURE_BYTES)
    tasks = drawable.gather_every(max(1, drawable.height // _PICTURES)).head(_PICTURES).select(items.HANDLE).rows()
    job = DrawPreviews(head.repository.blobs, _PICTURE_SIZE)
    with WorkerPool(job, "The contact sheet", workers=1, timeout=_PICTURE_TIMEOUT_S) as pool:
        pictures = [picture for _, outcomes in pool.run(tasks) for picture in outcomes if isinstance(picture, bytes)]
    return " ".join(f"![](data:image/jpeg;base64,{base64.b64encode(picture).decode()})" for picture in pictures)


def _schema(columns: Mapping[str, pl.DataType]) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(name, str(dtype)) for name, dtype in columns.items()])


def _cell(value: object) -> str | None:
    if value is None:
        return None
    return reprlib.repr(value) if isinstance(value, bytes | list | dict) else str(value)[:_CELL]
