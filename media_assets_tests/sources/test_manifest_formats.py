"""Manifests as people save them, and the types of their cells."""

from datetime import UTC, date, datetime

import pytest

import media_assets as ma
from media_assets.sources.manifest.encoding import encoded
from media_assets.store.media import metadata
from media_assets_tests.sources.running import errors, properties

CLEAN = (
    "filename,constraint_id,pet_name,weight,born\nsub/é.txt,007,Zoë,12.5,2020-01-31\nb.txt,8,Bo,1200.25,2021-02-03\n"
)
EXPECTED = {
    "007.txt": {"id": "007", "pet_name": "Zoë", "weight": 12.5, "born": date(2020, 1, 31)},
    "8.txt": {"id": "8", "pet_name": "Bo", "weight": 1200.25, "born": date(2021, 2, 3)},
}
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace("12.5", "12,5").replace("1200.25", "1.200,25")
SAVED = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "decimal commas": GERMAN.replace("2020-01-31", "31.01.2020").replace("2021-02-03", "03.02.2021").encode(),
    "sep line": f"sep=;\n{GERMAN}".encode(),
    "title": f'Our pets,,,,\n"exported, by Ann"\n\n{CLEAN}'.encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n  \n").encode(),
    "header spelling": f" File Name ,CONSTRAINT_ID, Pet Name,Weight,BORN\n{BODY}".encode(),
    "header again": f"{CLEAN}{HEADER}\n".encode(),
    "padding": CLEAN.replace(",", " , ").encode(),
    "empty columns": CLEAN.replace("\n", ",,\n").encode(),
    "backslashes": CLEAN.replace("sub/", ".\\sub\\").encode(),
    "decomposed accent": CLEAN.replace("é", "e\u0301").encode(),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"').encode(),
    "american dates": CLEAN.replace("2020-01-31", "1/31/2020").replace("2021-02-03", "2/3/2021").encode(),
}


@pytest.fixture(autouse=True)
def _files(folder):
    folder.write({"sub/é.txt": "e", "b.txt": "b"})


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_manifest_gives_the_clean_one_s_result(store, load, form):
    assert not errors(load(SAVED[form]))
    assert properties(store) == EXPECTED


def test_a_legacy_encoding_must_be_named(store, load):
    with pytest.raises(ma.SourceError, match=r'line 2 is not UTF-8 text.*encoding="cp1252"'):
        load(CLEAN.encode("cp1252"))
    load(CLEAN.encode("cp1252"), encoding="cp1252")
    assert properties(store) == EXPECTED


@pytest.mark.parametrize(("data", "cause"), [(b"", "it is empty"), (b"PK\x03\x04...", "it is a workbook")])
def test_what_is_no_csv_is_refused(load, data, cause):
    with pytest.raises(ma.SourceError, match=cause):
        load(data)


@pytest.fixture
def column(store, load):
    def values(cells, delimiter=",", **options):
        rows = (delimiter.join(("b.txt", str(number), f'"{cell}"')) for number, cell in enumerate(cells))
        load(delimiter.join(("filename", "constraint_id", "x")), *rows, **options)
        return [found.get("x") for found in properties(store).values()]

    return values


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["-1", "\u221220", "", "N/A", "#DIV/0!"], [-1, -20, None, None, None]),
        (["1", "2.5", "1e-05"], [1.0, 2.5, 0.00001]),
        (["TRUE", "false"], [True, False]),
        (["2024-01-31", "2024-02-01 10:30"], [datetime(2024, 1, 31), datetime(2024, 2, 1, 10, 30)]),
        (["2024-01-31T10:30:00Z"], [datetime(2024, 1, 31, 10, 30, tzinfo=UTC)]),
        (["5-Jan-24"], [date(2024, 1, 5)]),
        (["007", "8"], None),
        (["+4930123456"], None),
        (["12345678901234567890"], None),
        (["NA", "SE"], None),
        (["1", "one"], None),
        (["10.100.200.100"], None),
        (["2024-13-45"], None),
    ],
)
def test_a_column_gets_the_type_that_all_its_cells_fit(column, cells, values):
    assert [repr(value) for value in column(cells)] == [repr(value) for value in values or cells]


@pytest.mark.parametrize(
    ("cell", "delimiter", "options", "value"),
    [
        ("1.234", ";", {"decimal": ","}, 1234),
        ("1,234", ";", {"decimal": ","}, 1.234),
        ("1,234", ",", {"decimal": "."}, 1234),
        ("1,2", ",", {"types": {"X": "text"}}, "1,2"),
        ("01/02/2024", ",", {"types": {"x": "%d/%m/%Y"}}, date(2024, 2, 1)),
    ],
)
def test_an_ambiguous_cell_is_named_and_an_option_settles_it(column, cell, delimiter, options, value):
    with pytest.raises(ma.SourceError, match=f"'{cell}' in column 'x'"):
        column([cell], delimiter)
    assert column([cell], delimiter, **options) == [value]


def test_a_cell_that_does_not_fit_a_given_type_is_a_bad_row(store, load):
    report = load("filename,constraint_id,n", "b.txt,1,007", "b.txt,2,1.5", "b.txt,3,many", types={"n": "integer"})
    assert (list(errors(report)), properties(store)) == ([3, 4], {"1.txt": {"id": "1", "n": 7}})
    with pytest.raises(ma.SourceError, match="no property 'm'"):
        load("filename,n", types={"m": "integer"})


@pytest.mark.parametrize("option", [{"types": {"n": "int64"}}, {"decimal": ";"}, {"encoding": "x"}, {"timeout": 0}])
def test_a_wrong_option_is_refused_at_definition(option):
    with pytest.raises(ma.DefinitionError, match="pets: "):
        ma.manifest_source("pets", "pets.csv", **option)


def test_the_cell_that_turns_a_column_of_numbers_into_text_is_named(load):
    (note,) = load("filename,constraint_id,n,code,name", "b.txt,1,1,01,a", "b.txt,2,about 2,2,b", "b.txt,3,3,3,7").notes
    assert "'n' is kept as text because of 'about 2' on line 3" in note


def test_columns_are_encoded_as_the_store_encodes_rows():
    moments = [datetime.fromisoformat(f"2024-01-01T{time}") for time in ("10:00Z", "11:00+01:00")]
    columns = {
        'z "é"': ["Zoë\n👨", None, None],
        "b": [None, True, None],
        "a": [-0.0, 1e-07, None],
        "n": [10**17, 0, None],
        "at": [*moments, None],
    }
    rows = [{name: values[at] for name, values in columns.items() if values[at] is not None} for at in range(3)]
    assert encoded(columns, 3) == [metadata.encode(row, "") for row in rows]
