"""What a manifest's columns mean, by ApertureDB's conventions."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal, NamedTuple

from media_assets.sheets.records import SheetFault

LOCATIONS = ("filename", "url", "s3_url", "gs_url")
GENERATORS = ("blobsha1", "blobsize", "insertdate")
_RUN_TOGETHER = {name.replace("_", ""): name for name in LOCATIONS}
_GATE = re.compile(r"update_?if(?:(?P<before>[<>]?)_|_(?P<after>[<>])_?)(?P<name>[^<>=!_].*)")
_SPECIAL = re.compile(r"constraint(_|$)|update_?if|gen_|\$date")

Holds = Literal["differs", "newer", "older"]
# `updateif>_X` speaks of the row, and `updateif_<X` of what is stored.
_HOLDS: dict[tuple[str | None, str | None], Holds] = {
    ("", None): "differs",
    (">", None): "newer",
    (None, "<"): "newer",
    ("<", None): "older",
    (None, ">"): "older",
}


class Gate(NamedTuple):
    name: str
    holds: Holds
    column: int


@dataclass(frozen=True)
class Header:
    """Numbers are positions in a row. `generated` gives each property's generator."""

    names: Sequence[str]
    location: int
    properties: dict[str, int]
    constraints: dict[str, int]
    gates: list[Gate]
    generated: dict[str, str]
    left_empty: list[int]

    @property
    def kind(self) -> str:
        return self.names[self.location]


def column_name(cell: str) -> str:
    name = "_".join(cell.replace("\ufeff", "").lower().split())
    return _RUN_TOGETHER.get(re.sub("[_-]", "", name), name)


def parse_header(cells: Sequence[str]) -> Header:
    names = [column_name(cell) for cell in cells]
    counts = Counter(names)
    if twice := next((name for name, count in counts.items() if name and count > 1), None):
        raise SheetFault(f"the header has the column {twice!r} twice. Rename or remove one.")
    locations = [name for name in names if name in LOCATIONS]
    if len(locations) > 1:
        raise SheetFault(f"the header has both {' and '.join(locations)}. Keep one, and rename the other.")
    header = Header(names, names.index(locations[0]), {}, {}, [], {}, [])
    for at, name in enumerate(names):
        prefix, _, rest = name.partition("_")
        generator, _, generated = rest.partition("_")
        if not name:
            header.left_empty.append(at)
        elif prefix == "constraint" and rest:
            header.constraints[rest] = at
        elif gate := _GATE.fullmatch(name):
            header.gates.append(Gate(gate["name"], _HOLDS[gate["before"], gate["after"]], at))
        elif prefix == "gen" and generator in GENERATORS and generated:
            if generated in counts or generated in header.generated or f"constraint_{generated}" in counts:
                raise SheetFault(f"{name!r} fills {generated!r}, and so does another column. Rename one.")
            header.generated[generated] = generator
            header.left_empty.append(at)
        elif _SPECIAL.match(name) or (
            rest in counts and get_close_matches(prefix, ["constraint", "updateif"], cutoff=0.85)
        ):
            raise SheetFault(
                f"the column {name!r} follows no convention. Use constraint_X, updateif_X, updateif>_X, updateif<_X, "
                f"{', '.join(f'gen_{each}_X' for each in GENERATORS)}, or for a property another name."
            )
        elif at != header.location:
            header.properties[name] = at
    return header
