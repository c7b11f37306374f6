"""A sheet's rows as entities: each with a key, a path, a file and typed properties."""

import re
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from media_assets.failures import INVALID, Failure
from media_assets.sheets.records import SheetFault
from media_assets.sources.fetch.downloads import FetchError
from media_assets.sources.manifest.cells import read_cells, why_text
from media_assets.sources.manifest.encoding import encoded
from media_assets.sources.manifest.locations import Locations
from media_assets.sources.manifest.options import ManifestOptions
from media_assets.sources.manifest.sheet import Sheet
from media_assets.store.names import did_you_mean, path_fault

_ROUNDED = re.compile(r"[0-9][.,][0-9]+E\+[0-9]{2}")

Key = tuple[str, ...]


class Row(NamedTuple):
    """A property that is None has an empty cell. `gates` has a value for each of the header's gates."""

    line: int
    key: Key
    path: str
    at: str
    stamp: str | None
    size: int | None
    names: tuple[str, ...]
    values: tuple[Any, ...]
    metadata: str
    gates: tuple[Any, ...]

    @property
    def properties(self) -> dict[str, Any]:
        return dict(zip(self.names, self.values, strict=True))


class ManifestRows(NamedTuple):
    """`repeats` are the lines that say again what an earlier one said."""

    good: list[Row]
    repeats: list[Row]
    bad: dict[int, Failure]
    notes: list[str]


def read_rows(sheet: Sheet, locations: Locations, options: ManifestOptions) -> ManifestRows:
    header = sheet.header
    rows = ManifestRows([], [], {line: Failure(fault, INVALID) for line, fault in sheet.faults.items()}, [])
    columns: list[Sequence[str]] = list(zip(*sheet.rows.values(), strict=True)) or [()] * len(header.names)
    properties, gates = _typed_columns(sheet, columns, options, rows)
    keys = [_key_column(sheet, columns, name, rows.bad) for name in header.constraints]
    properties |= dict(zip(header.constraints, keys, strict=True))
    by_path: dict[str, Row] = {}
    by_key: dict[Key, Row] = {}
    texts, names = encoded(properties, len(sheet.rows)), tuple(properties)
    across = _across(keys), _across([*properties.values()]), _across(gates)
    for line, cell, text, key, values, gate_values in zip(
        sheet.rows, columns[header.location], texts, *across, strict=False
    ):
        if line in rows.bad:
            continue
        try:
            at, own, stamp, size = locations.locate(cell)
        except FetchError as refusal:
            rows.bad[line] = refusal.failure
            continue
        path = "/".join(key) + _extension(own) if key else own
        row = Row(line, key or (path,), path, at, stamp, size, names, values, text, gate_values)
        if fault := path_fault(path):
            remedy = "Change its key." if key else "Add a constraint_ column to name it."
            rows.bad[line] = Failure(f"{path!r:.200} cannot be an item's path: {fault}. {remedy}", INVALID)
        elif (earlier := by_key.get(row.key) or by_path.get(path)) is None:
            by_key[row.key] = by_path[path] = row
            rows.good.append(row)
        elif earlier[1:] == row[1:]:
            rows.repeats.append(row)
        else:
            shared = "key" if earlier.key == row.key and key else "path"
            remedy = "Remove one of them." if key else "Remove one of them, or name each in a constraint_ column."
            error = f"Line {earlier.line} has the same {shared}, {earlier.path!r}, with other values. {remedy}"
            rows.bad[line] = Failure(error, INVALID)
    return rows


def _typed_columns(
    sheet: Sheet, columns: list[Sequence[str]], options: ManifestOptions, rows: ManifestRows
) -> tuple[dict[str, Sequence[Any]], list[Sequence[Any]]]:
    """The values of the properties and of the gates. A gate has its property's type, and stands in for it."""
    header = sheet.header
    sources = {name: [at] for name, at in header.properties.items() if name not in header.constraints}
    for gate in header.gates:
        sources.setdefault(gate.name, []).append(gate.column)
    for name in options.types.keys() - sources.keys():
        raise SheetFault(f"it has no property {name!r} to give a type, and keys are text.{did_you_mean(name, sources)}")
    typed: dict[int, Sequence[Any]] = {}
    for name, positions in sources.items():
        kind = options.types.get(name)
        cells = [cell for at in positions for cell in columns[at]]
        values = read_cells(name, cells, kind, options.decimal, sheet.delimiter)
        if not kind and (odd := why_text(values)):
            line = list(sheet.rows)[cells.index(odd) % len(sheet.rows)]
            rows.notes.append(
                f"Column {name!r} is kept as text because of {odd!r:.100} on line {line}. "
                "Correct that, or give the column a type with types= (--type)."
            )
        for at in positions:
            typed[at] = list(map(values.get, columns[at]))
            for line, cell in zip(sheet.rows, columns[at], strict=True) if kind else ():
                if cell not in values:
                    rows.bad[line] = Failure(f"{cell!r:.100} does not fit {name}'s type, {kind}. Correct it.", INVALID)
    properties = {name: typed[positions[0]] for name, positions in sources.items() if name not in header.generated}
    return properties, [typed[gate.column] for gate in header.gates]


def _key_column(sheet: Sheet, columns: list[Sequence[str]], name: str, bad: dict[int, Failure]) -> Sequence[str]:
    keys = columns[sheet.header.constraints[name]]
    stated = columns[sheet.header.properties[name]] if name in sheet.header.properties else keys
    for line, key, value in zip(sheet.rows, keys, stated, strict=True):
        if not key:
            bad[line] = Failure(f"Its constraint_{name} is empty. Fill it in.", INVALID)
        elif value and value != key:
            bad[line] = Failure(f"Its {name} is {value!r} and its constraint_{name} {key!r}. Make them equal.", INVALID)
        elif "E+" in key and _ROUNDED.fullmatch(key):
            bad[line] = Failure(f"A spreadsheet has rounded its key to {key}. Format {name} as text.", INVALID)
    return keys


def _across(columns: Sequence[Sequence[Any]]) -> Iterator[tuple[Any, ...]]:
    return zip(*columns, strict=True) if columns else repeat(())


def _extension(path: str) -> str:
    stem, dot, extension = path.rpartition("/")[2].rpartition(".")
    return dot + extension if stem and extension else ""
