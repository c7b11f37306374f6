"""Ranking texts by the words of a query, with SQLite's full-text search."""

import re
import sqlite3
from contextlib import closing

import polars as pl

# Chinese and Japanese have no spaces, so each of their characters is indexed as a word.
_UNSPACED, _BREAK = "([\u3040-\u30ff\u3400-\u9fff])", "\u200b"
# A page that shares only these with a query is no match.
_STOP_WORD = re.compile(
    "a|an|and|are|as|at|be|by|do|for|how|i|in|is|it|my|of|on|or|that|the|this|to|was|what|when|where|who|with"
)
_RANKED = "SELECT rowid, -rank, snippet(texts, 0, '', '', '…', 24) FROM texts WHERE texts MATCH ? ORDER BY rank LIMIT ?"
_COLUMNS = {"row": pl.Int64, "score": pl.Float64, "snippet": pl.String}


def matching(texts: pl.Series, query: str, count: int) -> pl.DataFrame:
    """The `row`, `score` and `snippet` of the best texts that have all the words, or else of those that have some.

    Scores are from 0.7 to 1 in the first case, and up to 0.2 in the second.
    """
    words = re.sub(_UNSPACED, rf"{_BREAK}\1{_BREAK}", query.replace("\0", " ")).split()
    words = [word for word in words if any(map(str.isalnum, word))]
    words = [word for word in words if not _STOP_WORD.fullmatch(word.lower())] or words
    phrases = ['"{}"'.format(word.replace('"', '""')) for word in words]
    with closing(sqlite3.connect("")) as index:  # it is private, and spills to a temporary file
        index.execute("CREATE VIRTUAL TABLE texts USING fts5(text, tokenize='porter unicode61 remove_diacritics 2')")
        spaced = texts.str.replace_all(_UNSPACED, f"{_BREAK}${{1}}{_BREAK}")
        index.executemany("INSERT INTO texts(rowid, text) VALUES (?, ?)", enumerate(spaced))
        for operator, least, spread in ((" AND ", 0.7, 0.3), (" OR ", 0.0, 0.2)) if phrases else ():
            if rows := index.execute(_RANKED, (operator.join(phrases), count)).fetchall():
                return pl.DataFrame(rows, _COLUMNS, orient="row").with_columns(
                    score=least + spread * pl.col("score") / pl.col("score").max(),
                    snippet=pl.col("snippet").str.replace_all(_BREAK, ""),
                )
    return pl.DataFrame(schema=_COLUMNS)
