"""What a materialization shows. Users' text goes into tables, text fields and code blocks, never into markup."""

import base64
import os
import re
import reprlib
import time
from collections.abc import Iterable, Mapping
from typing import Any

import dagster as dg
import polars as pl

from media_assets.compute.pool import WorkerPool
from media_assets.errors import MediaAssetsError
from media_assets.explorer.pictures import DrawPreviews
from media_assets.media.previews import PREVIEWABLE
from media_assets.nodes.node import Node, Pending
from media_assets.orchestration import naming
from media_assets.pipeline.summary import Summary
from media_assets.store.documents import Changes, Manifest
from media_assets.store.head import Head
from media_assets.store.media import items
from media_assets.store.rows.segments import KEY, SEQ, collect
from media_assets.transforms.per_item.base import PerItemBase
from media_assets.transforms.per_item.options import listed

Metadata = dict[str, Any]

_PICTURES, _PICTURE_SIZE, _PICTURE_TIMEOUT_S, _PICTURE_BYTES = 12, 176, 5, 100 << 20
_SHEET_TIMEOUT_S = 15
_RECENT_ROWS, _TABLE_ROWS, _TABLE_COLUMNS, _LISTED, _CELL = 200, 10, 30, 50, 300
_COUNTS = ("added", "changed", "removed", "failed", "reused", "processed")
_SAMPLES = ("contact_sheet", "newest_items", "preview")


def explorer_link(name: str) -> Metadata:
    url = os.environ.get("MEDIA_ASSETS_EXPLORER_URL")
    return {"explorer": dg.MetadataValue.url(f"{url.rstrip('/')}/#set={name}")} if url else {}


def of_build(summary: Summary) -> Metadata:
    why = {"snapshot_reason": summary.snapshot_reason} if summary.snapshot_reason else {}
    why |= {"build_note": summary.note} if summary.note else {}
    counts = {name: getattr(summary, name) for name in _COUNTS}
    return {"mode": summary.mode, **why, **counts} | {f"rows_{name}": n for name, n in summary.tally.items()}


def status(pending: Pending, error: str | None = None) -> Metadata:
    state = "held" if pending.held else "waiting" if pending.reason else "up to date"
    shown = {"status": "failed" if error else state, "error": error, "reason": pending.reason, "note": pending.note}
    return {key: value for key, value in shown.items() if value} | {"backlog": pending.items}


def of_state(head: Head, name: str, shown: Metadata) -> Metadata:
    """The UI keeps this order, so the samples come last."""
    samples = {key: shown[key] for key in _SAMPLES if key in shown}
    shown = {key: value for key, value in shown.items() if key not in samples} | {"branch": head.branch}
    if manifest := head.manifest(name):
        shown |= {"dagster/row_count": manifest.count, "version": manifest.version}
    return shown | samples


def of_upload(head: Head, name: str, before: Manifest | None, mode: str) -> Metadata:
    after = head.manifest(name)
    changes = after.changes if after and after != before else Changes()
    counts = {"added": changes.added, "changed": changes.changed, "removed": changes.removed}
    return of_state(head, name, {"mode": mode, **counts, **contents(head, name, before, None)})


def contents(head: Head, name: str, before: Manifest | None, last: dg.AssetMaterialization | None) -> Metadata:
    """A look at what was written since `before`. If nothing was, `last`'s stays: the UI shows only the newest."""
    manifest = head.manifest(name)
    if manifest is None:
        return {}
    listing = head.repository.listing(manifest.ledger)
    shown: Metadata = {"dagster/column_schema": _schema(listing.columns)} if manifest.kind == "table" else {}
    if last and (last.tags or {}).get("dagster/data_version") == manifest.id:
        return {key: last.metadata[key] for key in _SAMPLES if key in last.metadata} | shown
    since = before.ledger.stop if before and before != manifest and before.generation == manifest.generation else 0
    recent = collect(listing.live(start=max(since, listing.stop - _RECENT_ROWS)).sort(KEY, SEQ))
    if recent.is_empty():  # the newest rows were all deletions
        recent = collect(listing.live().head(_RECENT_ROWS)).sort(KEY, SEQ)
    if recent.is_empty():
        return shown
    if manifest.kind == "table":
        return {"preview": table(recent.head(_TABLE_ROWS)[list(listing.columns)])} | shown
    if sheet := _contact_sheet(head, recent):
        shown["contact_sheet"] = dg.MetadataValue.md(sheet)
    return shown | {"newest_items": table(recent.select(items.PUBLIC)["path", "mime", "size"].head(_TABLE_ROWS))}


def lineage(head: Head, node: Node, name: str) -> Metadata:
    """Of the columns that a per-item table copies from its input."""
    if not isinstance(node, PerItemBase) or node.outputs[name] != "table" or not head.manifest(name):
        return {}
    source, listing = naming.asset_key(node.reader.name), head.listing(name)
    copied = [column for column in listing.columns if column in (*listing.key, *listed(node.options.keep))]
    return {"dagster/column_lineage": dg.TableColumnLineage({c: [dg.TableColumnDep(source, c)] for c in copied})}


def failures_check(head: Head, name: str) -> dg.AssetCheckEvaluation:
    failures = head.failures(name)
    metadata: Metadata = {"failed": dg.MetadataValue.int(failures.height)}
    if failures.height:
        metadata["items"] = table(failures["path", "error"])
        if traceback := failures["traceback"][0]:
            # A text field loses line breaks. Every line is indented, so nothing in it can end the code block.
            metadata["traceback"] = dg.MetadataValue.md("\n".join(f"    {line}" for line in traceback.splitlines()))
    return dg.AssetCheckEvaluation(
        naming.asset_key(name),
        naming.FAILURES_CHECK,
        passed=failures.is_empty(),
        metadata=metadata,
        severity=dg.AssetCheckSeverity.WARN,
        description="Launch the retry_failed job to try these again." if failures.height else None,
    )


def table(rows: pl.DataFrame, most: int = _LISTED) -> dg.MetadataValue[Any]:
    rows = rows.head(most)[:, :_TABLE_COLUMNS]
    records = [dg.TableRecord({name: _cell(value) for name, value in row.items()}) for row in rows.to_dicts()]
    return dg.MetadataValue.table(records, _schema(rows.schema))


def markdown_table(rows: pl.DataFrame) -> dg.MetadataValue[Any]:
    """With all punctuation escaped, so that no cell holds markup."""

    def line(cells: Iterable[object]) -> str:
        texts = (" ".join((_cell(each) or "").split()) for each in cells)
        return "|".join(["", *(re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text) for text in texts), ""])

    return dg.MetadataValue.md("\n".join([line(rows.columns), "|" + "---|" * rows.width, *map(line, rows.rows())]))


def _contact_sheet(head: Head, recent: pl.DataFrame) -> str:
    drawable = recent.filter(pl.col("mime").str.contains_any(list(PREVIEWABLE)), pl.col("size") < _PICTURE_BYTES)
    tasks = drawable.gather_every(max(1, drawable.height // _PICTURES)).head(_PICTURES).select(items.HANDLE).rows()
    job = DrawPreviews(head.repository.blobs, _PICTURE_SIZE)
    pictures, deadline = list[bytes](), time.monotonic() + _SHEET_TIMEOUT_S
    try:
        with WorkerPool(job, "The contact sheet", workers=1, timeout=_PICTURE_TIMEOUT_S) as pool:
            for _, outcomes in pool.run(tasks):
                pictures += [each for each in outcomes if isinstance(each, bytes)]
                if time.monotonic() > deadline:
                    break
    except MediaAssetsError:  # the set is committed, and its pictures are not worth failing the step for
        return ""
    return " ".join(f"![](data:image/jpeg;base64,{base64.b64encode(picture).decode()})" for picture in pictures)


def _schema(columns: Mapping[str, pl.DataType]) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(name, str(dtype)) for name, dtype in columns.items()])


def _cell(value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = ", ".join(value)
    return reprlib.repr(value) if isinstance(value, bytes | list | dict) else str(value)[:_CELL]
