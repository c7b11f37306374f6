"""How per-item results become the contents of a media set or of a table."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import repeat
from typing import Any, ClassVar

import polars as pl

from media_assets.errors import InvalidInputError
from media_assets.store import items, schema
from media_assets.store.documents import Kind
from media_assets.store.listing import Listing
from media_assets.store.mime import extension
from media_assets.store.names import MAX_PATH_BYTES
from media_assets.store.schema import Schema
from media_assets.store.segments import KEY, collect
from media_assets.store.transaction import Transaction
from media_assets.transforms.calling import ItemJob, MediaJob, RowsJob

SOURCE = "derived_from_path"
COLLISION = "collision"
_TEXT = r"^text/|json$|xml$|yaml$|toml$|subrip$|rfc822$"


class Destination(ABC):
    kind: ClassVar[Kind]
    job: ClassVar[type[ItemJob]]

    @abstractmethod
    def frame(self, rows: Sequence[Any], shapes: Iterable[str], transaction: Transaction) -> pl.DataFrame:
        """Rows from workers as a frame that can be kept."""

    @abstractmethod
    def columns(self, shapes: Iterable[str]) -> Schema:
        """The output's columns, when its live results have these shapes."""


class MediaDestination(Destination):
    kind, job = "media_set", MediaJob
    RESULT: ClassVar[Schema] = {**dict.fromkeys(("name", "path", "mime", "metadata"), pl.String()), **items.BLOB}

    def frame(self, rows: Sequence[Any], shapes: Iterable[str], transaction: Transaction) -> pl.DataFrame:
        return transaction.adopt(pl.DataFrame(rows, schema=self.RESULT, orient="row"))

    def columns(self, shapes: Iterable[str]) -> Schema:
        return items.COLUMNS

    def place(self, results: Sequence[pl.DataFrame], inputs: pl.DataFrame) -> pl.DataFrame:
        """Results as items, keyed by the path that each claims."""
        rows = pl.concat([pl.DataFrame(schema={KEY: pl.String, **self.RESULT}), *results], how="diagonal")
        origins = inputs.select(KEY, input_mime="mime", derived_from=items.RID)
        unnamed = pl.col("name").is_null() & pl.col("path").is_null()
        # Bytes do not tell one kind of text from another, so text made of text keeps its type and its path.
        still_text = unnamed & (pl.col("mime") == "text/plain") & pl.col("input_mime").str.contains(_TEXT)
        suffixes = {mime: extension(mime) or ".bin" for mime in rows["mime"].unique()}
        suffix = pl.col("mime").replace_strict(suffixes, default="", return_dtype=pl.String)
        default = pl.when(pl.col("mime") == pl.col("input_mime")).then(KEY).otherwise(pl.col(KEY) + suffix)
        return collect(
            rows.lazy()
            .join(origins.lazy(), on=KEY, maintain_order="left")
            .with_columns(mime=pl.when(still_text).then("input_mime").otherwise("mime"))
            .with_columns(
                pl.coalesce("path", pl.col(KEY) + "/" + pl.col("name"), default).alias(KEY), pl.col(KEY).alias(SOURCE)
            )
            .drop("name", "path", "input_mime")
        )

    def refusals(self, claims: pl.DataFrame) -> pl.DataFrame:
        """The inputs whose claims cannot be granted, each with an `error`."""
        disputed = claims.filter(pl.col(KEY).is_duplicated()).group_by(KEY).agg(pl.col(SOURCE).unique().sort())
        errors = dict.fromkeys(
            claims.filter(pl.col(KEY).str.len_bytes() > MAX_PATH_BYTES)[SOURCE],
            f"Its output path would be longer than {MAX_PATH_BYTES:,} bytes. Return an ma.File with a path.",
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
        return output.sync(pl.concat([earlier[KEY], claims[KEY]]), items.stamped(claims), items.IDENTITY)


class TableDestination(Destination):
    kind, job = "table", RowsJob
    _PLAIN: ClassVar[Schema] = {
        "null": pl.Null(),
        "bool": pl.Boolean(),
        "str": pl.String(),
        "bytes": pl.Binary(),
        "date": pl.Date(),
        "time": pl.Time(),
        "duration": pl.Duration("us"),
        "datetime": pl.Datetime("us"),
        "instant": pl.Datetime("us", "UTC"),
        "int128": pl.Int128(),
        "float32": pl.Float32(),
        "float64": pl.Float64(),
        **{
            f"{sign}int{bits}": getattr(pl, f"{sign.upper()}Int{bits}")()
            for sign in ("", "u")
            for bits in (8, 16, 32, 64)
        },
    }

    def __init__(self, owner: str, declared: Mapping[str, Any] | None) -> None:
        self._owner = owner
        self.declared: Schema = {name: dtype for name, dtype in pl.Schema(declared or {}).items() if name != "path"}

    def frame(self, rows: Sequence[Any], shapes: Iterable[str], transaction: Transaction) -> pl.DataFrame:
        columns = [pl.repeat(None, len(rows), dtype=pl.String, eager=True).alias("path")]
        for name, dtype in self._inferred(shapes, with_declared=True).items():
            values = _series(name, list(map(dict.get, rows, repeat(name))), dtype)
            try:
                columns.append(values.cast(self.declared.get(name, dtype)))
            except pl.exceptions.PolarsError as error:
                raise InvalidInputError(
                    f"{self._owner}: column {name!r} does not fit the {self.declared[name]} in schema=: {error}"
                ) from error
        return pl.DataFrame(columns)

    def columns(self, shapes: Iterable[str]) -> Schema:
        return {"path": pl.String(), **self.declared, **self._inferred(shapes, with_declared=False)}

    def gather(self, output: Listing, results: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """Results as one frame, under the output's columns."""
        want = {KEY: pl.String(), **output.columns}
        parts = [pl.LazyFrame(schema=want), *(schema.conform(rows.lazy(), rows.schema, want) for rows in results)]
        return collect(pl.concat(parts))

    def write(self, output: Listing, results: Sequence[pl.DataFrame], keys: pl.Series, reshaped: pl.Series) -> Listing:
        rows = self.gather(output, results).with_columns(path=KEY)
        if not rows[KEY].equals(keys):
            rows = rows.filter(pl.col(KEY).is_in(keys.implode()))
        # Rows of another shape may look equal under today's columns, and differ again under tomorrow's.
        return output.delete(reshaped).sync(keys, rows)

    def _inferred(self, shapes: Iterable[str], *, with_declared: bool) -> Schema:
        rows = {json.dumps(row): row[1:] for shape in set(shapes) if shape for row in json.loads(shape)}
        merged: Schema = {}
        for _, fields in sorted(rows.items(), key=lambda row: (-len(row[1]), [name for name, _ in row[1]], row[0])):
            kept = {
                name: self._dtype(shape, name) for name, shape in fields if with_declared or name not in self.declared
            }
            merged = schema.merge(merged, kept, self._owner, widen=True)
        return merged

    def _dtype(self, shape: Any, column: str) -> pl.DataType:
        if isinstance(shape, str):
            return self._PLAIN[shape]
        kind, *parts = shape
        if kind == "array":
            return pl.Array(self._PLAIN[parts[0]], tuple(parts[1:]))
        if kind == "struct":
            return pl.Struct({name: self._dtype(part, column) for name, part in parts})
        elements: list[Schema] = [{column: pl.Null()}, *({column: self._dtype(part, column)} for part in parts)]
        return pl.List(reduce(lambda a, b: schema.merge(a, b, self._owner, widen=True), elements)[column])


def _series(name: str, values: list[Any], dtype: pl.DataType) -> pl.Series:
    if not isinstance(dtype, pl.Array):
        return pl.Series(name, values, dtype, strict=False)
    import numpy as np

    present = pl.Series([value is not None for value in values])
    arrays = pl.Series(name, np.stack([value for value in values if value is not None])).cast(dtype)
    return arrays.gather(pl.select(pl.when(present).then(present.cum_sum() - 1)).to_series())
