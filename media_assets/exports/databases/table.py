"""What exports to a database's table share: its indexes, and knowing that the table is the export's own."""

from abc import abstractmethod
from collections.abc import Sequence

import polars as pl

from media_assets.errors import BuildError, InvalidInputError
from media_assets.exports.export import Export, ExportChanges
from media_assets.nodes.node import Node, NodeOptions
from media_assets.store.names import require_columns
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.table_keys import as_columns

BATCH_ROWS = 4096


class TableExport(Export):
    def __init__(
        self,
        name: str,
        source: Node | str,
        destination: str,
        vector_index: str | Sequence[str],
        text_index: str | Sequence[str],
        language: str,
        asset: NodeOptions,
    ) -> None:
        super().__init__(name, source, destination, **asset)
        self._vectors, self._texts, self._language = as_columns(vector_index), as_columns(text_index), language
        self.version = f"indexes on {[*self._vectors]} and, in {language}, on {[*self._texts]}"

    @abstractmethod
    def _note(self, destination: str) -> str | None:
        """What `_write` noted on the table. It is empty on someone else's, and None if there is no table."""

    @abstractmethod
    def _write(self, changes: ExportChanges, rows: pl.LazyFrame, note: str) -> None: ...

    def _unfit(self, values: pl.Expr, name: str, dtype: pl.DataType) -> tuple[pl.Expr, str] | None:
        """Which of a column's values the database would refuse or change, and what they are."""
        if not is_vector(dtype):
            return None
        return lacks_numbers(values.arr.to_list()), "a vector with a null, a NaN or an infinity"

    def mark(self, destination: str) -> str:
        note = self._note(destination)
        if note is not None and not note.startswith(self._signature):
            raise BuildError(
                f"{self.name}: the table {destination} was not made by this export, so nothing was changed. Name "
                "another with table=, or drop it."
            )
        return (note or "").removeprefix(self._signature)

    def apply(self, changes: ExportChanges) -> None:
        # `changes.rows` are sorted, which would take the whole of a snapshot into memory.
        rows = changes.source.scan() if changes.is_snapshot else changes.rows
        self._check_indexes(rows.collect_schema(), is_empty=not len(changes.source))
        self._check_values(rows, changes.source.key)
        self._write(changes, rows, self._signature + changes.mark)

    @property
    def _signature(self) -> str:
        return f"Kept in step by the media_assets export {self.name}, as of "

    def _check_indexes(self, columns: Schema, *, is_empty: bool) -> None:
        if is_empty:  # a per-item table's columns come with its first result
            return
        require_columns(self.name, [*self._vectors, *self._texts], columns)
        for name in (name for name in self._vectors if not is_vector(columns[name])):
            raise InvalidInputError(
                f"{self.name}: {name!r} is {columns[name]}, so it cannot have a vector index. Make it an Array of "
                "floats, which gives every vector the same length."
            )
        for name in (name for name in self._texts if columns[name] != pl.String):
            raise InvalidInputError(f"{self.name}: {name!r} is {columns[name]}. Name a column of text in text_index=.")

    def _check_values(self, rows: pl.LazyFrame, key: Sequence[str]) -> None:
        for at, (name, dtype) in enumerate(rows.collect_schema().items()):
            if unfit := self._unfit(pl.nth(at), name, dtype):
                found = rows.filter(unfit[0]).select(pl.selectors.by_name(key or name)).head(1)
                for row in found.collect(engine="streaming").to_dicts():
                    raise InvalidInputError(
                        f"{self.name}: in the row with {row!r:.300}, {name!r} holds {unfit[1]}, which the database "
                        "cannot take, so nothing was changed. Correct the value, or make it null."
                    )

    def _indexed(self, columns: Schema) -> tuple[list[str], list[str]]:
        """The columns that get a vector index, and those that get a full-text one."""
        vectors = [name for name in self._vectors if is_vector(columns.get(name))]
        return vectors, [name for name in self._texts if columns.get(name) == pl.String]


def lacks_numbers(lists: pl.Expr) -> pl.Expr:
    return ~lists.list.sum().is_finite() | (lists.list.drop_nulls().list.len() < lists.list.len())


def is_vector(dtype: object) -> bool:
    return isinstance(dtype, pl.Array) and dtype.inner.is_float()
