"""`shard_export`: a media set and its rows as WebDataset or Parquet shards, of which a change rewrites few.

A build first commits the new layout, with the files that this leaves out of date. Then it writes those, then the
index, and last it deletes. So after a crash the next build knows every file to look at, whatever has changed since.
"""

import json
import os
import tempfile
from collections.abc import Generator, Mapping
from contextlib import suppress
from dataclasses import replace as changed
from pathlib import Path
from typing import Any, Unpack

import polars as pl
from msgspec.structs import replace

from media_assets.errors import BuildError
from media_assets.exports.folder.base import FileExport
from media_assets.exports.folder.claims import CLAIM
from media_assets.exports.folder.destinations import Destination
from media_assets.exports.folder.files import own_files
from media_assets.exports.folder.publisher import WRITTEN, Publisher, with_export
from media_assets.exports.shards.formats import FORMATS, FormatName
from media_assets.exports.shards.layout import FILE, INDEX, MEMBER, Layout
from media_assets.exports.shards.samples import Inputs
from media_assets.failures import MISSING, Failure
from media_assets.nodes.inputs import MediaSetInput, TableInput
from media_assets.nodes.node import (
    FORCED,
    Node,
    NodeOptions,
    Outcome,
    Pending,
    Proposal,
    Proposals,
    Request,
    check_at_least,
    check_option,
)
from media_assets.sources.places import folder_place
from media_assets.store.documents import FAILURES, Progress
from media_assets.store.head import FAILURE_COLUMNS, Head, failure_rows
from media_assets.store.rows.segments import KEY
from media_assets.versioning.digest import digest

_MEMBERS, _FILES = "members", "files"
_SHARD_BYTES = 256 << 20
_INCREMENT_FILES = 100


class ShardExport(FileExport):
    def __init__(
        self,
        name: str,
        source: Node | str,
        rows: Node | str | None,
        place: str,
        format: FormatName,
        shard_bytes: int,
        options: Mapping[str, Any] | None,
        asset: NodeOptions,
    ) -> None:
        check_option(format, tuple(FORMATS), f"{name}: format")
        check_at_least(1, name, shard_bytes=shard_bytes or 0)
        super().__init__(name, MediaSetInput(source).node or source, place, options, asset)
        table = None if rows is None else TableInput(rows)
        self.upstream = {**self.upstream, **({table.name: table.node} if table else {})}
        self._rows, self._format, self._shard_bytes = table.name if table else None, FORMATS[format], shard_bytes
        self._settings = {"format": format, "shard_bytes": str(shard_bytes)}

    def size(self, head: Head, name: str) -> tuple[int, str]:
        progress = head.progress(name)
        return int(self._layout(head, progress).files.get()["samples"].sum()) if progress else 0, "samples"

    def _waiting(self, head: Head) -> Pending:
        progress, reason = self._progress(head, force=False)
        inputs, reason = self._read(head), reason or self._changed_setting(progress)
        touched, files = self._touched(inputs, progress), self._layout(head, progress).waiting.len()
        count = (inputs.wanted(None)[KEY] if touched is None else touched).len()
        waiting = f"{count:,} samples may have changed" if count or touched is None else None
        waiting = reason or waiting or (f"{files:,} files are to be written or deleted" if files else None)
        return Pending(waiting, count, reason, token=digest(repr((inputs.positions, self._settings))))

    def _export(self, publisher: Publisher, request: Request, snapshot_reason: str | None) -> Proposals:
        forced = FORCED if request.force and not request.resumed else None
        reason = snapshot_reason or self._changed_setting(publisher.progress) or forced
        inputs = self._read(publisher.head)
        layout, outcome = yield from self._plan(publisher, inputs, reason)
        if not (waiting := layout.waiting).len():
            return
        members, feature = layout.in_files(waiting), layout.feature
        sizes = members.group_by("file").agg(pl.sum("bytes")).sort("file")
        turn = pl.col("bytes").clip(_SHARD_BYTES // _INCREMENT_FILES, _SHARD_BYTES).cum_sum() // _SHARD_BYTES
        with tempfile.TemporaryDirectory(prefix="media-assets-") as folder:
            for _, batch in sizes.group_by(turn, maintain_order=True):
                shards = inputs.shards(members.join(batch, on="file", how="semi"), feature)
                for name in batch["file"]:
                    self._format.write(shards[name], Path(folder, name))
                items = {name: (Path(folder, name), self._format.mime) for name in batch["file"]}
                counts = {name: shard.rows.height for name, shard in shards.items()}
                layout = yield from self._publish(publisher, layout, batch["file"], items, counts, outcome)
                outcome = Outcome()
                for name in items:
                    Path(folder, name).unlink()
                request.report(waiting.len() - layout.waiting.len(), waiting.len())
            Path(folder, INDEX).write_text(json.dumps(layout.index(), indent=1))
            index = {INDEX: (Path(folder, INDEX), "application/json")}
            layout = yield from self._publish(publisher, layout, pl.Series([INDEX]), index, {}, outcome)
        if (emptied := layout.waiting).len():
            yield from self._publish(publisher, layout, emptied, {}, {}, Outcome())

    def _plan(
        self, publisher: Publisher, inputs: Inputs, snapshot_reason: str | None
    ) -> Generator[Proposal, None, tuple[Layout, Outcome]]:
        progress, failures = publisher.progress, publisher.ledger(FAILURES, FAILURE_COLUMNS)
        layout, touched = self._layout(publisher.head, progress), self._touched(inputs, progress)
        if snapshot_reason:
            layout, touched = changed(layout, members=layout.members.emptied()), None
        wanted, feature = inputs.wanted(touched), layout.feature
        paths = touched
        if paths is None:
            paths = pl.concat([wanted[KEY], layout.members.get()[KEY], failures.get()[KEY]]).unique()
        layout = layout.placing(paths, wanted.drop_nulls("size"), self._shard_bytes)
        if touched is None or (self._settings["format"] == "parquet" and layout.feature != feature):
            known = publisher.ledger(WRITTEN, CLAIM).get()[KEY], layout.files.get()[KEY]
            layout = layout.rewriting(pl.concat([*known, pl.Series(KEY, [INDEX])]))
        missing = wanted.filter(pl.col("size").is_null())[KEY]
        failure = Failure(f"Its rows have no item in {self._source!r}. Add the item, or delete the rows.", MISSING)
        failures = failures.sync(paths, failure_rows(dict.fromkeys(missing, failure)))
        publisher.progress = replace(
            with_export(progress, checks_all=False),
            positions=inputs.positions,
            settings=self._settings | {"columns": digest(inputs.columns)},
            increments=progress.increments + bool(paths.len()),
        )
        outcome = Outcome(paths.len(), failed=missing.len(), snapshot_reason=snapshot_reason)
        is_all = layout.waiting.is_empty() and paths.len()
        ledgers = {_MEMBERS: layout.members, _FILES: layout.files, FAILURES: failures}
        yield from publisher.commit(outcome if is_all else None, **ledgers)
        return self._layout(publisher.head, publisher.progress), outcome

    def _publish(
        self,
        publisher: Publisher,
        layout: Layout,
        names: pl.Series,
        items: Mapping[str, tuple[Path, str]],
        samples: Mapping[str, int],
        outcome: Outcome,
    ) -> Generator[Proposal, None, Layout]:
        done = yield from publisher.publish(names, wanted := own_files(items))
        for name, failure in done.failures.items():
            raise BuildError(f"{self.name}: {self._root(publisher.head)}/{name} cannot be updated. {failure.error}")
        rows = [(name, samples.get(name), size) for name, size in wanted.rows[KEY, "size"].rows()]
        files = layout.written(names, pl.DataFrame(rows, {KEY: pl.String(), **FILE}, orient="row")).files
        changes = {} if INDEX in items else {self.name: done.changes}
        yield from publisher.commit(
            changed(outcome, changes=changes, processed=sum(samples.values())), **{_FILES: files}
        )
        return self._layout(publisher.head, publisher.progress)

    def _compared(self, head: Head, destination: Destination, files: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """By their number of samples, since a few shards may hold very many."""
        held = 0
        with suppress(ValueError, LookupError, TypeError):
            shards = json.loads(destination.load(INDEX))["shardlist"]
            held = sum(shard["nsamples"] for shard in shards if shard["url"] in files[KEY])
        wanted = int(self._read(head).wanted(None).drop_nulls("size")["samples"].sum())
        numbers = pl.select(pl.int_range(max(held, wanted)).cast(pl.String).alias(KEY)).with_columns(sha256=KEY)
        return numbers.head(held), numbers.head(wanted)

    def _read(self, head: Head) -> Inputs:
        return Inputs(self.name, head, self._source, self._rows)

    def _layout(self, head: Head, progress: Progress) -> Layout:
        listing, ledgers = head.repository.listing, progress.ledgers
        return Layout(listing(ledgers.get(_MEMBERS), MEMBER), listing(ledgers.get(_FILES), FILE), self._format)

    def _changed_setting(self, progress: Progress) -> str | None:
        differing = (name for name, value in self._settings.items() if progress.settings.get(name, value) != value)
        return next((f"its {name} changed" for name in differing), None)

    def _touched(self, inputs: Inputs, progress: Progress) -> pl.Series | None:
        """None if any sample may have changed."""
        is_known = progress.positions.keys() == self.upstream.keys() and not progress.export.checks_all
        is_alike = progress.settings.get("columns") == digest(inputs.columns) and not self._changed_setting(progress)
        return inputs.touched(progress.positions) if is_known and is_alike else None


def shard_export(
    name: str,
    source: Node | str,
    destination: str | os.PathLike[str],
    *,
    rows: Node | str | None = None,
    format: FormatName = "webdataset",
    shard_bytes: int = _SHARD_BYTES,
    storage_options: Mapping[str, Any] | None = None,
    **asset: Unpack[NodeOptions],
) -> ShardExport:
    """Keep WebDataset tars or Hugging Face Parquet files, in a folder or under an `s3://` prefix, equal to a media set.

    With `rows`, a table, there is one sample for each row whose `path` has an item. It follows `folder_export` in what
    it overwrites and on which branches it runs.
    """
    return ShardExport(name, source, rows, folder_place(name, destination), format, shard_bytes, storage_options, asset)
