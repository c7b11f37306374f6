"""A Delta, Parquet or CSV table at one moment: its parts, and whether they only grew since an earlier one."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, NamedTuple
from urllib.parse import unquote

import polars as pl

from media_assets.errors import MissingExtraError, SourceError
from media_assets.sheets.records import SheetFault, read_text
from media_assets.store.rows import schema
from media_assets.store.rows.schema import Schema
from media_assets.transforms.virtual.csv import CsvFile, CsvOptions, read_csv
from media_assets.transforms.virtual.place import TablePlace


class PartStamp(NamedTuple):
    """One file as it was read. `tag` changes whenever the file does."""

    tag: str
    rows: int
    size: int = 0
    sha256: str = ""


@dataclass(frozen=True)
class TableParts:
    stamps: Mapping[str, PartStamp]
    columns: Schema


class TableFormatReader(ABC):
    """The parts are listed once, so every answer is about the same moment."""

    tags: Mapping[str, str]

    def __init__(self, place: TablePlace) -> None:
        self.place = place

    def contents(self, earlier: TableParts) -> TableParts | None:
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
        return TableParts(stamps, self._columns(columns))

    @abstractmethod
    def scan(self, path: str, stamp: PartStamp, columns: Schema) -> pl.LazyFrame: ...

    def confirm(self) -> None:
        """Raise if something that was scanned lazily may have been rewritten since the listing."""
        return

    @abstractmethod
    def _examine(self, path: str, before: PartStamp | None) -> tuple[PartStamp, Schema] | None: ...

    def _merge(self, columns: Schema, more: Schema, path: str) -> Schema:
        return schema.merge(columns, more, self.place.of(path), widen=True)

    def _columns(self, found: Schema) -> Schema:
        return found


class _FileTable(TableFormatReader):
    suffixes: ClassVar[tuple[str, ...]]

    def __init__(self, place: TablePlace, files: Mapping[str, str]) -> None:
        super().__init__(place)
        self.tags = {path: tag for path, tag in files.items() if not path or path.lower().endswith(self.suffixes)}

    def contents(self, earlier: TableParts) -> TableParts | None:
        if earlier.stamps and not self.tags:
            raise SourceError(
                f"The virtual table at {self.place.url} has no files left. Check the mount. To empty the table, leave "
                "a file that has its columns and no rows."
            )
        return super().contents(earlier)


class Parquet(_FileTable):
    suffixes = (".parquet", ".pq")

    def scan(self, path: str, stamp: PartStamp, columns: Schema) -> pl.LazyFrame:
        return self._scan(path)

    def confirm(self) -> None:
        now = self.place.files()
        for path in (path for path, tag in self.tags.items() if now.get(path) != tag):
            raise self.place.rewritten(path)

    def _examine(self, path: str, before: PartStamp | None) -> tuple[PartStamp, Schema] | None:
        if before:
            return None
        with self.place.reading(path):
            rows = self._scan(path)
            return PartStamp(self.tags[path], rows.select(pl.len()).collect().item()), rows.collect_schema()

    def _scan(self, path: str) -> pl.LazyFrame:
        partitioned = "=" in path.rpartition("/")[0]
        return pl.scan_parquet(
            self.place.of(path), glob=False, hive_partitioning=partitioned, **self.place.scan_options
        )


class Csv(_FileTable):
    suffixes = (".csv", ".tsv")

    def __init__(self, place: TablePlace, files: Mapping[str, str], options: CsvOptions) -> None:
        super().__init__(place, files)
        self._options = options

    def contents(self, earlier: TableParts) -> TableParts | None:
        """A new file may be blank beside others, as writers leave them. Otherwise a save has failed or is under way."""
        now = super().contents(earlier)
        if now is None:
            rewritten = [
                path for path, was in earlier.stamps.items() if was.rows and self.tags.get(path, was.tag) != was.tag
            ]
            blank = [path for path in rewritten if not self._parse(path, self._read(path), {}).rows.width]
        else:
            blank = [] if now.columns else list(self.tags)
        for path in blank:
            raise self._unusable(path, "it is empty. Save it again; a table without rows still has its header.")
        return now

    def scan(self, path: str, stamp: PartStamp, columns: Schema) -> pl.LazyFrame:
        data = self._read(path)[: stamp.size]
        if hashlib.sha256(data).hexdigest() != stamp.sha256:
            raise self.place.rewritten(path)
        return self._parse(path, data, {name: dtype for name, dtype in columns.items() if dtype != pl.Null}).rows.lazy()

    def _examine(self, path: str, before: PartStamp | None) -> tuple[PartStamp, Schema] | None:
        data = self._read(path)
        if before and hashlib.sha256(data[: before.size]).hexdigest() != before.sha256:
            return None
        if before and before.size == len(data):
            return before, {}
        if before and before.size and not self._starts_a_line(path, data, before.size):
            return None
        rows, delimiter = self._parse(path, data, {})
        if before and delimiter != "," and b"," in data[before.size :]:  # a first decimal comma makes 1.200 a thousand
            was = self._parse(path, data[: before.size], {}).rows.select(pl.selectors.float())
            if any(
                rows[each.name].dtype == each.dtype and not each.equals(rows[each.name][: each.len()]) for each in was
            ):
                return None
        return PartStamp(self.tags[path], rows.height, len(data), hashlib.sha256(data).hexdigest()), rows.schema

    def _starts_a_line(self, path: str, data: bytes, offset: int) -> bool:
        """Otherwise the last row was read before it was complete."""
        with self._reading(path):
            end, text = len(read_text(data[:offset], self._options.encoding)), read_text(data, self._options.encoding)
        return bool({"\r", "\n"} & set(text[max(end - 1, 0) : end + 1]))

    def _merge(self, columns: Schema, more: Schema, path: str) -> Schema:
        common = {
            name: schema.common_type(columns.get(name, dtype), dtype, widen=True) or pl.String()
            for name, dtype in more.items()
        }
        return {**columns, **common}

    def _read(self, path: str) -> bytes:
        with self.place.reading(path):
            return bytes(self.place.fs.cat_file(self.place.of(path)))

    def _parse(self, path: str, data: bytes, types: Schema) -> CsvFile:
        with self._reading(path):
            return read_csv(data, self._options, types)

    @contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        with self.place.reading(path, "Mend the file, or give the column another type in schema="):
            try:
                yield
            except SheetFault as fault:
                raise self._unusable(path, str(fault)) from None

    def _unusable(self, path: str, fault: str) -> SourceError:
        return SourceError(f"The virtual table at {self.place.of(path)} cannot be read: {fault}")


class Delta(TableFormatReader):
    """Its files never change, so their names are their tags."""

    _NEED_THE_LOG = frozenset({"deletionVectors", "columnMapping"})

    def __init__(self, place: TablePlace) -> None:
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

    def scan(self, path: str, stamp: PartStamp, columns: Schema) -> pl.LazyFrame:
        if not path:
            return pl.scan_delta(self._table, **self.place.scan_options)
        rows = pl.scan_parquet(self.place.of(path), glob=False, hive_partitioning=False, **self.place.scan_options)
        partitions = self._table.metadata().partition_columns
        return rows.with_columns(
            pl.lit(self._actions[path][f"partition.{name}"], self._schema[name]).alias(name) for name in partitions
        )

    def _examine(self, path: str, before: PartStamp | None) -> tuple[PartStamp, Schema] | None:
        if before:
            return None
        rows = self._actions[path].get("num_records") if path else None
        if rows is None:  # statistics are optional
            with self.place.reading(path):
                rows = self.scan(path, PartStamp("", 0), {}).select(pl.len()).collect().item()
        return PartStamp(self.tags[path], rows), {}

    def _columns(self, found: Schema) -> Schema:
        return self._schema
