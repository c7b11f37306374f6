"""Someone else's table as an input, read in place."""

import codecs
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import polars as pl

from media_assets.errors import DefinitionError, InvalidInputError, SourceError
from media_assets.nodes.inputs import Input, Window
from media_assets.nodes.node import check_at_least, check_option
from media_assets.store.documents import Position
from media_assets.store.head import Head
from media_assets.store.names import check_choice
from media_assets.store.rows import schema
from media_assets.store.rows.segments import KEY
from media_assets.store.rows.table_keys import KeyColumns, as_columns, key_texts, require_distinct
from media_assets.store.rows.view import ReadMode
from media_assets.transforms.virtual.csv import CsvOptions
from media_assets.transforms.virtual.formats import Csv, Delta, Parquet, PartStamp, TableFormatReader, TableParts
from media_assets.transforms.virtual.place import TablePlace

TableFormat = Literal["delta", "parquet", "csv"]
_NOTHING = TableParts({}, {})
_COLUMNS = "/columns"  # beside the stamps in a position; no relative path starts like this


class VirtualTableInput(Input):
    """A Delta table, or a Parquet or CSV file or folder, local or on `s3://`, read in place.

    What was appended to it is `added`; anything else done to it counts as a replace. `storage_options` go to s3fs.
    The options after it are for CSV, where `schema` fixes the types of some columns. Per-item steps need a `key`.
    """

    in_store = False

    def __init__(
        self,
        location: str | os.PathLike[str],
        *,
        key: KeyColumns = (),
        format: TableFormat | None = None,
        storage_options: Mapping[str, Any] | None = None,
        separator: str | None = None,
        encoding: str | None = None,
        decimal_comma: bool | None = None,
        skip_lines: int = 0,
        schema: Mapping[str, Any] | None = None,
    ) -> None:
        text = os.fspath(location).removeprefix("file://") if isinstance(location, str | os.PathLike) else ""
        if not text or ("://" in text and not text.startswith("s3://")):
            raise DefinitionError(f"A virtual table cannot be at {location!r}. Use a local path or s3://bucket/key.")
        self.name = text.rstrip("/")
        owner = f"Virtual table {self.name!r}"
        if format is not None:
            check_option(format, get_args(TableFormat), f"{owner}: format")
        check_at_least(0, owner, skip_lines=skip_lines)
        if separator is not None and len(separator.encode()) != 1:
            raise DefinitionError(f"{owner}: separator cannot be {separator!r}. Use one character, such as ';'.")
        try:
            codecs.lookup(encoding or "utf-8")
        except LookupError:
            raise DefinitionError(f"{owner}: there is no encoding {encoding!r}. Use one like 'cp1252'.") from None
        self._format, self._storage_options = format, storage_options or {}
        self._csv = CsvOptions(separator, encoding, decimal_comma, skip_lines, schema)
        # Stores hold a digest of these, so the defaults keep the spelling that they were first recorded with.
        decimal = False if decimal_comma is None else ".,"[bool(decimal_comma)]
        settings = (separator, encoding or "utf-8", decimal, skip_lines, sorted((schema or {}).items()))
        self._generation = hashlib.sha256(repr(settings).encode()).hexdigest()[:16]
        self._moment: _Moment | None = None
        self.key = as_columns(key)
        self._whole: tuple[object, str, pl.DataFrame] | None = None

    def whole(self, head: Head) -> tuple[str, pl.DataFrame]:
        """A digest of what it holds, and its rows with their keys. They are read again only when a file changes."""
        table = self._at(head).table
        if self._whole is None or self._whole[0] != (table.place.url, table.tags):
            now, window = self._compare(head, None).now, self.window(head, None, restart=True, limit=None)
            rows = VirtualTableBatch(window, "current").dataframe()
            window.confirm()
            parts = [(path, stamp.sha256 or stamp.tag) for path, stamp in sorted(now.stamps.items())]
            digest = hashlib.sha256(repr((self._generation, self.key, parts)).encode()).hexdigest()[:16]
            self._whole = (table.place.url, table.tags), digest, rows.with_columns(self._keys(rows))
        return self._whole[1:]

    def _keys(self, rows: pl.DataFrame) -> pl.Series:
        if not self.key:
            return pl.repeat(None, rows.height, dtype=pl.String, eager=True).alias(KEY)
        require_distinct(self.name, self.key, keys := key_texts(self.name, rows, self.key))
        return keys

    def snapshot_reason(self, head: Head, position: Position) -> str | None:
        return self._compare(head, position).broken

    def has_changed(self, head: Head, position: Position) -> bool:
        comparison = self._compare(head, position)
        return comparison.now != comparison.before or comparison.broken is not None

    def window(self, head: Head, position: Position | None, *, restart: bool, limit: int | None) -> "_VirtualWindow":
        comparison = self._compare(head, position)
        files = {path: json.dumps(stamp) for path, stamp in comparison.now.stamps.items()}
        after = Position(self._generation, "", 0, 0, files | {_COLUMNS: schema.encode(comparison.now.columns)})
        return _VirtualWindow(self.name, comparison, _NOTHING if restart else comparison.before, after)

    def _at(self, head: Head) -> "_Moment":
        """A head is one moment: the table is listed once for it, so that a verdict and a window always agree."""
        if (moment := self._moment) is None or moment.head is not head:
            moment = self._moment = _Moment(head, self._open(), [])
        return moment

    def _compare(self, head: Head, position: Position | None) -> "_Comparison":
        moment = self._at(head)
        for known, comparison in moment.compared:
            if known == position:
                return comparison
        before, broken = _recorded(position), None
        if position and position.generation != self._generation:
            now, broken = None, f"the options of input {self.name!r} changed"
        elif (now := moment.table.contents(before)) is None:
            broken = f"input {self.name!r} was replaced"
        elif retyped := [name for name, old in before.columns.items() if old not in (pl.Null, now.columns.get(name))]:
            broken = f"column {retyped[0]!r} of input {self.name!r} changed its type"
        comparison = _Comparison(moment.table, before, now or moment.table.contents(_NOTHING) or _NOTHING, broken)
        moment.compared.append((position, comparison))
        return comparison

    def _open(self) -> TableFormatReader:
        url = self.name if self.name.startswith("s3://") else os.path.abspath(os.path.expanduser(self.name))
        place = TablePlace(url, self._storage_options)
        with place.reading(""):
            if self._format == "delta" or (self._format is None and place.fs.isdir(place.of("_delta_log"))):
                return Delta(place)
        files = place.files()
        names = [place.of(path).lower() for path in files]
        found = {
            kind
            for kind, suffixes in (("parquet", Parquet.suffixes), ("csv", Csv.suffixes))
            if any(name.endswith(suffixes) for name in names)
        }
        if self._format is None and len(found) != 1:
            holds = "both Parquet and CSV files" if found else "no Delta log, and no .parquet or .csv file"
            raise SourceError(f"The virtual table at {url} has {holds}. Check the location, or pass format=.")
        return Csv(place, files, self._csv) if (self._format or found.pop()) == "csv" else Parquet(place, files)


@dataclass(frozen=True)
class _Comparison:
    table: TableFormatReader
    before: TableParts
    now: TableParts
    broken: str | None
    """Why `now` is not `before` and more."""


@dataclass(frozen=True)
class _Moment:
    head: Head
    table: TableFormatReader
    compared: list[tuple[Position | None, _Comparison]]


def _recorded(position: Position | None) -> TableParts:
    if position is None or _COLUMNS not in position.files:
        return _NOTHING
    stamps = {path: PartStamp(*json.loads(text)) for path, text in position.files.items() if path != _COLUMNS}
    return TableParts(stamps, schema.decode(position.files[_COLUMNS]))


@dataclass
class _VirtualWindow(Window):
    name: str
    comparison: _Comparison
    previous: TableParts
    position: Position
    has_more: bool = False

    @property
    def added(self) -> int:
        return sum(stop - start for start, stop in self.spans("added").values())

    @property
    def removed(self) -> int:
        return 0

    def spans(self, mode: ReadMode) -> dict[str, tuple[int, int]]:
        """The rows of each part that a mode holds."""
        spans = {}
        for path, stamp in self.comparison.now.stamps.items():
            read = self.previous.stamps[path].rows if path in self.previous.stamps else 0
            start, stop = {"added": (read, stamp.rows), "previous": (0, read), "current": (0, stamp.rows)}[mode]
            if start < stop:
                spans[path] = start, stop
        return spans

    def reader(self, default: ReadMode) -> "VirtualTableBatch":
        return VirtualTableBatch(self, default)

    def confirm(self) -> None:
        self.comparison.table.confirm()


class VirtualTableBatch:
    """A virtual table as one increment sees it."""

    def __init__(self, window: _VirtualWindow, default: ReadMode) -> None:
        self.name, self._window, self._default = window.name, window, default

    def scan(self, mode: ReadMode | None = None) -> pl.LazyFrame:
        """The rows, file by file. In an incremental build the default mode is `added`, otherwise `current`."""
        mode, comparison = self._default if mode is None else mode, self._window.comparison
        check_choice(mode, get_args(ReadMode), f"{self.name}: the read mode")
        if mode == "removed" and comparison.broken:
            raise InvalidInputError(
                f"What {self.name!r} held before cannot be listed, because {comparison.broken} and a virtual table "
                "keeps no history. Start afresh from 'current' when ctx.is_incremental is false."
            )
        now = comparison.now
        parts = [
            comparison.table.scan(path, now.stamps[path], now.columns).slice(start, stop - start)
            for path, (start, stop) in ({} if mode == "removed" else self._window.spans(mode)).items()
        ]
        rows = pl.concat([pl.LazyFrame(schema=now.columns), *parts], how="diagonal_relaxed")
        return rows.select(pl.selectors.by_name(list(now.columns))).cast(pl.Schema(now.columns))

    def dataframe(self, mode: ReadMode | None = None) -> pl.DataFrame:
        return self.scan(mode).collect()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"
