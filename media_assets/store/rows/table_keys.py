"""A table's key columns, and the one text that stands for their values in a listing."""

from collections.abc import Sequence

import polars as pl

from media_assets.errors import InvalidInputError
from media_assets.store.names import require_columns
from media_assets.store.rows.segments import KEY

KeyColumns = str | Sequence[str]
_NULL = "\N{SYMBOL FOR NULL}"
_USABLE = (pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Date, pl.Datetime)


def as_columns(key: KeyColumns) -> tuple[str, ...]:
    return (key,) if isinstance(key, str) else tuple(key)


def key_texts(owner: str, rows: pl.DataFrame, key: Sequence[str], *, nullable: bool = False) -> pl.Series:
    """Several columns are joined like the parts of a path."""
    require_columns(owner, key, rows.columns)
    parts = []
    for name in key:
        values = rows.get_column(name)
        if not (values.dtype.is_integer() or isinstance(values.dtype, (*_USABLE, pl.Null))):
            raise InvalidInputError(f"{owner}: the key {name!r} is {values.dtype}. Use text, whole numbers or dates.")
        text = values.cast(pl.String).alias(KEY)
        if nullable:  # a value that is spelt like a null is refused in its place
            text = text.replace({_NULL: "\0"}).fill_null(_NULL)
        for row in rows.filter(text.str.contains("\0", literal=True).fill_null(True)).head(1).to_dicts():
            raise InvalidInputError(
                f"{owner}: the key {name!r} is null, or holds a NUL, in {row!r:.300}. Give it a value."
            )
        parts.append(text.str.replace_many({"%": "%25", "/": "%2F"}) if key[1:] else text)
    return pl.select(pl.concat_str(parts, separator="/").alias(KEY)).to_series()


def require_distinct(owner: str, key: Sequence[str], texts: pl.Series) -> None:
    for text in texts.filter(texts.is_duplicated()).head(1):
        raise InvalidInputError(
            f"{owner}: {(texts == text).sum():,} rows have the key {'/'.join(key)} = {text!r:.300}. "
            "Keep one of them, or add a column to the key."
        )
