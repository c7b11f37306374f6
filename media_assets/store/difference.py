"""What differs between two listings of a set."""

import polars as pl

from media_assets.store.documents import Changes, Kind
from media_assets.store.media import items
from media_assets.store.rows.listing import Listing, digests, key_ranges, row_hash
from media_assets.store.rows.portions import portions
from media_assets.store.rows.segments import KEY, SEQ, collect

CHANGE = "change"


def visible(kind: Kind, listing: Listing, keys: pl.Series | None = None) -> pl.LazyFrame:
    """The rows that a reader sees by default, in order."""
    return listing.live(keys, newest=kind == "media_set").sort(KEY, SEQ)


def changed_keys(kind: Kind, old: Listing, new: Listing, keys: pl.Series | None = None) -> pl.DataFrame:
    """Each key, among `keys`, whose content was added, changed or removed."""
    columns = items.CONTENT if kind == "media_set" else list(new.columns)
    before, after = (digests(rows, columns) for rows in _sides(kind, old, new, keys))
    return _compared(before, after, [KEY]).sort(KEY)


def _sides(kind: Kind, old: Listing, new: Listing, keys: pl.Series | None) -> list[pl.LazyFrame]:
    return [visible(kind, each, keys).drop_nulls(KEY) for each in (old.with_columns(new.columns), new)]


def _compared(old: pl.LazyFrame, new: pl.LazyFrame, on: list[str]) -> pl.DataFrame:
    """Each side ends in a column of digests."""
    before, after = old.select(*on, before=pl.last()), new.select(*on, after=pl.last())
    change = (
        pl.when(pl.col("before").is_null())
        .then(pl.lit("added"))
        .when(pl.col("after").is_null())
        .then(pl.lit("removed"))
        .when(pl.col("before") != pl.col("after"))
        .then(pl.lit("changed"))
    )
    both = before.join(after, on=on, how="full", coalesce=True)
    return collect(both.select(KEY, change.alias(CHANGE)).drop_nulls(CHANGE))


def with_key_columns(kind: Kind, keyed: pl.DataFrame, old: Listing, new: Listing) -> pl.DataFrame:
    """`keyed` after the columns that its keys stand for."""
    if kind == "media_set":
        return keyed.select(pl.col(KEY).alias("path"), pl.all())
    sides = (each.live(keyed[KEY]).select(KEY, pl.selectors.by_name(new.key)) for each in (new, old) if each.stop)
    empty = pl.LazyFrame(schema={KEY: pl.String(), **{name: new.columns.get(name, pl.Null()) for name in new.key}})
    known = pl.concat([empty, *sides], how="vertical_relaxed").unique(KEY)
    return collect(known.join(keyed.lazy(), on=KEY, maintain_order="right"))


def changed_rows(old: Listing, new: Listing) -> pl.DataFrame:
    """The rows of a table that only one side has. Of equal rows, the surplus counts."""
    digest = row_hash(list(new.columns))
    before, after = (
        visible("table", listing).with_columns(digest).with_columns(pl.int_range(pl.len()).over(pl.last()).alias(SEQ))
        for listing in (old.with_columns(new.columns), new)
    )
    on = [digest.meta.output_name(), SEQ]
    sides = (("removed", before, after), ("added", after, before))
    return collect(
        pl.concat(
            one.join(other, on=on, how="anti", maintain_order="left").select(
                pl.lit(label).alias("__change"), pl.selectors.by_name(list(new.columns)), KEY
            )
            for label, one, other in sides
        )
    )


def same_rows(kind: Kind, old: Listing, new: Listing) -> bool:
    """Whether two tables without keys hold the same rows, in any order."""
    if not (keyless := _keyless(kind, new)):
        return False
    heights = (collect(each.live().select(pl.len())).item() for each in (old, new))
    return {_keyless(kind, old), *heights} == {keyless} and changed_rows(old, new).is_empty()


def count_replaced(kind: Kind, old: Listing, new: Listing) -> tuple[Changes, int]:
    """What a replace changes, and how many items or rows it leaves. Rows without a key are all new."""
    if not old.stop:
        return _all_added(kind, new, 0)
    changes = Changes(height := _keyless(kind, new), 0, _keyless(kind, old))
    for keys in key_ranges(old, new):
        changes += _counted(kind, old, new, keys)
        height += collect(new.live(keys, newest=kind == "media_set").select(pl.col(KEY).count())).item()
    return changes, height


def count_modified(kind: Kind, old: Listing, new: Listing) -> tuple[Changes, int]:
    """What a modify changes, and by how many items or rows the set grows. It costs what was written."""
    keys = new.keys_written(old.stop).drop_nulls()
    if old.with_columns({}).get(keys).is_empty():
        return _all_added(kind, new, old.stop)
    changes = _counted(kind, old, new, keys) + Changes(_keys_from(kind, new, old.stop).null_count())
    return changes, changes.added - changes.removed


def _counted(kind: Kind, old: Listing, new: Listing, keys: pl.Series | None) -> Changes:
    """The rows that share a key are compared in order."""
    place = pl.int_range(pl.len()).over(KEY).alias(SEQ)
    digest = row_hash(items.CONTENT if kind == "media_set" else list(new.columns))
    if keys is None and (old.is_heavy or new.is_heavy):
        keys = pl.concat([new.keys_written(0), old.keys_written(0)]).drop_nulls()
    changes = Changes()
    for portion in [None] if keys is None else portions(keys, old.weights(keys), new.weights(keys)):
        before, after = (rows.select(KEY, place, digest) for rows in _sides(kind, old, new, portion))
        changes += tally(_compared(before, after, [KEY, SEQ]))
    return changes


def _all_added(kind: Kind, new: Listing, start: int) -> tuple[Changes, int]:
    count = _keys_from(kind, new, start).len()
    return Changes(count), count


def _keys_from(kind: Kind, listing: Listing, start: int) -> pl.Series:
    return collect(listing.live(start=start, newest=kind == "media_set").select(KEY))[KEY]


def _keyless(kind: Kind, listing: Listing) -> int:
    return 0 if kind == "media_set" else collect(listing.live().filter(pl.col(KEY).is_null()).select(pl.len())).item()


def tally(changed: pl.DataFrame) -> Changes:
    return Changes(**dict(changed[CHANGE].value_counts().rows()))
