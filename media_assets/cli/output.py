"""Tables and progress bars. Users' text is never read as markup or as terminal codes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def plain(value: object) -> str:
    text = "" if value is None else f"{value:,}" if type(value) is int else str(value)
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table, rows = Table(box=box.SIMPLE_HEAD, show_edge=False), list(rows)
    for index, column in enumerate(columns):
        numeric = any(type(row[index]) is int for row in rows)
        table.add_column(Text(plain(column)), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(value)) for value in row))
    console = Console()
    (console if console.is_terminal else Console(width=10_000)).print(table)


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
