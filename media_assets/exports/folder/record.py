"""The hidden file by which an export knows its own files at a destination, whatever becomes of the store."""

import hashlib
import io
from collections.abc import Collection, Iterable

import polars as pl

from media_assets.errors import BuildError
from media_assets.exports.folder.destinations import RECORD_PREFIX, Destination
from media_assets.failures import Failure
from media_assets.sources.fetch.attempts import each
from media_assets.store.rows.segments import KEY

_ENTRY = {"path": pl.Int64(), "file": pl.Int64()}
"""A hash of a path, and one of that path with its bytes. A destination may be public, so neither can be read back."""


def record_name(export: str, source: str) -> str:
    return f"{RECORD_PREFIX}{_label(export)}-{_label(source)}"


class ExportRecord:
    """It follows the store's claims. If its `digest` is not the one that the store noted, it may know of more."""

    def __init__(self, destination: Destination, export: str, source: str) -> None:
        self.destination, self._export, self._source = destination, export, source
        self.name = record_name(export, source)
        self._data = destination.load(self.name)
        self._updated = pl.Series(), pl.DataFrame()

    @property
    def digest(self) -> str:
        return hashlib.sha256(self._data).hexdigest()[:16]

    def update(self, paths: pl.Series, claims: pl.DataFrame) -> None:
        """Make `paths` have exactly these claims."""
        claims = claims.select(KEY, "sha256")
        if paths.equals(self._updated[0]) and claims.equals(self._updated[1]):  # as when they are only settled
            return
        entries, unclaimed = _entries_for(claims), _hashes(paths.filter(~paths.is_in(claims[KEY].implode())))
        replaced = pl.col("path").is_in(pl.concat([entries["path"], unclaimed]).implode())
        self._save(pl.concat([self._entries(self.name, self._data).filter(~replaced), entries]))
        self._updated = paths, claims

    def predecessors(self, neighbours: Collection[str]) -> list[str]:
        """The records that it left under another name, or while its set had one. Those of `neighbours` are theirs."""
        export, source = _label(self._export), _label(self._source)
        theirs = set(map(_label, neighbours)) - {export}
        labels = {name: name.removeprefix(RECORD_PREFIX).partition("-") for name in self.destination.records()}
        return [
            name
            for name, (by, _, of) in labels.items()
            if name != self.name and by not in theirs and (by == export or of == source)
        ]

    def files_besides(self, claims: pl.DataFrame, predecessors: Iterable[str]) -> pl.DataFrame:
        """The path and hash of each recorded file that is there unedited, and that `claims` lack."""
        records = {self.name: self._data} | {name: self.destination.load(name) for name in predecessors}
        recorded = pl.concat(self._entries(name, data) for name, data in records.items())
        unknown = recorded.join(_entries_for(claims), on="file", how="anti")
        paths = pl.Series(self.destination.paths() if unknown.height else [], dtype=pl.String)
        failures: dict[str, Failure] = {}
        candidates = paths.filter(_hashes(paths).is_in(unknown["path"].implode()))
        found = each(self.destination.sha256, candidates.to_list(), failures)
        for path, failure in failures.items():  # going on would forget that the file is its own
            raise BuildError(f"{self._export}: nothing was exported, because of {path!r}: {failure.error}")
        files = pl.DataFrame(list(found.items()), {KEY: pl.String, "sha256": pl.String}, orient="row").drop_nulls()
        return files.filter(_entries_for(files)["file"].is_in(unknown["file"].implode())).sort(KEY)

    def rewrite(self, claims: pl.DataFrame, predecessors: Iterable[str]) -> None:
        self._save(_entries_for(claims))
        for name in predecessors:
            self.destination.save(name, b"")

    def _save(self, entries: pl.DataFrame) -> None:
        buffer = io.BytesIO()
        if entries.height:
            entries.sort("file").rechunk().write_parquet(buffer, compression="uncompressed")
        if (data := buffer.getvalue()) != self._data:
            self.destination.save(self.name, data)
            self._data = data

    def _entries(self, name: str, data: bytes) -> pl.DataFrame:
        try:
            return pl.read_parquet(data).select(*_ENTRY) if data else pl.DataFrame(schema=_ENTRY)
        except pl.exceptions.PolarsError as error:
            raise BuildError(
                f"{self._export}: its record {name} at the destination is damaged. Delete that file, and the next "
                "build writes it again from what the store knows."
            ) from error


def _entries_for(claims: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({"path": _hashes(claims[KEY]), "file": _hashes(claims["sha256"] + claims[KEY])})


def _hashes(texts: pl.Series) -> pl.Series:
    starts = [hashlib.sha256(text).digest()[:8] for text in texts.cast(pl.Binary).to_list()]
    return pl.Series(starts, dtype=pl.Binary).bin.reinterpret(dtype=pl.Int64, endianness="big")


def _label(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:12]
