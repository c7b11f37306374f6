"""What became of each row of a manifest."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

import polars as pl

from media_assets.sheets.writing import defused

Result = Literal["added", "updated", "replaced", "unchanged", "skipped", "pruned", "failed"]
Entry = tuple[int | None, str | None, Result, str | None]
"""A line, its item's path, the result, and the error if it failed."""
_COLUMNS = {"line": pl.Int64, "path": pl.String, "result": pl.String, "error": pl.String}


def tally(entries: Iterable[Entry]) -> dict[str, int]:
    counted = Counter(entry[2] for entry in entries)
    return {result: counted[result] for result in get_args(Result)}


@dataclass(frozen=True)
class LoadReport:
    """`rows` has `line`, `path`, `result` and `error`. A pruned item has no line."""

    counts: dict[str, int]
    rows: pl.DataFrame
    notes: list[str]

    @classmethod
    def of(cls, entries: list[Entry], notes: list[str]) -> "LoadReport":
        rows = pl.DataFrame(list(zip(*entries, strict=True)), schema=_COLUMNS, orient="col")
        return cls(tally(entries), rows.sort("line", "path", nulls_last=True), notes)

    def write_csv(self, file: str | os.PathLike[str]) -> None:
        defused(self.rows).write_csv(os.fspath(file), include_bom=True)

    def __repr__(self) -> str:
        return ", ".join(f"{count:,} {result}" for result, count in self.counts.items())
