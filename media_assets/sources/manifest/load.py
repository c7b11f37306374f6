"""One load: each row is matched with an item, its file is read if need be, and the verdicts are committed."""

import os
from contextlib import closing
from datetime import UTC, datetime
from typing import Any, NamedTuple

import polars as pl

from media_assets.errors import InvalidInputError, SourceError
from media_assets.failures import DENIED, INVALID, Failure
from media_assets.nodes.node import Outcome, Proposals, Request
from media_assets.sheets.records import SheetFault
from media_assets.sources.deletion_guard import DeletionGuard
from media_assets.sources.fetch.downloads import FetchError
from media_assets.sources.fetch.origin import Keeping
from media_assets.sources.fetch.reading import FETCHED, UNREAD, Batch
from media_assets.sources.manifest.gates import passage
from media_assets.sources.manifest.locations import locations_for
from media_assets.sources.manifest.options import ManifestOptions
from media_assets.sources.manifest.report import Entry, Result, tally
from media_assets.sources.manifest.rows import Key, Row, read_rows
from media_assets.sources.manifest.sheet import read_sheet
from media_assets.sources.source import Choose
from media_assets.sources.state import SourceState
from media_assets.store.media import metadata
from media_assets.store.rows.segments import KEY, collect

_SURELY_FITS = 10_000
"""Longer metadata is left to the store to encode, which holds it to its limit."""


class Held(NamedTuple):
    """An item of the set. `stamp` is that of the file that it came from."""

    path: str
    metadata: str
    sha256: str
    size: int
    mime: str
    url: str | None
    stamp: str | None
    sha1: str | None


class Verdict(NamedTuple):
    result: Result
    path: str
    metadata: str


class Load:
    """Making one looks at the manifest and its files, and reads none of them. It can be followed once."""

    def __init__(
        self, name: str, file: str, options: ManifestOptions, state: SourceState, choose: Choose | None, *, reread: bool
    ) -> None:
        self._name, self._file, self._prune, self._began = name, file, options.prune, datetime.now(UTC)
        self._types = options.types
        self.entries: list[Entry] = []
        """What has become of the rows so far."""
        try:
            sheet = read_sheet(file, options.encoding)
            self._header = sheet.header
            self._locations = locations_for(sheet.header.kind, name, os.path.dirname(file), options)
            rows, repeats, self.bad, self.notes = read_rows(sheet, self._locations, options)
        except OSError as error:
            raise SourceError(f"{name}: {file} cannot be read: {error.strerror}. Check the path.") from error
        except SheetFault as fault:
            raise SourceError(f"{name}: nothing was loaded from {file}: {fault}") from None
        if choose:
            chosen = set(choose(pl.Series([row.path for row in rows], dtype=pl.String)))
            rows = [row for row in rows if row.path in chosen]
        self._needs_sha1 = "blobsha1" in self._header.generated.values()
        stamps = state.files.live().select(KEY, "stamp", "sha1")
        self._held = collect(
            state.output.live(newest=True).join(stamps, on=KEY, how="left").select(KEY, *Held._fields[1:])
        )
        self._settled: list[Entry] = [(row.line, row.path, "unchanged", None) for row in repeats]
        self.unread: dict[str, tuple[Row, Held | None]] = {}
        self.updates: list[tuple[Row, Held, Verdict]] = []
        matches = self._matched(rows)
        self._sort_out(matches, reread)
        self._spare_properties()
        named = pl.Series([held.path for _, held in matches if held], dtype=pl.String)
        self._unnamed = self._held.filter(~pl.col(KEY).is_in(named.implode()))[KEY].sort()

    @property
    def _prunes(self) -> bool:
        """A row that failed might have named any item, so then nothing is pruned: no item, and no property."""
        return self._prune and not self.bad

    @property
    def gone(self) -> pl.Series:
        return self._unnamed if self._prunes else self._unnamed.clear()

    @property
    def failures(self) -> dict[str, Failure]:
        name = os.path.basename(self._file)
        return {f"{name}:{line}": Failure(f"Line {line}: {bad.error}", bad.cause) for line, bad in self.bad.items()}

    def _matched(self, rows: list[Row]) -> list[tuple[Row, Held | None]]:
        by_path = {held.path: held for held in map(Held._make, self._held.iter_rows())}
        if not (self._header.constraints and by_path):
            return [(row, by_path.get(row.path)) for row in rows]
        by_key: dict[Key, list[Held]] = {}
        keys = {row.metadata: row.key for row in rows}  # which spares decoding the items that no row changes
        for held in by_path.values():
            by_key.setdefault(keys.get(held.metadata) or self._key_of(held), []).append(held)
        matches: list[tuple[Row, Held | None]] = []
        named = {row.key for row in rows}
        # An item that no row names is about to be pruned, so the row with its path may have it, under another key.
        orphans = {held.path: held for key in by_key.keys() - named for held in by_key[key]} if self._prunes else {}
        for row in rows:
            found = by_key.get(row.key) or ([orphans[row.path]] if row.path in orphans else [])
            if len(found) > 1:
                error = f"Both {found[0].path!r} and {found[1].path!r} have its key. Add a constraint_ column."
                self.bad[row.line] = Failure(error, INVALID)
            elif row.path in by_path and by_path[row.path] not in found:
                error = f"An item with another key is at {row.path!r}. Delete that item, or change this key."
                self.bad[row.line] = Failure(error, INVALID)
            else:
                matches.append((row, found[0] if found else None))
        return matches

    def _key_of(self, held: Held) -> Key:
        stored = metadata.decode(held.metadata)
        return tuple(str(stored.get(name, "")) for name in self._header.constraints)

    def _sort_out(self, matches: list[tuple[Row, Held | None]], reread: bool) -> None:
        """Into the rows whose files must be read, those that update an item, and those that are settled already."""
        stamped: list[tuple[Row, Held]] = []
        for row, held in matches:
            if held and self._is_shut_out(row, held):
                continue
            if held and held.stamp and not (reread or held.url) and (held.sha1 or not self._needs_sha1):
                stamped.append((row, held))
            else:
                self.unread[row.path] = row, held
        files = [(row.at, row.stamp, str(held.stamp)) for row, held in stamped]
        for (row, held), same in zip(stamped, self._locations.unchanged(files) if files else (), strict=True):
            if same:
                self._judge_without_reading(row, held)
            else:
                self.unread[row.path] = row, held

    def _spare_properties(self) -> None:
        """Once a row has failed, judge again the updates that were judged to prune properties."""
        if self._prune and self.bad:
            updates, self.updates = self.updates, []
            for row, held, _ in updates:
                self._judge_without_reading(row, held)

    def _judge_without_reading(self, row: Row, held: Held) -> None:
        if verdict := self._verdict(row, held, held.sha256, held.size, held.sha1):
            if verdict.result == "updated":
                self.updates.append((row, held, verdict))
            else:
                self._settled.append((row.line, held.path, verdict.result, None))

    def _is_shut_out(self, row: Row, held: Held) -> bool:
        """Whether its gates decide without its file, which may be long gone."""
        gates = self._header.gates
        if not gates or any(gate.name in self._header.generated for gate in gates):
            return False
        try:
            if passage(gates, row.gates, row.properties, metadata.decode(held.metadata), self._types) != "closed":
                return False
            self._settled.append((row.line, held.path, "skipped", None))
        except FetchError as refusal:
            self.bad[row.line] = refusal.failure
        return True

    def _verdict(self, row: Row, held: Held | None, sha256: str, size: int, sha1: str | None) -> Verdict | None:
        """None if the row fails."""
        header = self._header
        if not header.generated and len(row.metadata) < _SURELY_FITS:
            if held is None:
                return Verdict("added", row.path, row.metadata)
            if not header.gates and (row.path, row.metadata, sha256) == held[:3]:
                return Verdict("unchanged", row.path, row.metadata)
        properties = row.properties
        if header.generated:
            facts = {"blobsha1": sha1, "blobsize": size, "insertdate": self._began}
            properties = properties | {name: facts[generator] for name, generator in header.generated.items()}
        try:
            if held is None:
                return Verdict("added", row.path, self._encoded(properties))
            stored, same = metadata.decode(held.metadata), sha256 == held.sha256
            through = passage(header.gates, row.gates, properties, stored, self._types)
            if through == "closed" or (same and through == "equal"):
                return Verdict("skipped", held.path, held.metadata)
            if not same:
                return Verdict("replaced", row.path, self._encoded(properties))
            dates = {
                name: stored[name] for name, by in header.generated.items() if by == "insertdate" and name in stored
            }
            text = self._encoded(({} if self._prunes else stored) | properties | dates)
            return Verdict("unchanged" if (row.path, text) == (held.path, held.metadata) else "updated", row.path, text)
        except FetchError as refusal:
            self.bad[row.line] = refusal.failure
        except InvalidInputError as error:
            self.bad[row.line] = Failure(str(error), INVALID)
        return None

    def _encoded(self, properties: dict[str, Any]) -> str:
        if None in properties.values():
            properties = {name: value for name, value in properties.items() if value is not None}
        return metadata.encode(properties, self._name)

    def follow(self, state: SourceState, request: Request, *, dry_run: bool = False) -> Proposals:
        tasks = [
            (path, row.at, row.stamp, row.size, held.sha256 if held and not held.url else None)
            for path, (row, held) in self.unread.items()
        ]
        unread = pl.DataFrame(list(zip(*tasks, strict=True)), schema=UNREAD, orient="col")
        reader = self._locations.reader(state.head.repository.storage, Keeping(not dry_run, self._needs_sha1))
        # Pruning goes in one commit with all that takes the place of what it deletes.
        at_once = self.gone.len() > 0 or (self._prunes and any(map(self._has_other_columns, self.unread.values())))
        with closing(reader.batches(unread, request.report, at_once=at_once)) as batches:
            for batch in batches:
                self._check_access(batch)
                self.bad |= {self.unread[path][0].line: failure for path, failure in batch.failures.items()}
                would_prune = self._prunes
                entries, rows, moved = self._judged(batch)
                if would_prune and self.bad:
                    entries, rows, moved = self._judged(batch)
                gone = self.gone if batch.last else self.gone.clear()
                DeletionGuard(self._name, self._file, self._held, gone, request.confirm_delete).check(rows)
                if batch.last:
                    entries += self._settled + [(None, path, "pruned", None) for path in gone]
                    entries += [(line, None, "failed", failure.error) for line, failure in self.bad.items()]
                self.entries += entries
                counts = tally(entries)
                outcome = Outcome(len(entries), processed=batch.asked.height, failed=counts["failed"], tally=counts)
                if not dry_run:
                    yield from state.propose(outcome, pl.concat([rows[KEY], moved, gone]), rows, self.failures)

    def _has_other_columns(self, match: tuple[Row, Held | None]) -> bool:
        row, held = match
        return bool(held and metadata.decode(held.metadata).keys() - {*row.names, *self._header.generated})

    def _check_access(self, batch: Batch) -> None:
        """A wrong bucket or credential is one mistake, and not one for each row."""
        denied = [failure.error for failure in batch.failures.values() if failure.cause == DENIED]
        if denied and len(denied) == len(self.unread) and not (self._settled or self.updates):
            raise SourceError(f"{self._name}: nothing was loaded from {self._file}: {denied[0]}")

    def _judged(self, batch: Batch) -> tuple[list[Entry], pl.DataFrame, pl.Series]:
        """What to report, the items to write, and the paths that items have left."""
        judged: list[tuple[Row, Held | None, Verdict | None]] = []
        usable: list[bool] = []
        for path, sha256, size, sha1 in batch.read.select(KEY, "sha256", "size", "sha1").iter_rows():
            row, held = self.unread[path]
            judged.append((row, held, verdict := self._verdict(row, held, sha256, size, sha1)))
            usable.append(verdict is not None and not (held and verdict.result == "skipped" and sha256 != held.sha256))
        blobs = batch.read
        if batch.last:
            self._spare_properties()
        if batch.last and self.updates:
            # With no location, the store finds the bytes that it has.
            kept = [(h.path, h.stamp, h.mime, h.sha1, h.sha256, h.size, None, None, None) for _, h, _ in self.updates]
            blobs = pl.concat([blobs, pl.DataFrame(kept, schema={KEY: pl.String(), **FETCHED}, orient="row")])
            judged += self.updates
            usable += [True] * len(kept)
        rows = blobs.with_columns(
            pl.Series(KEY, [verdict and verdict.path for _, _, verdict in judged], dtype=pl.String),
            pl.Series("metadata", [verdict and verdict.metadata for _, _, verdict in judged], dtype=pl.String),
        ).filter(pl.Series(usable, dtype=pl.Boolean))
        moved = [held.path for _, held, verdict in judged if held and verdict and held.path != verdict.path]
        entries: list[Entry] = [(row.line, verdict.path, verdict.result, None) for row, _, verdict in judged if verdict]
        return entries, rows, pl.Series(KEY, moved, dtype=pl.String)
