"""Which shard each sample is in, and which files wait to be written. A sample stays where it was first put."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from media_assets.exports.shards.formats import ShardFormat
from media_assets.store.rows.keys import Keys
from media_assets.store.rows.listing import Listing
from media_assets.store.rows.schema import Schema
from media_assets.store.rows.segments import KEY, collect

INDEX = "index.json"
MEMBER: Schema = {"shard": pl.Int64(), "samples": pl.Int64(), "bytes": pl.Int64(), "feature": pl.String()}
"""By path."""
FILE: Schema = {"samples": pl.Int64(), "bytes": pl.Int64()}
"""By name, a file as it was written. Both are null while it waits to be written or deleted."""


@dataclass(frozen=True)
class Layout:
    members: Listing
    files: Listing
    format: ShardFormat

    @property
    def waiting(self) -> pl.Series:
        return self.files.get().filter(pl.col("bytes").is_null())[KEY]

    @property
    def feature(self) -> str:
        """That of all items, if they have one in common."""
        features = collect(self.members.live().select(pl.col("feature").unique())).to_series()
        return str(features[0]) if features.len() == 1 else ""

    def in_files(self, names: pl.Series) -> pl.DataFrame:
        """The members of these files, each with its `file`."""
        numbers = names.filter(names.str.ends_with(self.format.suffix)).str.extract(r"^shard-(\d+)\.").cast(pl.Int64)
        return collect(self.members.live().filter(pl.col("shard").is_in(numbers.implode())).with_columns(self._file))

    def placing(self, paths: pl.Series, wanted: pl.DataFrame, shard_bytes: int) -> Self:
        """With `paths` having just the `wanted` samples. New ones fill the last shard, and then new shards."""
        before = self.members.get(paths).select(KEY, "shard")
        rows = wanted.with_columns(bytes=pl.col("samples") * (pl.col("size") + self.format.overhead))
        rows = rows.join(before, on=KEY, how="left", maintain_order="left").select(KEY, *MEMBER)
        kept, new = rows.drop_nulls("shard"), rows.filter(pl.col("shard").is_null())
        others = self.members.live().filter(~Keys(paths).filter).select(kept.columns)
        sizes = collect(pl.concat([others, kept.lazy()]).group_by("shard").agg(pl.sum("bytes")).sort("shard"))
        (shard, held), shards = sizes.row(-1) if sizes.height else (0, 0), []
        for size in new["bytes"]:
            shard, held = (shard + 1, size) if held and held + size > shard_bytes else (shard, held + size)
            shards.append(shard)
        rows = pl.concat([kept, new.with_columns(shard=pl.Series(shards, dtype=pl.Int64))])
        changed = pl.concat([before.select("shard"), rows.select("shard")]).unique().select(self._file).to_series()
        return type(self)(self.members.sync(paths, rows), self.files, self.format).rewriting(changed)

    def rewriting(self, names: pl.Series) -> Self:
        """With these files waiting, and so the index too."""
        if names.is_empty():
            return self
        names = pl.concat([names.alias(KEY), pl.Series(KEY, [INDEX])]).unique().sort()
        return self.written(names, names.to_frame())

    def written(self, names: pl.Series, files: pl.DataFrame) -> Self:
        return type(self)(self.members, self.files.sync(names, files), self.format)

    def index(self) -> dict[str, object]:
        """In the form that `wids` reads."""
        shards = self.files.get().drop_nulls("samples").select(url=KEY, nsamples="samples", filesize="bytes")
        return {"__kind__": "wids-shard-index-v1", "wids_version": 1, "shardlist": shards.to_dicts()}

    @property
    def _file(self) -> pl.Expr:
        return pl.format("shard-{}" + self.format.suffix, pl.col("shard").cast(pl.String).str.zfill(6)).alias("file")
