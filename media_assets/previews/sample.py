"""Which items a preview takes."""

import mimetypes
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from media_assets.errors import InvalidInputError
from media_assets.pipeline.globs import matching
from media_assets.sources.folder.selection import Globs
from media_assets.store.rows.segments import KEY, SEQ, collect

_RANK = "__rank"


@dataclass(frozen=True)
class Sample:
    """The first `n` items in path order or, with a `seed`, `n` at random; with `glob`, of the paths that match."""

    n: int
    seed: int | None = None
    glob: Globs = None

    def __post_init__(self) -> None:
        if type(self.n) is not int or self.n < 1:
            raise InvalidInputError(f"A preview's n cannot be {self.n!r}. Use a whole number of 1 or more.")
        if self.seed is not None and not (type(self.seed) is int and 0 <= self.seed < 2**64):
            raise InvalidInputError(f"A preview's seed cannot be {self.seed!r}. Use a whole number of 0 or more.")

    def of_any_path(self) -> "Sample":
        return replace(self, glob=None)

    def rows(self, rows: pl.LazyFrame, *first: str) -> pl.DataFrame:
        """The sample of a listing's rows, in their order. The columns in `first` outrank the sample's own order."""
        path = pl.coalesce(KEY, pl.selectors.by_name("path", require_all=False).cast(pl.String))
        if self.glob:
            rows = matching(collect(rows), path, self.glob).lazy()
        # A path draws the same lot in a folder and in the store, so the sample is the same before and after a build.
        place = pl.when(pl.col(KEY).is_null() | pl.col(KEY).is_duplicated()).then(SEQ)
        order = [KEY, SEQ] if self.seed is None else [pl.struct(KEY, place).hash(self.seed)]
        return collect(rows.bottom_k(self.n, by=[*first, *order]).sort(KEY, SEQ))


class FileSample:
    """Chooses among a source's files, whose types are not known before they are read.

    Those whose extension suggests a type that is wanted come first, and those that suggest another come last.
    """

    def __init__(self, sample: Sample, wanted: pl.Expr) -> None:
        self._sample, self._wanted = sample, wanted
        self._files = self._chosen = pl.DataFrame(schema={KEY: pl.String, _RANK: pl.Int32})

    def choose(self, paths: pl.Series) -> pl.Series:
        suffix = pl.col(KEY).str.extract(r"(\.[^./]+)$").str.to_lowercase()
        files = paths.to_frame(KEY).with_columns(mime=suffix.replace_strict(self._types, default=None))
        rank = pl.when(self._wanted).then(0).when(pl.col("mime").is_null()).then(1).otherwise(2)
        self._files = files.select(KEY, rank.alias(_RANK), pl.lit(0, pl.Int64).alias(SEQ))
        self._chosen = self._sample.rows(self._files.lazy(), _RANK)
        return self._chosen[KEY]

    def scale(self, read: pl.DataFrame) -> float:
        """How many wanted files the source has for each one among those that were read."""
        hits = self._chosen.with_columns(hit=pl.col(KEY).is_in(read.filter(self._wanted)[KEY].implode()))
        ranks = hits.group_by(_RANK).agg(pl.col("hit").mean()).join(self._files.group_by(_RANK).len(), on=_RANK)
        return float((ranks["hit"] * ranks["len"]).sum()) / max(int(hits["hit"].sum()), 1)

    @cached_property
    def _types(self) -> dict[str, str]:
        rare, standard = mimetypes.MimeTypes().types_map  # Python's own table, not the machine's
        return rare | standard
