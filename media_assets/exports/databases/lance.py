"""`lancedb_export`."""

import fcntl
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Unpack

import polars as pl

from media_assets.errors import BuildError, DefinitionError, InvalidInputError, MissingExtraError
from media_assets.exports.databases.table import BATCH_ROWS, TableExport, lacks_numbers
from media_assets.exports.export import ExportChanges
from media_assets.nodes.node import Node, NodeOptions, defined_name
from media_assets.sources.places import folder_place

_NOTE = "media_assets"
_DELETED_AT_ONCE = 20_000
# LanceDB searches rows that no index has yet, too. Taking them in may rewrite the table, so they wait for company.
_MOST_UNINDEXED, _MOST_SMALL_FILES = 0.1, 64


class LanceExport(TableExport):
    is_folder = True
    storage_options: Mapping[str, str] | None = None

    @contextmanager
    def locked(self, destination: str) -> Iterator[None]:
        if destination.startswith("s3://"):  # if two builds do meet, the mark shows it, and a snapshot follows
            yield
            return
        with self._database(destination):
            folder = os.open(os.path.dirname(destination), os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)

    def _note(self, destination: str) -> str | None:
        if not (destination.startswith("s3://") or os.path.exists(destination)):
            return None
        with self._database(destination) as (database, name):
            try:
                fields = database.open_table(name).schema
            except ValueError as error:
                if "was not found" not in str(error):
                    raise
                return None
        return str((fields[0].metadata or {}).get(_NOTE.encode(), b"").decode())

    def _unfit(self, values: pl.Expr, name: str, dtype: pl.DataType) -> tuple[pl.Expr, str] | None:
        if name == "vector" and isinstance(dtype, pl.List) and dtype.inner.is_float():  # LanceDB goes by the name
            is_odd = values.list.len() != values.list.len().drop_nulls().first()
            return is_odd | lacks_numbers(values), "a vector of another length than the first, or with a null or a NaN"
        return super()._unfit(values, name, dtype)

    def _write(self, changes: ExportChanges, rows: pl.LazyFrame, note: str) -> None:
        columns = rows.collect_schema()
        for column in filter(re.compile("[.`]").search, columns):
            raise InvalidInputError(f"{self.name}: LanceDB allows no . or ` in the name of {column!r}. Rename it.")
        with self._database(changes.destination) as (database, name):
            if not changes.is_snapshot:
                self._update(database.open_table(name), changes, note)
                return
            batches, mode = _batches(rows, note), "overwrite" if self.mark(changes.destination) else "create"
            # With a schema it converts no column. The only bad vectors that are left are null already.
            table = database.create_table(name, batches, batches.schema, mode=mode, on_bad_vectors="null")
            self._index(table, *self._indexed(columns))
            if changes.erases:
                with warnings.catch_warnings(action="ignore"):  # that readers of old versions will fail
                    table.optimize(cleanup_older_than=timedelta(0))

    def _update(self, table: Any, changes: ExportChanges, note: str) -> None:
        # By their ids, since LanceDB's filters miss some values, such as times with a zone.
        key = changes.keys.columns
        held = table.search().select({f"k{at}": _quoted(name) for at, name in enumerate(key)}).with_row_id(True)
        keys = changes.keys.rename({name: f"k{at}" for at, name in enumerate(key)})
        parts = (pl.DataFrame(batch).cast(keys.schema) for batch in held.limit(None).to_batches())
        old = [each for part in parts for each in part.join(keys, keys.columns, "semi")["_rowid"]]
        table.update_field_metadata({"path": _quoted(table.schema[0].name), "metadata": {_NOTE: note}})
        table.add(_batches(changes.rows, note))  # first, so that a search never misses a row that is being changed
        for some in (old[at : at + _DELETED_AT_ONCE] for at in range(0, len(old), _DELETED_AT_ONCE)):
            if table.delete(f"_rowid IN ({', '.join(map(str, some))})").num_deleted_rows != len(some):
                raise RuntimeError("another program changed the table meanwhile")
        waiting = max((each.num_unindexed_rows or 0 for each in table.list_indices()), default=0)
        small_files = table.stats()["fragment_stats"]["num_small_fragments"]
        if waiting > _MOST_UNINDEXED * len(table) or small_files > _MOST_SMALL_FILES:
            table.optimize()

    def _index(self, table: Any, vectors: list[str], texts: list[str]) -> None:
        from lancedb.index import FTS, HnswSq

        for column in vectors:
            table.create_index(_quoted(column), config=HnswSq(distance_type="cosine"))
        for column in texts:
            table.create_index(_quoted(column), config=FTS(language=self._language.capitalize()))

    @contextmanager
    def _database(self, destination: str) -> Iterator[tuple[Any, str]]:
        try:
            import lancedb
        except ImportError as error:
            raise MissingExtraError.needed_for(f"The export {self.name!r}", "lancedb") from error
        folder, _, name = destination.removesuffix(".lance").rpartition("/")
        try:
            yield lancedb.connect(folder, storage_options=self.storage_options), name
        except (OSError, RuntimeError, ValueError) as error:
            raise BuildError(
                f"{self.name}: LanceDB failed at {destination}: {error}. Correct that, and build again."
            ) from error


def _batches(rows: pl.LazyFrame, note: str) -> Any:
    import pyarrow

    plain = pl.CompatLevel.oldest()
    rows = rows.with_columns((pl.selectors.categorical() | pl.selectors.enum()).cast(pl.String))
    fields = rows.clear().collect().to_arrow(compat_level=plain).schema
    fields = fields.set(0, fields[0].with_metadata({_NOTE: note}))
    frames = (each.to_arrow(compat_level=plain) for each in rows.collect_batches(chunk_size=BATCH_ROWS))
    return pyarrow.RecordBatchReader.from_batches(fields, (part for each in frames for part in each.to_batches()))


def _quoted(column: str) -> str:
    return f"`{column}`"


def lancedb_export(
    name: str,
    source: Node | str,
    folder: str | os.PathLike[str],
    *,
    table: str | None = None,
    vector_index: str | Sequence[str] = (),
    text_index: str | Sequence[str] = (),
    language: str = "english",
    storage_options: Mapping[str, str] | None = None,
    **asset: Unpack[NodeOptions],
) -> LanceExport:
    """Keep a LanceDB table, in a folder or under an `s3://` prefix, equal to a keyed table.

    It is named after the export, unless you give `table`. `storage_options` go to LanceDB.
    """
    table = table or defined_name(name).replace("/", ".")
    if not re.fullmatch(r"([\w.-]|\{branch\})+", table, re.ASCII):
        raise DefinitionError(f"{name}: LanceDB allows no table {table!r}. Pass a table= of letters, digits, - and _.")
    place = f"{folder_place(name, folder)}/{table}.lance"
    export = LanceExport(name, source, place, vector_index, text_index, language, asset)
    export.storage_options = storage_options
    return export
