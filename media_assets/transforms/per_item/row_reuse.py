"""A row that differs from an earlier one only in columns that the function did not read keeps that one's results."""

import pickle
from collections.abc import Iterator

import polars as pl

from media_assets.store.head import Head
from media_assets.store.rows.keys import Keys
from media_assets.store.rows.segments import KEY
from media_assets.transforms.per_item.dependencies import LOOKUPS
from media_assets.transforms.per_item.results import Answers, ResultCache
from media_assets.transforms.per_item.subjects import ROW
from media_assets.transforms.per_item.worker.table_row import columns_read

_OLD, _READ = "__old", "__read"


def carried_over(head: Head, cache: ResultCache, wanted: pl.DataFrame, earlier: pl.DataFrame) -> Iterator[Answers]:
    """Answers for some of `wanted`, from the `earlier` rows of the same keys."""
    wanted = wanted.filter(~Keys(cache.find(head, wanted)[KEY]).filter)
    for (seen,), entries in cache.find(head, earlier).group_by("seen"):
        if (names := columns_read(seen)) is None or wanted.is_empty():
            continue
        old = _as_read(earlier.filter(Keys(entries[KEY]).filter), names).unique(_READ).select(_READ, **{_OLD: KEY})
        matched = _as_read(wanted, names).join(old, on=_READ).join(entries, left_on=_OLD, right_on=KEY)
        wanted = wanted.filter(~Keys(matched[KEY]).filter)
        for (_,), alike in matched.group_by("location"):  # the rows in one file have one schema
            items = alike.select(KEY, _OLD, "sha256", "mime", "metadata", "seen", LOOKUPS, "shape")
            found = list(cache.rows(head, entries.filter(Keys(items[_OLD]).filter)))
            rows = (found[0] if found else pl.DataFrame(schema={KEY: pl.String})).rename({KEY: _OLD})
            counts = items.join(rows.group_by(_OLD).len("count"), on=_OLD, how="left", maintain_order="left")
            rows = items.select(KEY, _OLD).join(rows, on=_OLD, maintain_order="left_right").drop(_OLD)
            yield Answers(counts.with_columns(pl.col("count").fill_null(0)), rows)


def _as_read(rows: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    def part(row: dict[str, object], key: tuple[str, ...]) -> bytes:
        values = [(name, row[name]) for name in (*key, *names) if name in row]
        return repr([(n, (v.dtype, v.shape, v.tobytes()) if hasattr(v, "tobytes") else v) for n, v in values]).encode()  # type: ignore[attr-defined]

    return rows.with_columns(pl.Series(_READ, [part(*pickle.loads(each)) for each in rows[ROW]], dtype=pl.Binary))
