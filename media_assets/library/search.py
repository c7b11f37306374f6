"""`ma.search`: one ranking over the library's words, meanings and pictures."""

import os
import threading
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice
from typing import Any

import polars as pl

import media_assets as ma
from media_assets.library import words

TEXTS = ("page_text", "document_text", "transcripts")
MEANINGS = ("passage_vectors", "transcript_vectors")
PICTURES = ("image_vectors", "frame_vectors")

Tables = Mapping[str, ma.Table]

_COLUMNS = {
    "path": pl.String,
    "page": pl.Int64,
    "time_s": pl.Float64,
    "snippet": pl.String,
    "match": pl.String,
    "score": pl.Float64,
}
# The cosines that each model gives for what is unrelated and for a sure match. Between them, scores go from 0 to 1.
_MEANS, _SHOWS, _LOOKS_LIKE = (0.2, 0.7), (0.02, 0.15), (0.5, 1.0)
_CANDIDATES, _SNIPPET_LENGTH, _SAMPLE_PASSAGES, _SHORTEST_PASSAGE = 200, 160, 8, 12
_MODELS = threading.Lock()


def search(
    text: str | None = None,
    *,
    like: ma.Item | str | os.PathLike[str] | None = None,
    k: int = 10,
    store: ma.Store | None = None,
) -> pl.DataFrame:
    """The `k` places in the ready-made library's files that best match a text, or are most `like` a file.

    Each has a `path`, a `page` or `time_s`, a `snippet`, the kind of `match`, and a `score` of at most 1.
    """
    text = (text or "").encode(errors="ignore").decode().strip()
    if bool(text) == (like is not None):
        raise ma.InvalidInputError("A search needs some words, or else a file to be like. Give one of the two.")
    if type(k) is not int or k < 1:
        raise ma.InvalidInputError(f"A search cannot give {k!r} results. Ask for a whole number of 1 or more.")
    sets = (store := store or ma.Store()).sets()
    tables = {name: each for name, each in sets.items() if isinstance(each, ma.Table)}
    originals, needed = sets.get("originals"), (*MEANINGS, *PICTURES, *(TEXTS if text else ()))
    if not isinstance(originals, ma.MediaSet) or tables.keys().isdisjoint(needed):
        raise ma.NotFoundError(
            f"The store at {store.url} has no library to search in this way. Build one with `make run SEARCH=1` or "
            "`media-assets up FOLDER --search`."
        )
    with _MODELS:
        count = _CANDIDATES + 10 * k
        parts = _matching(tables, text, count) if like is None else _resembling(tables, like, count)
        hits = pl.concat([pl.DataFrame(schema=_COLUMNS), *parts], how="diagonal_relaxed")
    present = [item.path for item in originals.items(hits["path"].unique())]
    return _ranked(hits.filter(pl.col("path").is_in(present))).head(k)


def _matching(tables: Tables, text: str, count: int) -> Iterator[pl.DataFrame]:
    if parts := [tables[name].dataframe() for name in _filled(tables, TEXTS)]:
        texts = pl.concat(map(_placed, parts), how="diagonal").filter(pl.col("snippet") != "")
        texts = texts.unique(~pl.selectors.by_name("snippet"), keep="first", maintain_order=True)
        found = words.matching(texts["snippet"], text, count)
        yield texts[found["row"]].with_columns(*found.drop("row"), match=pl.lit("words"))
    for name in _filled(tables, MEANINGS):
        yield _near(tables[name], _model("TextModel").embed([text])[0], count, _MEANS)
    for name in _filled(tables, PICTURES):
        yield _near(tables[name], _model("ImageModel").embed_texts([text])[0], count, _SHOWS)


def _resembling(tables: Tables, like: ma.Item | str | os.PathLike[str], count: int) -> Iterator[pl.DataFrame]:
    try:
        item = like if isinstance(like, ma.Item) else ma.Item.from_file(like)
    except OSError as error:
        raise ma.NotFoundError(f"{like} cannot be read: {error.strerror}. Name a file to be like.") from error
    is_video = item.mime.startswith("video/") and ma.video.probe(item).width
    if is_video or item.mime.startswith("image/"):
        vector = _model("ImageModel").embed_images([ma.video.poster(item, max_size=448) if is_video else item])[0]
        yield from (_near(tables[name], vector, count, _LOOKS_LIKE) for name in _filled(tables, PICTURES))
    elif passages := list(islice(filter(str.strip, _text_in(item)), _SAMPLE_PASSAGES)):
        vector = _model("TextModel").embed(passages).mean(0)
        yield from (_near(tables[name], vector, count, (_MEANS[0], 1)) for name in _filled(tables, MEANINGS))


def _text_in(item: ma.Item) -> Iterator[str]:
    if item.mime == "application/pdf":
        return ma.pdf.text(item, ocr=True)
    if item.mime.startswith(("audio/", "video/")):
        return (row["text"] for row in _model("SpeechModel").transcribe(item))
    if item.mime.startswith("text/"):
        return iter([item.read().decode(errors="ignore")])
    raise ma.InvalidInputError(f"{item.label!r} is {item.mime}. Give an image, a video, a PDF, a recording or text.")


def _near(table: ma.Table, vector: Any, count: int, cosines: tuple[float, float]) -> pl.DataFrame:
    # OCR finds a stray letter or word in many photos, and that seems to mean almost anything.
    where = pl.col("text").str.len_bytes() >= _SHORTEST_PASSAGE if table.name == "passage_vectors" else None
    rows, (unrelated, sure) = table.search(vector, k=count, where=where), cosines
    if table.name == "frame_vectors":  # a frame lies at <the video's path>/<its name>
        rows = rows.with_columns(pl.col("path").str.replace("/[^/]*$", ""))
    scores = (rows["score"] - unrelated) / (sure - unrelated)
    scores /= max([1.0, *scores])  # to clip them would make ties of the best
    match = pl.lit("picture" if table.name in PICTURES else "meaning")
    return _placed(rows).with_columns(score=scores, match=match).filter(pl.col("score") > 0)


def _placed(rows: pl.DataFrame) -> pl.DataFrame:
    renamed = rows.rename({"start_s": "time_s", "text": "snippet"}, strict=False)
    return renamed.select(name for name in ("path", "page", "time_s", "snippet") if name in renamed.columns)


def _ranked(hits: pl.DataFrame) -> pl.DataFrame:
    """Each kind of match adds to a place's score. A file's further places count for less, to make room for others."""
    score, place = pl.col("score"), ("path", pl.col("page").fill_null(1).alias("sheet"), "time_s")
    snippet = pl.col("snippet").sort_by(pl.col("match") != "words").drop_nulls().first().str.replace_all(r"\s+", " ")
    places = (
        _best_first(hits)
        .group_by(place)
        .agg(
            pl.col("page").max(),
            snippet.str.replace(rf"^(.{{{_SNIPPET_LENGTH}}}).+", "${1}…"),
            pl.col("match").first(),
            score=1 - (1 - score.filter(pl.col("match").is_first_distinct())).product(),
        )
    )
    damped = _best_first(places).with_columns(score / score.cum_count().over("path"))
    return _best_first(damped).select(list(_COLUMNS))


def _best_first(hits: pl.DataFrame) -> pl.DataFrame:
    return hits.sort(-pl.col("score"), "path", "page", "time_s")


def _filled(tables: Tables, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if name in tables and len(tables[name])]


@cache
def _model(kind: str) -> Any:
    return getattr(ma.models, kind)()
