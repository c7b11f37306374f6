"""More rows than fit in memory, in a temporary file."""

import io
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise
from typing import IO

import polars as pl

from media_assets.errors import StoreError
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY

PART_ROWS = 400_000
_PART, _THREADS = "__part", 2


def parts_for(rows: int) -> int:
    """An item has a row in each of several ledgers and indexes, and no one spill holds them all."""
    return 1 + rows // (2 * PART_ROWS)


class Spill:
    """It is read a part at a time. Spills with as many `parts` can be joined part by part, on what they go `by`."""

    def __init__(self, parts: int, columns: Schema, by: str | pl.Expr = KEY, bounds: pl.Series | None = None) -> None:
        self.parts, self.height, self._empty = parts, 0, pl.DataFrame(schema=columns)
        values = pl.col(by) if isinstance(by, str) else by
        self._part = values.hash() % parts if bounds is None else pl.lit(bounds).search_sorted(values)
        self._is_ordered = parts == 1 or bounds is not None
        self._held: list[pl.DataFrame] = []
        self._spans: list[list[tuple[int, int]]] = [[] for _ in range(parts)]

    def add(self, rows: pl.DataFrame) -> None:
        self.height += rows.height
        if self.parts == 1:
            self._held.append(rows)
            return
        shares = rows.with_columns(self._part.alias(_PART)).partition_by(_PART, as_dict=True, include_key=False)
        try:
            with ThreadPoolExecutor(_THREADS) as threads:
                for (part,), data in zip(shares, threads.map(_encoded, shares.values()), strict=True):
                    self._spans[part].append((self._file.tell(), self._file.write(data)))
                    self._file.flush()
        except OSError as error:
            raise StoreError(
                f"Could not write working files to {tempfile.gettempdir()}: {error.strerror}. Set $TMPDIR to a "
                "folder with as much room as the store's `segments` folder takes, twice over."
            ) from error

    def add_all(self, frames: Iterable[pl.DataFrame]) -> "Spill":
        for rows in self._gathered(frames):
            self.add(rows)
        return self

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """The disk reads each part while the one before it is in use."""
        with ThreadPoolExecutor(_THREADS) as threads:
            begun = (threads.map(self._read, spans) for spans in [*self._spans, []])
            for frames, _ in pairwise(begun):
                yield self._joined([*self._held, *frames]).rechunk()

    def ranges(self) -> "Spill":
        """An empty one that goes by ranges of keys, for rows like these. Any part here must be a fair sample."""
        if self.parts == 1 or self.height <= PART_ROWS:
            return Spill(1, self._empty.schema)
        parts, sample = 1 + self.height // PART_ROWS, next(rows for rows in self if rows.height)[KEY].sort()
        bounds = sample.gather([number * sample.len() // parts for number in range(1, parts)])
        return Spill(parts, self._empty.schema, KEY, bounds)

    def sorted(self) -> Iterator[pl.DataFrame]:
        """By key. Unless it goes by ranges of keys already, that takes writing it again."""
        ranges = self if self._is_ordered else self.ranges().add_all(self)
        # Polars sorts long keys faster when given a second column.
        return (rows.sort(KEY, pl.int_range(pl.len())) for rows in self._gathered(ranges))

    def _gathered(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Small frames are put together."""
        waiting, height = [], 0
        for rows in frames:
            waiting.append(rows)
            if (height := height + rows.height) >= PART_ROWS // 2:
                yield self._joined(waiting)
                waiting, height = [], 0
        yield self._joined(waiting)

    def _joined(self, frames: list[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat([*frames, self._empty], how="diagonal_relaxed")

    def _read(self, span: tuple[int, int]) -> pl.DataFrame:
        start, size = span
        return pl.read_ipc_stream(os.pread(self._file.fileno(), size, start))

    @cached_property
    def _file(self) -> IO[bytes]:
        """It has no name, so that not even a kill leaves what a purge erases."""
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


def _encoded(rows: pl.DataFrame) -> memoryview:
    """The more parts, the fewer rows each gets at a time, and Parquet costs too much to begin a file for those."""
    rows.write_ipc_stream(data := io.BytesIO(), compression="lz4")
    return data.getbuffer()
