"""Tables and progress bars. Users' text is never read as markup or as terminal codes."""

import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    import polars as pl

    import media_assets as ma

# Rich lays out about a thousand rows a second.
_LAID_OUT_ROWS = 500


def plain(value: object) -> str:
    if isinstance(value, datetime) and value.tzinfo:
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    text = "" if value is None else f"{value:,}" if type(value) is int else str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def plain_lines(text: str) -> str:
    return "\n".join(map(plain, text.rstrip("\n").split("\n")))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table, rows = Table(box=box.SIMPLE_HEAD, show_edge=False), list(rows)
    if len(rows) > _LAID_OUT_ROWS:
        typer.echo("\n".join("\t".join(map(plain, row)) for row in (columns, *rows)))
        return
    for index, column in enumerate(columns):
        numeric = any(type(row[index]) is int for row in rows)
        table.add_column(Text(plain(column)), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(value)) for value in row))
    console = Console()
    (console if console.is_terminal else Console(width=10_000)).print(table)


def print_frame(rows: "pl.DataFrame", as_json: bool) -> None:
    if as_json:
        print_json(rows.to_dicts())
        return
    nested = (bytes, list, dict)
    print_table(rows.columns, ([reprlib.repr(v) if isinstance(v, nested) else v for v in row] for row in rows.rows()))


def print_csv(rows: "pl.DataFrame") -> None:
    """What CSV has no form for is written as JSON."""
    import msgspec
    import polars as pl

    from media_assets.sheets.writing import defused

    as_text = [
        pl.Series(each.name, [msgspec.json.encode(value).decode().strip('"') for value in each.to_list()], pl.String)
        for each in rows.select(pl.selectors.nested() | pl.selectors.binary() | pl.selectors.duration())
    ]
    typer.echo(defused(rows.with_columns(as_text)).write_csv(), nl=False)


def print_json(value: object) -> None:
    """Bytes become base64, dates ISO 8601, and NaN null."""
    import msgspec

    typer.echo(msgspec.json.encode(value))


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    from rich.progress import MofNCompleteColumn, Progress, TaskID

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        tasks: dict[str, TaskID] = {}

        def update(name: str, done: int, total: int) -> None:
            if name not in tasks:
                tasks[name] = progress.add_task(name)
            progress.update(tasks[name], completed=done, total=total)

        yield update


def warn_if_built(store: "ma.Store", name: str) -> None:
    if store.head().progress(name):
        typer.echo(f"{name} is built by a pipeline, whose next build may undo this.", err=True)


def say_committed(target: "ma.MediaSet | ma.Table") -> None:
    commit = target.history().row(-1, named=True)
    counts = ", ".join(f"{commit[count]:,} {count}" for count in ("added", "changed", "removed"))
    typer.echo(f"{target.name} is at version {target.version}: {counts}.")
