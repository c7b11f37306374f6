"""Which items a per-item transform takes, and which are media in nothing but their name."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

import polars as pl

from media_assets import formats
from media_assets.failures import DECODER, Failure
from media_assets.store.rows.segments import KEY


class Accepts:
    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = sorted({pattern.lower() for pattern in patterns})
        named = [pattern for pattern in self.patterns if pattern not in ("*", "*/*")]
        self._claims = {end: mime for end, mime in formats.CLAIMS.items() if _is_among(mime, named)}

    @property
    def settings(self) -> dict[str, str]:
        """When one changes, all items are sorted again. Their results are kept, so that costs no call."""
        known = {"list of media formats": str(formats.REVISION)} if self._claims else {}
        return {"accepts=": " ".join(self.patterns), **known}

    @property
    def taken(self) -> pl.Expr:
        """The items that get a result or a failure."""
        pattern = "|".join(pl.escape_regex(each).replace(r"\*", ".*") for each in self.patterns)
        return pl.col("mime").str.contains(f"^(?:{pattern})$") | self.misnamed if pattern else pl.lit(True)

    @property
    def misnamed(self) -> pl.Expr:
        """The items that fail with no call."""
        if not self._claims:
            return pl.lit(False)
        extensions = "|".join(map(pl.escape_regex, self._claims))
        return ~pl.col("mime").is_in(list(formats.BY_MIME)) & pl.col(KEY).str.contains(f"(?i)(?:{extensions})$")

    def failures(self, items: pl.DataFrame) -> dict[str, Failure]:
        return {
            path: Failure(
                f"DecodeError: {path!r} is named like {self._claims.get(path[path.rfind('.') :].lower())}, but "
                f"{f'its contents are no known media ({mime})' if size else 'it is empty'}. Replace the file with a "
                "good copy, rename it, or exclude it.",
                DECODER,
            )
            for path, mime, size in items.filter(self.misnamed).select(KEY, "mime", "size").rows()
        }


def _is_among(mime: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(mime, pattern) for pattern in patterns)
