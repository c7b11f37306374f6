"""Many shapes at once: which of them decide a table's columns, and which fit into one frame."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from media_assets.errors import InvalidInputError
from media_assets.limits import FIELDS

OTHERS = "[]"
"""Among counts of shapes, stands for all those that add nothing to the columns of the rest."""
_FEW = 32

Place = tuple[str | None, ...]
"""The names on the way from a row to a value, with None for the elements of a list."""
Part = tuple[Place, Any]
"""A place, and the kind of a value there."""


def rows_in_order(shapes: Iterable[str]) -> list[tuple[str, Any]]:
    """Each shape with the shape of each of its rows. Columns come in the order in which these first have them."""
    rows = [(shape, row) for shape in set(shapes) if shape for row in json.loads(shape)]
    return sorted(
        rows, key=lambda pair: (-len(pair[1]), [name for name, _ in pair[1][1:]], json.dumps(pair[1]), pair[0])
    )


def kind_of(shape: Any) -> Any:
    return shape if isinstance(shape, str) else tuple(shape) if shape[0] == "array" else shape[0]


def counted(
    before: Mapping[str, int], change: Counter[str], recount: Callable[[], Iterable[Counter[str]]]
) -> Counter[str]:
    """Counts of shapes after a change, which stay few. `recount` gives those of all results, a part at a time.

    A shape that adds nothing goes on doing so until the last result of one that did add something has gone.
    """
    counts = Counter(before)
    counts.update(change)
    if OTHERS not in before or all(counts[shape] for shape in before.keys() - {OTHERS}):
        return _shortened(counts, before)
    counts.clear()
    for part in recount():
        counts = _shortened(counts + part, counts)
    return counts


def without_clashes(shapes: Iterable[str]) -> dict[str, int]:
    """A number for each shape. Those that share it have the same kinds of value wherever both have any."""
    layouts: list[dict[Place, set[Any]]] = []
    numbers = {}
    for shape in dict.fromkeys(shapes):
        own: dict[Place, set[Any]] = {}
        for place, kind in (part for row in json.loads(shape or OTHERS) for part in _parts(row) if part[1] != "null"):
            own.setdefault(place, set()).add(kind)
        fitting = (
            n for n, each in enumerate(layouts) if all(each.get(place, own[place]) == own[place] for place in own)
        )
        numbers[shape] = number = next(fitting, len(layouts))
        if number == len(layouts):
            layouts.append({})
        layouts[number] |= own
    return numbers


def check_fields(owner: str, shapes: Iterable[str]) -> None:
    """Every row pays for every field of the table, so keys that are data cost the square of the number of rows."""
    rows = [{place for place, _ in parts if place and place[-1] is not None} for _, parts in _deciding(shapes)]
    places = set[Place]().union(*rows)
    if (extra := len(places) - max(map(len, rows), default=0)) > FIELDS.value:
        ((crowded, _),) = Counter(place[:-1] for place in places).most_common(1)
        dicts = f"the dicts in column {crowded[0]!r}" if crowded else "its rows"
        raise InvalidInputError(
            f"{owner}: {dicts} have keys that vary with the data, and each key becomes a field of every row. That "
            f"makes {extra:,} more than the widest row has, which is over {FIELDS}. Return a list instead, such as "
            f"[{{'key': k, 'value': v}} for k, v in d.items()], or raise {FIELDS.variable}."
        )


def _shortened(counts: Counter[str], before: Mapping[str, int]) -> Counter[str]:
    present = +counts
    if len(present) <= _FEW and OTHERS not in before:
        return present
    deciding = Counter({shape: counts[shape] for shape, _ in _deciding(present)})
    return deciding + Counter({OTHERS: counts.total() - deciding.total()})


def _deciding(shapes: Iterable[str]) -> Iterator[tuple[str, set[Part]]]:
    """The rows that are the first to have some part. These alone make the same columns as all do."""
    seen: set[Part] = set()
    for shape, row in rows_in_order(shapes):
        if not seen.issuperset(parts := set(_parts(row))):
            seen |= parts
            yield shape, parts


def _parts(shape: Any, place: Place = ()) -> Iterator[Part]:
    yield place, (kind := kind_of(shape))
    inner = shape[1:] if kind == "struct" else [(None, each) for each in shape[1:]] if kind == "list" else ()
    for name, each in inner:
        if isinstance(each, str):
            yield (*place, name), each
        else:
            yield from _parts(each, (*place, name))
