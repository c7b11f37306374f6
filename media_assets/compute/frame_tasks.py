"""The rows of a frame as tasks. They become Python objects only in the worker, which needs no Polars to read them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    import polars as pl


class FrameTasks(Sequence[Any]):
    """For columns of text and whole numbers. Pickled, it becomes a list of tuples."""

    def __init__(self, frame: "pl.DataFrame") -> None:
        self._frame = frame

    def __len__(self) -> int:
        return self._frame.height

    def __getitem__(self, index: Any) -> Any:
        return self._frame[index].rows() if isinstance(index, slice) else self._frame.row(index)

    def __iter__(self) -> Any:
        return self._frame.iter_rows()

    def chunk(self, indexes: list[int]) -> "FrameTasks":
        first, count = indexes[0], len(indexes)
        in_a_row = indexes == list(range(first, first + count))
        return FrameTasks(self._frame.slice(first, count) if in_a_row else self._frame[indexes])

    def __reduce__(self) -> tuple[Any, ...]:
        import polars as pl

        columns = self._frame.lazy().select(pl.all().implode()).collect(engine="in-memory")
        return _rows, (columns.write_json(),)


def _rows(columns: str) -> list[tuple[Any, ...]]:
    return list(zip(*msgspec.json.decode(columns)[0].values(), strict=True))
