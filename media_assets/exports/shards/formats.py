"""Writing one shard. The same samples always give the same bytes."""

import io
import json
import re
import tarfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import polars as pl

from media_assets.errors import MissingExtraError
from media_assets.exports.folder.publisher import PARQUET
from media_assets.store.media.item import Item
from media_assets.store.media.mime import extension

FormatName = Literal["webdataset", "parquet"]
# Readers end a sample's name at its first dot, and skip names that begin with two underscores.
_ESCAPED = re.compile(r"[%.#\x00-\x1f]|(?<![^/])_(?=_)")
_FEATURES = {"image": "Image", "audio": "Audio", "video": "Video"}
_GROUP_BYTES = 16 << 20


class Shard(NamedTuple):
    """`rows` has one for each sample, with its `path` first. `feature` is Hugging Face's type for the items."""

    rows: pl.DataFrame
    items: Mapping[str, Item]
    feature: str


def feature_of(mime: pl.Expr) -> pl.Expr:
    by_family = mime.str.extract(r"^(\w+)/").replace_strict(_FEATURES, default="", return_dtype=pl.String)
    return pl.when(mime == "application/pdf").then(pl.lit("Pdf")).otherwise(by_family)


def _write_tar(shard: Shard, file: Path) -> None:
    seen = Counter[str]()
    with tarfile.open(file, "w", format=tarfile.PAX_FORMAT, encoding="utf-8") as archive:
        for row in shard.rows.iter_rows(named=True):
            item, labels = shard.items[path := row["path"]], msgspec.json.encode(row)
            seen[path] += 1
            key = _ESCAPED.sub(lambda found: f"%{ord(found[0]):02X}", path)
            key += f"#{seen[path]}" if seen[path] > 1 else ""
            suffix = extension(item.mime) or ".bin"
            with item.open() as stream:
                archive.addfile(_member(key + (".data.json" if suffix == ".json" else suffix), item.size), stream)
            archive.addfile(_member(f"{key}.json", len(labels)), io.BytesIO(labels))


def _member(name: str, size: int) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.size = size
    return member


def _write_parquet(shard: Shard, file: Path) -> None:
    """`datasets` takes a column for media only if it has its own Arrow type exactly, which Polars does not write."""
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError as error:
        raise MissingExtraError.needed_for("A shard in Parquet", "parquet") from error

    media = pa.field("data", pa.struct({"bytes": pa.binary(), "path": pa.string()}))
    features = {"data": {"_type": shard.feature}} if shard.feature else {}
    shard = shard._replace(rows=shard.rows.cast({pl.Categorical: pl.String}))  # whose codes differ in each process
    schema = shard.rows.clear().to_arrow().schema.insert(1, media)
    schema = schema.with_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    with pq.ParquetWriter(file, schema, use_dictionary=False, write_statistics=False) as writer:
        for rows in _row_groups(shard):
            data = [{"bytes": shard.items[path].read(), "path": path} for path in rows["path"]]
            writer.write_table(rows.rechunk().to_arrow().add_column(1, media, pa.array(data, media.type)))


def _row_groups(shard: Shard) -> Iterator[pl.DataFrame]:
    """Small, since a reader holds a whole one in memory."""
    ends = pl.Series([shard.items[path].size for path in shard.rows["path"]]).cum_sum()
    start = 0
    for count in (ends // _GROUP_BYTES).unique_counts():
        yield shard.rows.slice(start, count)
        start += count


class ShardFormat(NamedTuple):
    suffix: str
    mime: str
    overhead: int
    """About the bytes that a sample takes besides its item's."""
    write: Callable[[Shard, Path], None]


FORMATS: Mapping[FormatName, ShardFormat] = {
    "webdataset": ShardFormat(".tar", "application/x-tar", 1792, _write_tar),
    "parquet": ShardFormat(".parquet", PARQUET, 128, _write_parquet),
}
