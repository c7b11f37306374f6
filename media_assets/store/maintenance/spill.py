"""More rows than fit in memory, in a temporary file."""

import io
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import IO

import polars as pl

from media_assets.errors import StoreError
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY

PART_ROWS = 400_000
_PART = "__part"


def parts_for(rows: int) -> int:
    """An item has a row in each of several ledgers and indexes, and no one spill holds them all."""
    return 1 + rows // (4 * PART_ROWS)


class Spill:
    """It is read a part at a time. Spills with as many `parts` can be joined part by part, on what they go `by`."""

    def __init__(self, parts: int, columns: Schema, by: str | pl.Expr = KEY, bounds: pl.Series | None = None) -> None:
        self.parts, self.height, self._empty = parts, 0, pl.DataFrame(schema=columns)
        values = pl.col(by) if isinstance(by, str) else by
        self._part = values.hash() % parts if bounds is None else pl.lit(bounds).search_sorted(values)
        self._held: list[pl.DataFrame] = []
        self._spans: list[list[tuple[int, int]]] = [[] for _ in range(parts)]

    def add(self, rows: pl.DataFrame) -> None:
        self.height += rows.height
        if self.parts == 1:
            self._held.append(rows)
            return
        for (part,), some in rows.with_columns(self._part.alias(_PART)).partition_by(_PART, as_dict=True).items():
            some.drop(_PART).write_parquet(data := io.BytesIO(), compression="lz4", statistics=False)
            try:
                self._spans[part].append((self._file.seek(0, io.SEEK_END), self._file.write(data.getbuffer())))
                self._file.flush()
            except OSError as error:
                raise StoreError(
                    f"Could not write working files to {tempfile.gettempdir()}: {error.strerror}. Set $TMPDIR to a "
                    "folder with as much room as the store's `segments` folder takes, twice over."
                ) from error

    def add_all(self, frames: Iterable[pl.DataFrame]) -> "Spill":
        """Small frames are written together."""
        waiting, height = [], 0
        for rows in frames:
            waiting.append(rows)
            if (height := height + rows.height) >= PART_ROWS // 2:
                self.add(self._joined(waiting))
                waiting, height = [], 0
        self.add(self._joined(waiting))
        return self

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (self._joined([*self._held, *map(self._read, spans)]) for spans in self._spans)

    def sorted(self) -> Iterator[pl.DataFrame]:
        """By key, which it must go by: any one part is then a fair sample of the keys."""
        if self.parts == 1 or self.height <= PART_ROWS:
            return iter([self._joined(list(self)).sort(KEY)])
        parts, sample = 1 + self.height // PART_ROWS, next(rows for rows in self if rows.height)[KEY].sort()
        bounds = sample.gather([number * sample.len() // parts for number in range(1, parts)])
        return (rows.sort(KEY) for rows in Spill(parts, self._empty.schema, KEY, bounds).add_all(self))

    def _joined(self, frames: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat([*frames, self._empty], how="diagonal_relaxed")

    def _read(self, span: tuple[int, int]) -> pl.DataFrame:
        self._file.seek(span[0])
        return pl.read_parquet(self._file.read(span[1]))

    @cached_property
    def _file(self) -> IO[bytes]:
        """It has no name, so that not even a kill leaves what a purge erases."""
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
