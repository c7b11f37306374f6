"""Any input gives a result or one of our own errors."""

import json
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

import media_assets as ma
from media_assets.sources.manifest import locations
from media_assets.store import names
from media_assets.store.documents import Manifest, Progress, State, parse
from media_assets.store.media import metadata
from media_assets_tests.support import contents, upload

TEXT = st.text(st.characters(codec=None) | st.sampled_from("/.\0\\\n\ud800"))
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT


def nested(leaves, keys):
    return st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=6)


FIELDS = [field.name for kind in (State, Manifest, Progress) for field in msgspec.structs.fields(kind)]
JSON = st.dictionaries(st.sampled_from(FIELDS), nested(SCALARS, st.sampled_from(FIELDS)), max_size=3)
PROPERTIES = st.dictionaries(
    TEXT, nested(SCALARS | st.dates() | st.datetimes(), st.sampled_from(["a", "b", "$date", "$datetime"])), max_size=2
)


@given(st.binary() | JSON.map(lambda value: json.dumps(value).encode()), st.sampled_from([State, Manifest, Progress]))
def test_any_document_parses_or_is_called_damaged(data, kind):
    with suppress(ma.StoreError):
        assert isinstance(parse(data, kind, "file"), kind)


def test_an_edited_log_entry_is_refused_and_an_edited_hint_is_ignored(store):
    upload(store, "s", {"a": "1"})
    entry, hint = Path(store.url, "log/000000000001.json"), Path(store.url, "log/hint")
    original = entry.read_bytes()

    @given(st.integers(0, len(original)), st.integers(0, 9), st.binary(max_size=9), st.binary() | st.integers())
    def check(at, cut, inserted, hinted):
        edited = original[:at] + inserted + original[at + cut :]
        entry.write_bytes(edited)
        hint.write_bytes(hinted if isinstance(hinted, bytes) else b"%d" % hinted)
        try:
            assert contents(ma.Store(), "s") == {"a": "1"} and edited == original
        except ma.StoreError:
            assert edited != original

    check()


@given(TEXT | SCALARS | st.from_regex(r"/?[\w./-]{1,9}", fullmatch=True))
def test_a_name_is_refused_or_has_one_spelling(name):
    for canonical in (names.set_name, names.branch_name):
        try:
            accepted = canonical(name)
        except ma.InvalidInputError:
            continue
        assert canonical(accepted) == accepted and ".." not in accepted.split("/")


@given(TEXT | SCALARS | st.lists(st.sampled_from(["", ".", "..", "a", "..a"])).map("/".join))
def test_a_path_is_refused_or_stays_inside_a_folder(path):
    with suppress(ma.InvalidInputError):
        assert names.item_path(path, "s") == str(PurePosixPath(path))
        assert not path.startswith("/") and ".." not in PurePosixPath(path).parts and len(path.encode()) <= 1024


@given(PROPERTIES)
def test_metadata_is_refused_or_reads_back_equal(properties):
    with suppress(ma.InvalidInputError):
        assert metadata.decode(metadata.encode(properties, "s")) == properties


def test_any_metadata_that_was_stored_can_be_listed_as_columns(store):
    @settings(max_examples=60)
    @given(
        st.lists(st.dictionaries(st.sampled_from(["a", "size", "*", ""]), nested(SCALARS | st.dates(), st.just("k"))))
    )
    def check(rows):
        with suppress(KeyError), store.media_set("s").write() as out:
            stored = 0
            for number, properties in enumerate(rows):
                with suppress(ma.InvalidInputError):
                    out.put_media_item(b"", f"{number}", metadata=properties)
                    stored += 1
            assert out.dataframe(metadata=True).height == stored
            raise KeyError

    check()


PIECES = [
    "constraint",
    "updateif",
    "update_if",
    "gen",
    "blobsha1",
    "blobsize",
    "insertdate",
    "format",
    "$date",
    "a",
    "b",
]
COLUMNS = st.lists(st.sampled_from([*PIECES, *'_ <>="\n\0\ufeff']) | st.text(max_size=2), max_size=5).map("".join) | (
    st.from_regex(
        r"(constraint_|updateif[<>]?_[<>]?|gen_(blobsha1|blobsize|insertdate)_)?(a|b|filename)", fullmatch=True
    )
)
CELLS = st.sampled_from(["", "1", "1,5", "x", "2024-01-02", "true", "..", "nan"])


def test_any_manifest_header_loads_or_is_refused(store, folder, monkeypatch):
    monkeypatch.setattr(locations, "SETTLE_S", 0)
    folder.write({"a.txt": "a", "pets.csv": "filename,a,b\na.txt,1,x\n"})
    pets, outcomes = ma.manifest_source("pets", folder.root / "pets.csv"), Counter()
    pets.load()

    @settings(max_examples=int(os.environ.get("EXAMPLES", 200)))
    @given(
        st.lists(st.tuples(COLUMNS, CELLS), max_size=4).flatmap(
            lambda more: st.permutations([("filename", "a.txt"), *more])
        ),
        st.sampled_from(",;\t|"),
        st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
        st.just(b"") | st.binary(max_size=4),
    )
    def check(columns, delimiter, encoding, prefix):
        text = "\n".join(map(delimiter.join, zip(*columns, strict=True)))
        folder.write({"pets.csv": prefix + text.encode(encoding)})
        try:
            pets.load(dry_run=True)
            outcomes["loaded"] += 1
        except ma.SourceError as error:
            assert "pets.csv" in str(error)
            outcomes["refused"] += 1

    check()
    assert outcomes["loaded"] > 20 and outcomes["refused"] > 20
