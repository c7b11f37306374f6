"""A Delta, Parquet or CSV table at one moment: its parts, and whether they only grew since an earlier one."""

import csv
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple
from urllib.parse import unquote

import polars as pl

from media_assets.errors import MissingExtraError
from media_assets.store import schema
from media_assets.store.schema import Schema
from media_assets.transforms.virtual_place import Place


class Stamp(NamedTuple):
    """One file as it was read. `tag` changes whenever the file does."""

    tag: str
    rows: int
    size: int = 0
    sha256: str = ""


@dataclass(frozen=True)
class Contents:
    stamps: Mapping[str, Stamp]
    columns: Schema


class Format(ABC):
    """The parts are listed once, so every answer is about the same moment."""

    tags: Mapping[str, str]

    def __init__(self, place: Place) -> None:
        self.place = place

    def contents(self, earlier: Contents) -> Contents | None:
        """What the table holds, reading only parts that `earlier` lacks. None if it did more than grow."""
        if not earlier.stamps.keys() <= self.tags.keys():
            return None
        stamps, columns = dict(earlier.stamps), earlier.columns
        for path, tag in sorted(self.tags.items()):
            if (before := stamps.get(path)) and before.tag == tag:
                continue
            if (examined := self._examine(path, before)) is None:
                return None
            stamps[path], columns = examined[0], self._merge(columns, examined[1], path)
        return Contents(stamps, self._columns(columns))

    @abstractmethod
    def scan(self, path: str, stamp: Stamp, columns: Schema) -> pl.LazyFrame: ...

    def confirm(self) -> None:
        """Raise if something that was scanned lazily may have been rewritten since the listing."""
        return

    @abstractmethod
    def _examine(self, path: str, before: Stamp | None) -> tuple[Stamp, Schema] | None: ...

    def _merge(self, columns: Schema, more: Schema, path: str) -> Schema:
        return schema.merge(columns, more, self.place.of(path), widen=True)

    def _columns(self, found: Schema) -> Schema:
        return found


class _Files(Format):
    suffixes: ClassVar[tuple[str, ...]]

    def __init__(self, place: Place, files: Mapping[str, str]) -> None:
        super().__init__(place)
        self.tags = {path: tag for path, tag in files.items() if not path or path.lower().endswith(self.suffixes)}


class Parquet(_Files):
    suffixes = (".parquet", ".pq")

    def scan(self, path: str, stamp: Stamp, columns: Schema) -> pl.LazyFrame:
        return self._scan(path)

    def confirm(self) -> None:
        now = self.place.files()
        for path in (path for path, tag in self.tags.items() if now.get(path) != tag):
            raise self.place.rewritten(path)

    def _examine(self, path: str, before: Stamp | None) -> tuple[Stamp, Schema] | None:
        if before:
            return None
        with self.place.reading(path):
            rows = self._scan(path)
            return Stamp(self.tags[path], rows.select(pl.len()).collect().item()), rows.collect_schema()

    def _scan(self, path: str) -> pl.LazyFrame:
        partitioned = "=" in path.rpartition("/")[0]
        return pl.scan_parquet(
            self.place.of(path), glob=False, hive_partitioning=partitioned, **self.place.scan_options
        )


@dataclass(frozen=True)
class CsvOptions:
    separator: str | None = None
    encoding: str = "utf-8"
    decimal_comma: bool = False
    skip_lines: int = 0
    schema: Mapping[str, Any] | None = None


class Csv(_Files):
    suffixes = (".csv", ".tsv")
    _REMEDY = "Mend the file, or say how to read it with separator=, encoding=, skip_lines= or schema="

    def __init__(self, place: Place, files: Mapping[str, str], options: CsvOptions) -> None:
        super().__init__(place, files)
        self._options = options

    def scan(self, path: str, stamp: Stamp, columns: Schema) -> pl.LazyFrame:
        data = self._read(path)[: stamp.size]
        if hashlib.sha256(data).hexdigest() != stamp.sha256:
            raise self.place.rewritten(path)
        return self._parse(path, data, {name: dtype for name, dtype in columns.items() if dtype != pl.Null}).lazy()

    def _examine(self, path: str, before: Stamp | None) -> tuple[Stamp, Schema] | None:
        data = self._read(path)
        if before and hashlib.sha256(data[: before.size]).hexdigest() != before.sha256:
            return None
        if before and before.size == len(data):
            return before, {}
        if before and before.size and not self._starts_a_line(path, data, before.size):
            return None
        rows = self._parse(path, data, {})
        return Stamp(self.tags[path], rows.height, len(data), hashlib.sha256(data).hexdigest()), rows.schema

    def _starts_a_line(self, path: str, data: bytes, offset: int) -> bool:
        """Otherwise the last row was read before it was complete."""
        end = len(self._text(path, data[:offset]))
        return bool({"\r", "\n"} & set(self._text(path, data)[max(end - 1, 0) : end + 1]))

    def _merge(self, columns: Schema, more: Schema, path: str) -> Schema:
        common = {
            name: schema.common_type(columns.get(name, dtype), dtype, widen=True) or pl.String()
            for name, dtype in more.items()
        }
        return {**columns, **common}

    def _read(self, path: str) -> bytes:
        with self.place.reading(path):
            return bytes(self.place.fs.cat_file(self.place.of(path)))

    def _text(self, path: str, data: bytes) -> str:
        with self.place.reading(path, self._REMEDY):
            return data.decode(self._options.encoding).removeprefix("\ufeff")

    def _parse(self, path: str, data: bytes, types: Schema) -> pl.DataFrame:
        options = self._options
        text = "".join(self._text(path, data).split("\n", options.skip_lines)[options.skip_lines :]).lstrip("\r\n")
        if not text:
            return pl.DataFrame()
        with self.place.reading(path, self._REMEDY):
            cells = _cells(text, options.separator)
            padded = {name: pl.String() for name in cells.columns if cells[name].str.contains(r"^0\d").any()}
            declared = {**padded, **types, **(options.schema or {})}
            rows = pl.read_csv(
                cells.write_csv(separator="\t").encode(),
                separator="\t",
                decimal_comma=options.decimal_comma,
                schema_overrides={name: dtype for name, dtype in declared.items() if name in cells.columns},
                infer_schema_length=None,
            )
        # A column without values has no type yet, so that its first value is no change of type.
        blank = [column.name for column in rows if column.null_count() == rows.height and column.name not in declared]
        return rows.with_columns(pl.Series(name, [None] * rows.height) for name in blank)


class Delta(Format):
    """Its files never change, so their names are their tags."""

    _NEED_THE_LOG = frozenset({"deletionVectors", "columnMapping"})

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        try:
            from deltalake import DeltaTable
        except ImportError:
            raise MissingExtraError.needed_for(f"Reading the Delta table at {place.url}", "delta") from None
        with place.reading(""):
            self._table = table = DeltaTable(place.url, storage_options=place.delta_options())
            self._schema = pl.Schema(table.schema())
            self._actions = {
                unquote(action["path"]): action
                for action in pl.DataFrame(table.get_add_actions(flatten=True)).iter_rows(named=True)
            }
        protocol = table.protocol()
        # Where the files do not tell the rows by themselves, the table is one part, which every version rewrites.
        whole = protocol.min_reader_version == 2 or self._NEED_THE_LOG & set(protocol.reader_features or ())
        identity = str(table.metadata().id)
        self.tags = {"": f"{identity} {table.version()}"} if whole else dict.fromkeys(self._actions, identity[:8])

    def scan(self, path: str, stamp: Stamp, columns: Schema) -> pl.LazyFrame:
        if not path:
            return pl.scan_delta(self._table, **self.place.scan_options)
        rows = pl.scan_parquet(self.place.of(path), glob=False, hive_partitioning=False, **self.place.scan_options)
        partitions = self._table.metadata().partition_columns
        return rows.with_columns(
            pl.lit(self._actions[path][f"partition.{name}"], self._schema[name]).alias(name) for name in partitions
        )

    def _examine(self, path: str, before: Stamp | None) -> tuple[Stamp, Schema] | None:
        if before:
            return None
        rows = self._actions[path].get("num_records") if path else None
        if rows is None:  # statistics are optional
            with self.place.reading(path):
                rows = self.scan(path, Stamp("", 0), {}).select(pl.len()).collect().item()
        return Stamp(self.tags[path], rows), {}

    def _columns(self, found: Schema) -> Schema:
        return self._schema


def _cells(text: str, separator: str | None) -> pl.DataFrame:
    """The text of each cell, without the blank rows and nameless blank columns that spreadsheets leave."""
    header = text.partition("\n")[0].partition("\r")[0]
    separator = separator or max(",;\t|", key=lambda mark: len(next(csv.reader([header], delimiter=mark))))
    line_end = "\n" if "\n" in text else "\r"
    grid = pl.read_csv(text.encode(), separator=separator, eol_char=line_end, has_header=False, infer_schema=False)
    body = grid.slice(1).filter(pl.any_horizontal(pl.all().str.strip_chars() != ""))
    columns: dict[str, pl.Series] = {}
    for number, (title, column) in enumerate(zip(grid.row(0), body, strict=True), 1):
        name = (title or "").strip()
        if not name and column.null_count() == body.height:
            continue
        if name in columns or (not name and number > 1):  # pandas leaves its index, the first column, nameless
            raise ValueError(f"column {number} has no name of its own in the header {header!r:.200}")
        columns[name] = column
    return pl.DataFrame(columns)
