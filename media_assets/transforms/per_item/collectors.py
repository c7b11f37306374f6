"""How per-item results become the contents of a media set or of a table."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import starmap
from typing import Any, ClassVar

import polars as pl

from media_assets.errors import InvalidInputError
from media_assets.store.documents import Kind
from media_assets.store.media import items
from media_assets.store.media.mime import extension
from media_assets.store.names import MAX_PATH_BYTES
from media_assets.store.rows import schema
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY, collect
from media_assets.store.transaction import Transaction
from media_assets.transforms.per_item import columns, kept, layouts
from media_assets.transforms.per_item.inputs.subjects import INPUT, KEPT, VALUES, Subjects
from media_assets.transforms.per_item.worker.calling import ItemJob, MediaJob, RowsJob

SOURCE = "derived_from_path"
_TEXT = r"^text/|json$|xml$|yaml$|toml$|subrip$|rfc822$"

ShapedRows = tuple[str, Sequence[Any]]
"""A shape and rows."""
Framed = pl.DataFrame | InvalidInputError


class Collector(ABC):
    kind: ClassVar[Kind]
    job: ClassVar[type[ItemJob]]

    @abstractmethod
    def frame(self, rows: Sequence[Any], shapes: Iterable[str], transaction: Transaction) -> pl.DataFrame:
        """Rows from workers as a frame that can be kept."""

    def framed(self, results: Sequence[ShapedRows], transaction: Transaction) -> Iterator[tuple[list[int], Framed]]:
        """The numbers of some results with their rows, until each is in a frame or has an error of its own."""
        return self.framed_as_one(results, list(range(len(results))), transaction)

    def framed_as_one(
        self, results: Sequence[ShapedRows], group: list[int], transaction: Transaction
    ) -> Iterator[tuple[list[int], Framed]]:
        if group:
            chosen = results if len(group) == len(results) else [results[each] for each in group]
            is_uniform = len(shapes := {shape for shape, _ in chosen}) == 1
            rows = [row if is_uniform else self._row(shape, row) for shape, rows in chosen for row in rows]
            yield group, self.frame(rows, shapes, transaction)

    def _row(self, shape: str, row: Any) -> Any:
        return row

    @abstractmethod
    def columns(self, shapes: Iterable[str]) -> Schema:
        """The columns that results of these shapes make."""

    def shaped(self, output: Listing, shapes: Iterable[str], subjects: Subjects) -> Listing:
        return output.with_columns(self.columns(shapes))


class MediaCollector(Collector):
    kind, job = "media_set", MediaJob
    RESULT: ClassVar[Schema] = {**dict.fromkeys(("name", "path", "mime", "metadata"), pl.String()), **items.BLOB}

    def frame(self, rows: Sequence[Any], shapes: Iterable[str], transaction: Transaction) -> pl.DataFrame:
        return transaction.adopt(pl.DataFrame(rows, schema=self.RESULT, orient="row"))

    def columns(self, shapes: Iterable[str]) -> Schema:
        return items.COLUMNS

    def place(self, results: Sequence[pl.DataFrame], calls: pl.DataFrame, keep: Sequence[str]) -> pl.DataFrame:
        """Results as items, keyed by the path that each claims. Rows that share a key are numbered."""
        rows = pl.concat([pl.DataFrame(schema={KEY: pl.String, **self.RESULT}), *results], how="diagonal")
        if keep:
            labels = calls.select(KEY, kept.as_metadata(calls, keep)).unique(KEY)
            rows = rows.join(labels, on=KEY, how="left", maintain_order="left")
            both = pl.Series("metadata", list(starmap(cache(kept.merged), rows[KEPT, "metadata"].rows())), pl.String)
            rows = rows.with_columns(both).drop(KEPT)
        base = pl.col(INPUT)
        if VALUES in calls.columns:
            number = pl.int_range(1, pl.len() + 1).over(INPUT).cast(pl.String).str.zfill(4)
            base = pl.when(base.is_duplicated()).then(base + "/" + number).otherwise(base)
        origins = calls.select(KEY, pl.col(INPUT).alias(SOURCE), base=base, input_mime="mime", derived_from=items.RID)
        unnamed, base = pl.col("name").is_null() & pl.col("path").is_null(), pl.col("base")
        # Bytes do not tell one kind of text from another, so text made of text keeps its type and its path.
        still_text = unnamed & (pl.col("mime") == "text/plain") & pl.col("input_mime").str.contains(_TEXT)
        suffixes = {mime: extension(mime) or ".bin" for mime in rows["mime"].unique()}
        suffix = pl.col("mime").replace_strict(suffixes, default="", return_dtype=pl.String)
        default = pl.when(pl.col("mime") == pl.col("input_mime")).then(base).otherwise(base + suffix)
        return collect(
            rows.lazy()
            .join(origins.lazy(), on=KEY, maintain_order="left")
            .with_columns(mime=pl.when(still_text).then("input_mime").otherwise("mime"))
            .with_columns(pl.coalesce("path", base + "/" + pl.col("name"), default).alias(KEY))
            .drop("name", "path", "input_mime", "base")
        )

    def refusals(self, claims: pl.DataFrame) -> pl.DataFrame:
        """The inputs whose claims cannot be granted, each with an `error`."""
        disputed = claims.filter(pl.col(KEY).is_duplicated()).group_by(KEY).agg(pl.col(SOURCE).unique().sort())
        unusable = (pl.col(KEY).str.len_bytes() > MAX_PATH_BYTES) | pl.col(KEY).str.contains(r"(^|/)\.{0,2}(/|$)")
        errors = dict.fromkeys(
            claims.filter(unusable)[SOURCE],
            f"Its output path would be longer than {MAX_PATH_BYTES:,} bytes, or have an empty, '.' or '..' part. "
            "Return an ma.File with a path.",
        )
        for path, sources in disputed.sort(KEY, descending=True).rows():
            for source in sources:
                rivals = ", ".join([repr(other) for other in sources[:6] if other != source][:5])
                errors[source] = (
                    f"Its output path {path!r} is also claimed by {rivals or 'another of its own results'}. "
                    "Give each result a path of its own."
                )
        return pl.DataFrame(
            {KEY: list(errors), "error": list(errors.values())}, schema={KEY: pl.String, "error": pl.String}
        )

    def write(self, output: Listing, claims: pl.DataFrame, records: pl.DataFrame) -> Listing:
        """Replace what `records` say that some inputs had produced."""
        earlier = records.select(pl.col("outputs").alias(KEY), pl.col(KEY).alias(SOURCE)).explode(KEY).drop_nulls()
        if not earlier.is_empty():  # another input may have taken a path over while its owner waited
            earlier = output.get(earlier[KEY]).join(earlier, on=[KEY, SOURCE], how="semi")
        keys = pl.concat([earlier[KEY], claims[KEY]])
        return output.sync(keys, items.stamped(claims), items.IDENTITY, lasting=[SOURCE])  # so that a purge finds it


class TableCollector(Collector):
    kind, job = "table", RowsJob

    def __init__(self, owner: str, declared: Mapping[str, Any] | None) -> None:
        self.owner = owner
        self.declared: Schema = dict(pl.Schema(declared or {}))

    def frame(self, rows: Sequence[Any], shapes: Iterable[str], transaction: Transaction) -> pl.DataFrame:
        return columns.frame(self.owner, rows, shapes, self.declared)

    def _row(self, shape: str, row: Any) -> Any:
        return dict(zip(_names(shape), row, strict=True)) if type(row) is tuple else row

    def columns(self, shapes: Iterable[str]) -> Schema:
        return {**self.declared, **columns.inferred(self.owner, shapes, self.declared)}

    def shaped(self, output: Listing, shapes: Iterable[str], subjects: Subjects) -> Listing:
        first: dict[str, pl.DataType] = {**dict.fromkeys(subjects.key, pl.String()), **subjects.carried}
        return replace(output, columns=first | dict(self.columns(shapes)) | dict(subjects.carried), key=subjects.key)

    def framed(self, results: Sequence[ShapedRows], transaction: Transaction) -> Iterator[tuple[list[int], Framed]]:
        layouts.check_fields(self.owner, shapes := [shape for shape, _ in results])
        for group in self._without_clashes(shapes):
            try:
                yield from self.framed_as_one(results, group, transaction)
            except InvalidInputError:
                misfits = dict(self._misfits(results, group, transaction))
                yield from (([index], error) for index, error in misfits.items())
                yield from self.framed_as_one(results, [each for each in group if each not in misfits], transaction)

    def _without_clashes(self, shapes: list[str]) -> list[list[int]]:
        """Results whose types differ are kept apart, so that each stays as it was given."""
        numbers = layouts.without_clashes(shapes)
        if not any(numbers.values()):
            return [list(range(len(shapes)))]
        groups: dict[int, list[int]] = {}
        for index, shape in enumerate(shapes):
            groups.setdefault(numbers[shape], []).append(index)
        return list(groups.values())

    def _misfits(
        self, results: Sequence[ShapedRows], group: list[int], transaction: Transaction
    ) -> Iterator[tuple[int, InvalidInputError]]:
        try:
            list(self.framed_as_one(results, group, transaction))
        except InvalidInputError as error:
            if len(group) == 1:
                yield group[0], error
            for half in (group[: len(group) // 2], group[len(group) // 2 :]) if group[1:] else ():
                yield from self._misfits(results, half, transaction)

    def gather(self, output: Listing, results: Iterable[pl.DataFrame]) -> pl.DataFrame:
        """Results as one frame, under the output's columns."""
        want = {KEY: pl.String(), **output.columns}
        parts = [pl.LazyFrame(schema=want), *(schema.conform(rows.lazy(), rows.schema, want) for rows in results)]
        return collect(pl.concat(parts))

    def write(self, output: Listing, rows: pl.DataFrame, keys: pl.Series, reshaped: pl.Series) -> Listing:
        if not rows[KEY].equals(keys):
            rows = rows.filter(pl.col(KEY).is_in(keys.implode()))
        rows = kept.as_columns(self.owner, rows, output.columns)
        # Rows of another shape may look equal under today's columns, and differ again under tomorrow's.
        return output.delete(reshaped).sync(keys, rows)


@lru_cache(maxsize=256)
def _names(shape: str) -> list[str]:
    """Of the columns of a result with one row."""
    return [name for name, _ in json.loads(shape)[0][1:]]
